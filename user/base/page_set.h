/* A set of the pages of an address space. Zeroed, it is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#include "base/table.h"

#define PAGE_BYTES ((uint64_t)getpagesize())
#define REGION_PAGES 512ULL
#define REGION_BYTES (REGION_PAGES * PAGE_BYTES)

struct page_region {
	uint64_t bits[REGION_PAGES / 64];
};

struct page_set {
	struct table regions; /* by the address that each starts at */
};

/* Each takes every page that the range has a byte in. */
void page_set_add(struct page_set *set, uint64_t start, uint64_t end);
void page_set_remove(struct page_set *set, uint64_t start, uint64_t end);
void page_set_cleanup(struct page_set *set);

static inline bool page_region_has(const struct page_region *region, uint64_t address)
{
	uint64_t page = address / PAGE_BYTES % REGION_PAGES;

	return region->bits[page / 64] >> page % 64 & 1;
}
