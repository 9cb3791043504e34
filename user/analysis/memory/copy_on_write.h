/* The pages that forked processes have copied by writing to them, by the line that wrote. */
#pragma once

#include "capture/dictionary.h"
#include "capture/records.h"

struct copying_line {
	uint64_t process;
	uint32_t frame;
	uint32_t stack; /* the one that copied the most */
	uint64_t bytes;
	uint64_t stack_bytes;
	bool is_at_peak; /* its process was alive when the most was held in copies */
};

struct copy_on_write {
	struct table by_process; /* struct copier */
	uint64_t live_bytes;
	uint64_t peak_bytes;
	uint64_t peak_ns;
	vec(struct copying_line) rows; /* by bytes */
};

void copy_on_write_add(struct copy_on_write *copies, const struct record *record);
void copy_on_write_finish(struct copy_on_write *copies, const struct dictionary *dictionary);
void copy_on_write_cleanup(struct copy_on_write *copies);
