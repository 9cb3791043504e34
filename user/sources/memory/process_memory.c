#include "sources/memory/process_memory.h"

#define LOADING_LULL_NS (300 * NS_PER_MS)

void live_blocks_cleanup(struct live_blocks *blocks)
{
	vec_free(&blocks->large);
	table_clear(&blocks->by_serial);
	trend_cleanup(&blocks->trend);
	*blocks = (struct live_blocks){};
}

void process_memory_cleanup(struct process_memory *memory)
{
	for (int i = 0; i < TRACED_POOLS; i++)
		live_blocks_cleanup(&memory->pools[i]);
	page_set_cleanup(&memory->heap_pages);
	trend_cleanup(&memory->resident);
	trend_cleanup(&memory->anonymous);
	*memory = (struct process_memory){};
}

bool process_memory_is_loading(const struct process_memory *memory)
{
	return now_ns() < memory->loaded_ns + LOADING_LULL_NS;
}
