#include "stacks/unwind/perf_map.h"

#include <sys/stat.h>

#include "base/proc.h"
#include "base/rooted.h"

#define MAX_FILE_BYTES (64 << 20)
#define MIN_INTERVAL_NS (2 * NS_PER_MS)
#define NS_PER_ENTRY 2000
#define NS_PER_UNFINISHED_BYTE 50
/* Code that has been replaced leaves entries that overlap, so look back this far for the latest. */
#define MAX_OVERLAPS 16

/* The file is named by the pid that the process knows itself by, which is the last of NSpid. */
static int open_file(pid_t tid)
{
	scoped(fd) int root = rooted_root_of(tid);
	scoped(memory) char *path = NULL;
	scoped(fd) int fd = -1;
	char text[4096], *ids;
	struct proc_stat process;
	struct stat status;
	uint64_t uid = 0;

	proc_read(text, sizeof(text), "/proc/%d/status", tid);
	proc_field(text, "Uid:", &uid);
	ids = strstr(text, "\nNStgid:\t");
	if (!ids || !proc_read_stat(tid, tid, &process))
		return -1;
	*strchrnul(ids + 1, '\n') = '\0';
	path = string_printf("/tmp/perf-%lu.map", strtoul(strrchr(ids, '\t'), NULL, 10));
	fd = rooted_read(root, path);
	/* It may be another user's, or left by an earlier process that had this pid. */
	if (fd < 0 || fstat(fd, &status) != 0 || (status.st_uid && status.st_uid != uid) ||
	    (status.st_mtime + 2) * NS_PER_S < process.start_unix_ns)
		return -1;
	return fd_take(&fd);
}

static void parse_lines(struct perf_map *map, size_t from)
{
	char *line = map->text.items + from, *end;

	for (; (end = memchr(line, '\n', map->text.items + map->text.count - line));
	     line = end + 1) {
		uint64_t start, size_bytes;

		*end = '\0';
		line[strcspn(line, "\r")] = '\0';
		start = strtoull(line, &line, 16);
		size_bytes = strtoull(line, &line, 16);
		line += strspn(line, " \t");
		if (size_bytes && *line)
			vec_push(&map->entries,
				 { start, start + size_bytes, line - map->text.items });
	}
	/* The rest of a line is read again once it is whole. */
	map->text.count = line - map->text.items;
}

static int compare_starts(const void *left, const void *right)
{
	const struct perf_map_entry *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->name, b->name);
}

/* Each update sorts every entry, and rereads an unfinished line, so it waits longer after more. */
bool perf_map_update(struct perf_map *map, pid_t pid)
{
	size_t known = map->entries.count, from = map->text.count;
	uint64_t time_ns = now_ns();
	struct stat status;
	ssize_t got;

	if (time_ns - map->checked_ns < MIN_INTERVAL_NS + known * NS_PER_ENTRY +
						(map->read_bytes - from) * NS_PER_UNFINISHED_BYTE)
		return false;
	map->checked_ns = time_ns;
	if (!map->is_open)
		map->fd = open_file(proc_live_thread(pid));
	map->is_open = map->fd >= 0;
	if (!map->is_open || fstat(map->fd, &status) != 0 ||
	    MIN(status.st_size, MAX_FILE_BYTES) <= (off_t)map->read_bytes)
		return false;
	vec_reserve(&map->text, MIN(status.st_size, MAX_FILE_BYTES));
	got = pread(map->fd, map->text.items + from, MIN(status.st_size, MAX_FILE_BYTES) - from,
		    (off_t)from);
	map->read_bytes = map->text.count += MAX(got, 0);
	parse_lines(map, from);
	vec_sort(&map->entries, compare_starts);
	return map->entries.count > known;
}

const struct perf_map_entry *perf_map_find(const struct perf_map *map, uint64_t address)
{
	size_t past = vec_count_until(&map->entries, start, address);
	const struct perf_map_entry *latest = NULL;

	for (size_t back = 1; back <= MIN(past, MAX_OVERLAPS); back++) {
		const struct perf_map_entry *entry = &map->entries.items[past - back];

		if (address < entry->end && (!latest || entry->name > latest->name))
			latest = entry;
	}
	return latest;
}

void perf_map_cleanup(struct perf_map *map)
{
	if (map->is_open)
		close(map->fd);
	vec_free(&map->text);
	vec_free(&map->entries);
}
