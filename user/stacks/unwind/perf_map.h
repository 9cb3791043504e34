/* Names for JIT code, from a runtime's /tmp/perf-PID.map, whose lines are "START SIZE name". */
#pragma once

#include "base/vec.h"

struct perf_map_entry {
	uint64_t start;
	uint64_t end;
	uint64_t name; /* an offset into the text, so a later line has a greater one */
};

/* Zeroed, it has found no file yet. */
struct perf_map {
	bool is_open;
	int fd;
	uint64_t checked_ns;
	size_t read_bytes;
	vec(char) text;			    /* the whole lines among those */
	vec(struct perf_map_entry) entries; /* by start */
};

/* Takes in any lines that have been added. Returns whether there were some. */
bool perf_map_update(struct perf_map *map, pid_t pid);

/* NULL if the file has none. It is valid until the next update. */
const struct perf_map_entry *perf_map_find(const struct perf_map *map, uint64_t address);

void perf_map_cleanup(struct perf_map *map);
