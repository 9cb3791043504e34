#include "sources/memory/sharing.h"

#include <sys/mman.h>
#include <xxhash.h>

#include "base/page_set.h"

/* The largest process is read in about this many runs. The kernel holds its lock for one run. */
#define SAMPLED_RUNS 1024ULL
#define SAMPLED_RUN_PAGES 8
/* Small processes are read whole, a page table at a time. */
#define MAX_WHOLE_BYTES (64 << 20)
#define WHOLE_RUN_PAGES 512
/* A mapping with more blocks than this is mostly untouched, and only some of them are read. */
#define MAX_BLOCKS (4 * SAMPLED_RUNS)

/* An entry of pagemap. */
#define IS_PRESENT (1ULL << 63)
#define IS_MAPPED_FILE (1ULL << 61)
#define IS_EXCLUSIVE (1ULL << 56)
#define FRAME_MASK ((1ULL << 55) - 1)

/* A position is a page's index in its file, or else in its address space, which a fork keeps. */
struct page_key {
	uint64_t frame;
	uint64_t position;
	uint64_t container; /* plus one, or 0 among all of the targets */
};

struct page_run {
	const struct proc_mapping *mapping;
	uint64_t position;
	uint64_t count;
	uint64_t weight;
};

static bool read_status(pid_t tid, struct resident_status *status)
{
	uint64_t anonymous_kib, kib, mark_kib, virtual_kib, shared_kib;
	char text[4096];

	proc_read(text, sizeof(text), "/proc/%d/status", tid);
	if (!proc_field(text, "RssAnon:", &anonymous_kib) || !proc_field(text, "VmRSS:", &kib) ||
	    !proc_field(text, "VmHWM:", &mark_kib) || !proc_field(text, "VmSize:", &virtual_kib) ||
	    !proc_field(text, "RssShmem:", &shared_kib))
		return false;
	*status = (struct resident_status){ { anonymous_kib * 1024,
					      (kib - MIN(anonymous_kib, kib)) * 1024 },
					    mark_kib * 1024,
					    virtual_kib * 1024,
					    shared_kib * 1024 };
	return true;
}

bool resident_status_read(pid_t pid, struct resident_status *status)
{
	return read_status(pid, status) || read_status(proc_live_thread(pid), status);
}

/* Pid 0 is the recorder, whose pid in /proc may not be the one that it knows. */
static uint64_t entry_at(pid_t pid, uint64_t address)
{
	scoped(fd) int page_map =
		pid ? proc_open("/proc/%d/pagemap", pid) : proc_open("/proc/self/pagemap");
	uint64_t entry;

	return pread(page_map, &entry, sizeof(entry),
		     (off_t)(address / PAGE_BYTES * sizeof(entry))) == sizeof(entry)
		       ? entry
		       : 0;
}

bool sharing_has_diverged(pid_t pid, pid_t parent, uint64_t address)
{
	return (entry_at(pid, address) & (IS_PRESENT | IS_MAPPED_FILE | IS_EXCLUSIVE)) ==
		       (IS_PRESENT | IS_EXCLUSIVE) &&
	       (entry_at(parent, address) & (IS_PRESENT | IS_MAPPED_FILE)) == IS_PRESENT;
}

/* Memory that has only been read is all this one page, which is in nobody's resident size. */
static uint64_t find_zero_page(void)
{
	void *page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
			  -1, 0);
	uint64_t entry = entry_at(0, (uintptr_t)page);

	munmap(page, PAGE_BYTES);
	return entry & FRAME_MASK;
}

void sharing_scan_begin(struct sharing_scan *scan, uint64_t largest_bytes)
{
	bool is_whole = largest_bytes <= MAX_WHOLE_BYTES;

	vec_for_each(sharer, &scan->sharers)
		scan->spans_containers |= sharer->container != scan->sharers.items[0].container;
	scan->zero_page = find_zero_page();
	scan->run_pages = scan->block_pages = is_whole ? WHOLE_RUN_PAGES : SAMPLED_RUN_PAGES;
	while (scan->block_pages * SAMPLED_RUNS < largest_bytes / PAGE_BYTES)
		scan->block_pages *= 2;
}

static bool is_repeat(struct sharing_scan *scan, const struct sharer *sharer,
		      const struct page_key *key)
{
	uint32_t *owner = table_get(&scan->owners, key, uint32_t);

	if (!*owner)
		*owner = sharer->id;
	return *owner != sharer->id;
}

static void count_page(struct sharing_scan *scan, struct sharer *sharer, const struct page_run *run,
		       uint64_t index, uint64_t entry)
{
	enum page_kind kind = entry & IS_MAPPED_FILE ? PAGES_MAPPED : PAGES_ANONYMOUS;
	uint64_t frame = entry & FRAME_MASK;
	/* Without CAP_SYS_ADMIN the kernel hides the frame, and a page is known by its place. */
	struct page_key key = { frame ?: run->mapping->inode * 2 + kind, run->position + index };
	/* The huge zero page passes for a file's. */
	bool is_zero = (frame && frame == scan->zero_page) ||
		       (kind == PAGES_MAPPED && !run->mapping->inode);
	bool is_repeated;

	if (!(entry & IS_PRESENT) || is_zero)
		return;
	sharer->sampled_pages[kind] += run->weight;
	/* A file's page is noted even so, as another process may map it before its turn comes. */
	if (kind == PAGES_ANONYMOUS && entry & IS_EXCLUSIVE)
		return;
	is_repeated = is_repeat(scan, sharer, &key);
	if (is_repeated)
		sharer->repeated_pages[AMONG_TARGETS][kind] += run->weight;
	key.container = sharer->container + 1ULL;
	if (scan->spans_containers ? is_repeat(scan, sharer, &key) : is_repeated)
		sharer->repeated_pages[AMONG_CONTAINER][kind] += run->weight;
}

static uint64_t first_position(const struct proc_mapping *mapping)
{
	return (mapping->inode ? mapping->offset : mapping->start) / PAGE_BYTES;
}

static void read_run(struct sharing_scan *scan, struct sharer *sharer, int page_map,
		     const struct page_run *run)
{
	uint64_t page =
		run->mapping->start / PAGE_BYTES + run->position - first_position(run->mapping);
	uint64_t entries[WHOLE_RUN_PAGES];
	ssize_t size_bytes = pread(page_map, entries, run->count * sizeof(*entries),
				   (off_t)(page * sizeof(*entries)));

	for (ssize_t i = 0; i < size_bytes / (ssize_t)sizeof(*entries); i++)
		count_page(scan, sharer, run, i, entries[i]);
}

/* The run that stands for a block depends on nothing but the block and its file. */
static void read_mapping(struct sharing_scan *scan, struct sharer *sharer, int page_map,
			 const struct proc_mapping *mapping)
{
	uint64_t first = first_position(mapping), size = scan->block_pages, step = 1;
	uint64_t end = first + (mapping->end - mapping->start) / PAGE_BYTES;

	while ((end - first) / size / step > MAX_BLOCKS)
		step *= 2;
	for (uint64_t block = roundup(first / size, step); block * size < end; block += step) {
		uint64_t choice = XXH3_64bits_withSeed(&block, sizeof(block), mapping->inode) %
				  (size / scan->run_pages);
		uint64_t start = block * size + choice * scan->run_pages;
		uint64_t from = MAX(start, first), to = MIN(start + scan->run_pages, end);

		if (from < to)
			read_run(scan, sharer, page_map,
				 &(struct page_run){ mapping, from, to - from, step });
	}
}

/* Returns whether it has read all of this process. */
static bool read_sharer(struct sharing_scan *scan, struct sharer *sharer, uint64_t deadline_ns)
{
	scoped(fd) int page_map = proc_open("/proc/%d/pagemap", proc_live_thread(sharer->pid));

	if (!scan->mappings.count && resident_status_read(sharer->pid, &sharer->status)) {
		proc_for_each_mapping(mapping, sharer->pid) {
			if (!starts_with(mapping->permissions, "---"))
				vec_push(&scan->mappings, *mapping)->path = NULL;
		}
	}
	while (scan->mappings.count) {
		read_mapping(scan, sharer, page_map, vec_last(&scan->mappings));
		scan->mappings.count--;
		if (now_ns() > deadline_ns)
			break;
	}
	return !scan->mappings.count;
}

bool sharing_scan_continue(struct sharing_scan *scan, uint64_t deadline_ns)
{
	while (scan->next_sharer < scan->sharers.count && now_ns() < deadline_ns) {
		if (read_sharer(scan, &scan->sharers.items[scan->next_sharer], deadline_ns))
			scan->next_sharer++;
	}
	return scan->next_sharer == scan->sharers.count;
}

void sharing_scan_cleanup(struct sharing_scan *scan)
{
	vec_free(&scan->sharers);
	vec_free(&scan->mappings);
	table_clear(&scan->owners);
	*scan = (struct sharing_scan){};
}
