/* Reads which of a process's pages are resident, and what they hold, without changing either. */
#pragma once

#include <sys/types.h>

#include "base/page_set.h"

#define RESIDENCY_READ_BYTES 4096 /* no page is smaller */

struct residency {
	int page_map;
	int memory;
	bool has_failed; /* the process has ended, or is closed to us */
	struct page_set pages;
	struct page_region *recent;
	uint64_t words_address; /* or 0 if none have been read */
	uint64_t words[RESIDENCY_READ_BYTES / sizeof(uint64_t)];
};

void residency_open(struct residency *residency, pid_t pid);
void residency_cleanup(struct residency *residency);

/* How many of the range's bytes are on resident pages. */
uint64_t residency_bytes(struct residency *residency, uint64_t start, uint64_t end);
uint64_t residency_bytes_of(struct residency *residency, const struct page_set *set);

/* Unlike the others, it asks the kernel again about a page that was not resident before. */
bool residency_has_page(struct residency *residency, uint64_t address);

/* Reads an aligned word. Fails unless its page is resident, as reading would bring it in. */
bool residency_read(struct residency *residency, uint64_t address, uint64_t *value);
