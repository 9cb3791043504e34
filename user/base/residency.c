#include "base/residency.h"

#include "base/proc.h"

#define PRESENT_BIT 63

/* process_vm_readv would pin the pages, and so copy those that a forked process shares. */
void residency_open(struct residency *residency, pid_t pid)
{
	pid_t tid = proc_live_thread(pid);

	*residency = (struct residency){ proc_open("/proc/%d/pagemap", tid),
					 proc_open("/proc/%d/mem", tid) };
	residency->has_failed = residency->page_map < 0;
}

void residency_cleanup(struct residency *residency)
{
	fd_cleanup(&residency->page_map);
	fd_cleanup(&residency->memory);
	page_set_cleanup(&residency->pages);
}

static const struct page_region *region_at(struct residency *residency, uint64_t address)
{
	uint64_t base = address - address % REGION_BYTES, entries[REGION_PAGES] = {};

	if (!residency->recent || *(const uint64_t *)table_key(residency->recent) != base)
		residency->recent = table_find(&residency->pages.regions, &base);
	if (residency->recent)
		return residency->recent;
	residency->recent = table_get(&residency->pages.regions, &base, struct page_region);
	residency->has_failed |= pread(residency->page_map, entries, sizeof(entries),
				       (off_t)(base / PAGE_BYTES * sizeof(*entries))) <= 0;
	for (size_t i = 0; i < REGION_PAGES; i++)
		residency->recent->bits[i / 64] |= entries[i] >> PRESENT_BIT << i % 64;
	return residency->recent;
}

bool residency_has_page(struct residency *residency, uint64_t address)
{
	uint64_t base = address - address % REGION_BYTES, entry = 0;
	const struct page_region *region = table_find(&residency->pages.regions, &base);

	if (region && page_region_has(region, address))
		return true;
	if (pread(residency->page_map, &entry, sizeof(entry),
		  (off_t)(address / PAGE_BYTES * sizeof(entry))) <= 0 ||
	    !(entry >> PRESENT_BIT))
		return false;
	/* One read then tells of its neighbours too. */
	region_at(residency, address);
	return true;
}

uint64_t residency_bytes(struct residency *residency, uint64_t start, uint64_t end)
{
	uint64_t bytes = 0;

	for (uint64_t next; start < end && !residency->has_failed; start = next) {
		next = MIN((start | (PAGE_BYTES - 1)) + 1, end);
		if (page_region_has(region_at(residency, start), start))
			bytes += next - start;
	}
	return bytes;
}

uint64_t residency_bytes_of(struct residency *residency, const struct page_set *set)
{
	uint64_t pages = 0;

	table_for_each(const struct page_region, wanted, &set->regions) {
		const struct page_region *resident =
			region_at(residency, *(const uint64_t *)table_key(wanted));

		for (size_t i = 0; i < ARRAY_SIZE(wanted->bits); i++)
			pages += __builtin_popcountll(wanted->bits[i] & resident->bits[i]);
	}
	return pages * PAGE_BYTES;
}

bool residency_read(struct residency *residency, uint64_t address, uint64_t *value)
{
	uint64_t words_address = address - address % RESIDENCY_READ_BYTES;

	if (!words_address || address >> 56)
		return false;
	if (words_address != residency->words_address) {
		residency->words_address = 0;
		if (!page_region_has(region_at(residency, address), address) ||
		    pread(residency->memory, residency->words, RESIDENCY_READ_BYTES,
			  (off_t)words_address) != RESIDENCY_READ_BYTES)
			return false;
		residency->words_address = words_address;
	}
	*value = residency->words[address % RESIDENCY_READ_BYTES / sizeof(*value)];
	return true;
}
