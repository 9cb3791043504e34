#include "base/page_set.h"

#include "base/util.h"

static void mark(struct page_region *region, uint64_t start, uint64_t end, bool is_in)
{
	uint64_t base = *(const uint64_t *)table_key(region);
	uint64_t past = howmany(MIN(end - base, REGION_BYTES), PAGE_BYTES);

	for (uint64_t page = (MAX(start, base) - base) / PAGE_BYTES; page < past; page++) {
		uint64_t bit = 1ULL << page % 64, *word = &region->bits[page / 64];

		*word = is_in ? *word | bit : *word & ~bit;
	}
}

void page_set_add(struct page_set *set, uint64_t start, uint64_t end)
{
	for (uint64_t base = start - start % REGION_BYTES; base < end; base += REGION_BYTES)
		mark(table_get(&set->regions, &base, struct page_region), start, end, true);
}

static void remove_from(struct page_set *set, struct page_region *region, uint64_t start,
			uint64_t end)
{
	mark(region, start, end, false);
	if (memcmp(region, &(struct page_region){}, sizeof(*region)) == 0)
		table_remove(&set->regions, region);
}

/* A runtime may give back terabytes that it had only reserved. */
void page_set_remove(struct page_set *set, uint64_t start, uint64_t end)
{
	if ((end - start) / REGION_BYTES > table_count(&set->regions)) {
		table_for_each(struct page_region, region, &set->regions) {
			uint64_t base = *(const uint64_t *)table_key(region);

			if (base < end && base + REGION_BYTES > start)
				remove_from(set, region, start, end);
		}
		return;
	}
	for (uint64_t base = start - start % REGION_BYTES; base < end; base += REGION_BYTES) {
		struct page_region *region = table_find(&set->regions, &base);

		if (region)
			remove_from(set, region, start, end);
	}
}

void page_set_cleanup(struct page_set *set)
{
	table_clear(&set->regions);
}
