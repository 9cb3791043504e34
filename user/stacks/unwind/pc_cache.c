#include "stacks/unwind/pc_cache.h"

#include <bpf/bpf.h>

static bool share(struct pc_cache *cache, uint64_t key, const struct shared_rule *shared)
{
	return bpf_map_update_elem(cache->library->kernel_rules,
				   &(struct rule_key){ key, cache->space }, shared, BPF_ANY) == 0;
}

/* The kernel keeps one rule for each block of code: the one that covers most of it. */
static void share_blocks(struct pc_cache *cache, uint64_t first, uint64_t last,
			 const struct unwind_rule *rule)
{
	for (uint64_t start = first; start <= last; start = (start | (RULE_BLOCK_BYTES - 1)) + 1) {
		struct shared_rule shared = { .rule = *rule,
					      .first = start,
					      .last = MIN(last, start | (RULE_BLOCK_BYTES - 1)) };
		int *covered_bytes = table_get(&cache->shared_blocks,
					       &(uint64_t){ start / RULE_BLOCK_BYTES }, int);

		if (shared.last - shared.first >= *covered_bytes &&
		    share(cache, RULE_BLOCK_OF(start), &shared))
			*covered_bytes = shared.last - shared.first + 1;
	}
}

void pc_cache_share(struct pc_cache *cache, uint64_t pc, bool in_call, struct pc_info *info)
{
	if (cache->library->kernel_rules < 0)
		return;
	info->is_shared = share(cache, pc, &(struct shared_rule){ .rule = info->rule });
	if (!in_call && info->rule_before_bytes + info->rule_after_bytes)
		share_blocks(cache, pc - info->rule_before_bytes, pc + info->rule_after_bytes,
			     &info->rule);
}

void pc_cache_share_go_layout(struct pc_cache *cache, struct go_layout layout)
{
	if (cache->library->kernel_rules >= 0)
		share(cache, GO_LAYOUT_PC, &(struct shared_rule){ .go_layout = layout });
}

static void withdraw(struct pc_cache *cache, uint64_t key)
{
	struct code_library *library = cache->library;

	bpf_map_delete_elem(library->kernel_rules, &(struct rule_key){ key, cache->space });
	library->generation++;
	bpf_map_update_elem(library->kernel_generation, &(uint32_t){ 0 }, &library->generation,
			    BPF_ANY);
}

void pc_cache_forget(struct pc_cache *cache, struct pc_info *info)
{
	if (info->is_shared)
		withdraw(cache, *(const uint64_t *)table_key(info));
	table_remove(&cache->pcs, info);
	table_clear(&cache->shortcuts);
	table_clear(&cache->stacks);
}

void pc_cache_forget_range(struct pc_cache *cache, uint64_t start, uint64_t end)
{
	table_for_each(struct pc_info, info, &cache->pcs) {
		if (*(const uint64_t *)table_key(info) - start < end - start)
			pc_cache_forget(cache, info);
	}
	table_for_each(int, block, &cache->shared_blocks) {
		uint64_t address = *(const uint64_t *)table_key(block) * RULE_BLOCK_BYTES;

		if (address >= start && address < end) {
			withdraw(cache, RULE_BLOCK_OF(address));
			table_remove(&cache->shared_blocks, block);
		}
	}
}

void pc_cache_cleanup(struct pc_cache *cache)
{
	table_clear(&cache->pcs);
	table_clear(&cache->shared_blocks);
	table_clear(&cache->shortcuts);
	table_clear(&cache->stacks);
}
