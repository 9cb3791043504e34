#include "sources/memory/process_memory.h"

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
