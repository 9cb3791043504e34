/*
 * An arena's heaps are runs of chunks. A chunk's second word is its size, whose low bit says that
 * the chunk before is in use. Small freed chunks keep that bit while they wait in a fast bin, so
 * those lists are followed too. A large block has a mapping of its own, which begins with its size.
 * glibc 2.43 has no fast bins, and leaves the header out of a mapped chunk's size.
 */
#include "sources/memory/glibc_heap.h"

#include "base/proc.h"

#define WORD 8ULL
#define CHUNK_ALIGNMENT 16ULL
#define MIN_CHUNK_BYTES 32
#define CHUNK_HEADER_BYTES 16
#define PREVIOUS_IN_USE 1
#define IS_MAPPED 2
#define CHUNK_FLAGS 7ULL

/* A thread's arena has heaps of up to this size, aligned to it, that begin with a header. */
#define THREAD_HEAP_BYTES (64ULL << 20)
#define MAX_HEAP_HEADER_BYTES 64
#define ARENA_FAST_BINS 16
#define FAST_BINS 10
#define ARENA_TOP 96
#define ARENA_BYTES 2200
#define ARENA_TOP_WITHOUT_FAST_BINS 8

struct heap_walk {
	struct residency *residency;
	struct walk_limit limit;
	uint64_t steps;
	bool has_failed;
	uint64_t main_top;
	uint64_t total_bytes;
	uint64_t free_bytes;
};

static uint64_t read_word(struct heap_walk *walk, uint64_t address)
{
	uint64_t value = 0;

	walk->has_failed |= !residency_read(walk->residency, address, &value);
	return value;
}

static bool can_continue(struct heap_walk *walk)
{
	const struct walk_limit *limit = &walk->limit;

	if (++walk->steps % 256 == 0)
		walk->has_failed |=
			now_ns() > limit->deadline_ns || (limit->must_stop && *limit->must_stop);
	return !walk->has_failed;
}

/* Returns the last chunk, which is the free rest of the heap. */
static uint64_t walk_chunks(struct heap_walk *walk, uint64_t chunk, uint64_t end)
{
	uint64_t size_bytes = read_word(walk, chunk + WORD) & ~CHUNK_FLAGS;

	walk->total_bytes += residency_bytes(walk->residency, chunk, end);
	while (can_continue(walk) && chunk + size_bytes + MIN_CHUNK_BYTES <= end) {
		uint64_t next = chunk + size_bytes, header = read_word(walk, next + WORD);

		walk->has_failed |= size_bytes < CHUNK_ALIGNMENT || size_bytes % CHUNK_ALIGNMENT ||
				    next < chunk;
		if (!(header & PREVIOUS_IN_USE) && !walk->has_failed)
			walk->free_bytes += residency_bytes(walk->residency, chunk, next);
		chunk = next;
		size_bytes = header & ~CHUNK_FLAGS;
	}
	walk->has_failed |= size_bytes >> 48 != 0;
	if (!walk->has_failed)
		walk->free_bytes += residency_bytes(walk->residency, chunk, end);
	return chunk;
}

/* From glibc 2.32 each link is mixed with its own address. A list that changes ends early. */
static void walk_fast_bin(struct heap_walk *walk, uint64_t chunk, uint64_t size_bytes)
{
	uint64_t header, link;

	while (can_continue(walk) && chunk % CHUNK_ALIGNMENT == 0 &&
	       residency_read(walk->residency, chunk + WORD, &header) &&
	       (header & ~CHUNK_FLAGS) == size_bytes &&
	       residency_read(walk->residency, chunk + 2 * WORD, &link)) {
		uint64_t mixed = link ^ (chunk + 2 * WORD) >> 12;

		walk->free_bytes += size_bytes;
		chunk = (mixed ^ chunk) < (link ^ chunk) || !mixed ? mixed : link;
	}
}

static void walk_fast_bins(struct heap_walk *walk, uint64_t arena)
{
	for (uint64_t bin = 0; bin < FAST_BINS; bin++)
		walk_fast_bin(walk, read_word(walk, arena + ARENA_FAST_BINS + bin * WORD),
			      MIN_CHUNK_BYTES + bin * CHUNK_ALIGNMENT);
}

/* An arena with fast bins has a flag, of 0 or 1, where one without them points to its top chunk. */
static bool has_fast_bins(struct heap_walk *walk, uint64_t arena)
{
	return read_word(walk, arena + ARENA_TOP_WITHOUT_FAST_BINS) <= 1;
}

static bool walk_thread_heap(struct heap_walk *walk, uint64_t start, uint64_t end)
{
	uint64_t arena, previous, size_bytes, first;

	if (start % THREAD_HEAP_BYTES || !residency_read(walk->residency, start, &arena) ||
	    !residency_read(walk->residency, start + WORD, &previous) ||
	    !residency_read(walk->residency, start + 2 * WORD, &size_bytes) ||
	    arena % THREAD_HEAP_BYTES - 4 * WORD > MAX_HEAP_HEADER_BYTES ||
	    previous % THREAD_HEAP_BYTES || size_bytes % PAGE_BYTES || !size_bytes ||
	    size_bytes > MIN(end - start, THREAD_HEAP_BYTES))
		return false;
	first = start + arena % THREAD_HEAP_BYTES;
	if (!previous && has_fast_bins(walk, arena)) {
		walk_fast_bins(walk, arena);
		first += ARENA_BYTES;
	} else if (!previous) {
		first += ARENA_BYTES - (ARENA_TOP - ARENA_TOP_WITHOUT_FAST_BINS);
	}
	walk_chunks(walk, roundup(first, CHUNK_ALIGNMENT), start + size_bytes);
	return true;
}

/* The size of the large block's mapping that begins here, or 0 if none does. */
static uint64_t mapped_chunk_bytes(struct heap_walk *walk, uint64_t start, uint64_t end)
{
	uint64_t before, header, size_bytes;

	if (!residency_read(walk->residency, start, &before) || before ||
	    !residency_read(walk->residency, start + WORD, &header))
		return 0;
	size_bytes = header - IS_MAPPED;
	if (size_bytes % PAGE_BYTES)
		size_bytes += CHUNK_HEADER_BYTES;
	return size_bytes % PAGE_BYTES == 0 && size_bytes <= end - start ? size_bytes : 0;
}

/* The kernel joins mappings, so a thread's heap or a large block can begin at any page of one. */
static void walk_anonymous(struct heap_walk *walk, uint64_t start, uint64_t end)
{
	while (start < end && can_continue(walk)) {
		uint64_t size_bytes;

		if (walk_thread_heap(walk, start, end)) {
			start += THREAD_HEAP_BYTES;
			continue;
		}
		size_bytes = mapped_chunk_bytes(walk, start, end);
		if (size_bytes)
			walk->total_bytes +=
				residency_bytes(walk->residency, start, start + size_bytes);
		start += MAX(size_bytes, PAGE_BYTES);
	}
}

/*
 * The main arena has no exported name, but it alone points to the main heap's last chunk. If it has
 * no fast bins, the words in their place lead to no list of chunks of a bin's size.
 */
static void find_main_arena(struct heap_walk *walk, uint64_t start, uint64_t end)
{
	uint64_t value;

	for (uint64_t at = start + ARENA_TOP; at < end; at += WORD) {
		if (residency_read(walk->residency, at, &value) && value == walk->main_top) {
			walk_fast_bins(walk, at - ARENA_TOP);
			return;
		}
	}
}

static void walk_mapping(struct heap_walk *walk, const struct proc_mapping *mapping)
{
	if (strcmp(mapping->permissions, "rw-p") != 0 || strcmp(mapping->path, "[heap]") == 0)
		return;
	if (!*mapping->path || starts_with(mapping->path, "[anon: glibc: malloc"))
		walk_anonymous(walk, mapping->start, mapping->end);
	else if (walk->main_top && (starts_with(lbasename(mapping->path), "libc.so") ||
				    starts_with(lbasename(mapping->path), "libc-2")))
		find_main_arena(walk, mapping->start, mapping->end);
}

bool glibc_heap_walk(struct residency *residency, pid_t pid, struct walk_limit limit,
		     struct heap_bytes *bytes)
{
	struct heap_walk walk = { residency, limit };
	uint64_t heap_start = 0, heap_end = 0;

	/* A fork, or advice about huge pages, leaves the main heap in several mappings. */
	proc_for_each_mapping(mapping, pid) {
		if (strcmp(mapping->path, "[heap]") != 0)
			continue;
		if (!heap_start)
			heap_start = mapping->start;
		heap_end = mapping->end;
	}
	if (heap_start)
		walk.main_top = walk_chunks(&walk, heap_start, heap_end);
	proc_for_each_mapping(mapping, pid)
		walk_mapping(&walk, mapping);
	bytes->free_bytes = MIN(walk.free_bytes, walk.total_bytes);
	bytes->live_bytes = walk.total_bytes - bytes->free_bytes;
	return !walk.has_failed && !residency->has_failed;
}
