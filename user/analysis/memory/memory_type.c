#include "analysis/memory/memory_type.h"

#include "analysis/memory/pool.h"

/* Of the time from a site's first block to the pool's last event, what a kept block lives for. */
#define KEPT_SHARE 0.2
#define BRIEF_NS NS_PER_MS

enum context {
	IN_TENSOR_ALLOCATOR = 1 << 0,
	IN_OPTIMIZER = 1 << 1,
	IN_BACKWARD = 1 << 2,
	IN_CACHE = 1 << 3,
	IN_FORWARD = 1 << 4,
	IN_SET_UP = 1 << 5,
	IN_CONSTANT = 1 << 6,
	IN_SCRATCH = 1 << 7,
};

static const struct mark_rule rules[] = {
	{ "c10::alloc_cpu", NULL, IN_TENSOR_ALLOCATOR },
	{ "ggml_aligned_malloc", NULL, IN_TENSOR_ALLOCATOR },
	{ "*", "*/torch/optim/*", IN_OPTIMIZER },
	{ "*", "*/optimization.py", IN_OPTIMIZER },
	{ "torch::autograd::Engine::*", NULL, IN_BACKWARD },
	{ "*", "*/cache_utils.py", IN_CACHE },
	{ "*Cache*.*", "*", IN_CACHE },
	{ "llama_kv_cache*", NULL, IN_CACHE },
	{ "forward", "*", IN_FORWARD },
	{ "*.forward", "*", IN_FORWARD },
	{ "*__init__", "*", IN_SET_UP },
	{ "*from_pretrained", "*", IN_SET_UP },
	{ "*load_state_dict", "*", IN_SET_UP },
	{ "*_apply", "*/nn/modules/*", IN_SET_UP },
	{ "*", "*/torch/serialization.py", IN_SET_UP },
	{ "*", "*/safetensors/*", IN_SET_UP },
	{ "*", "*/*model_loading.py", IN_SET_UP },
	{ "llama_model*load*", NULL, IN_SET_UP },
	{ "at::_ops::arange*", NULL, IN_CONSTANT },
	{ "at::_ops::tri[lu]*", NULL, IN_CONSTANT },
	{ "at::_ops::randint*", NULL, IN_CONSTANT },
	{ "ggml_gallocr_*", NULL, IN_SCRATCH },
	{ "ggml_backend_sched_*", NULL, IN_SCRATCH },
	{ "ggml_init", NULL, IN_SCRATCH },
	{},
};

const char *memory_type_name(enum memory_type type)
{
	static const char *const names[MEMORY_TYPES] = {
		"weights", "gradients", "optimizer_state", "activations", "cache",
		"buffer",  "temporary", "other_tensor",	   "other"
	};

	return names[type];
}

static enum memory_type type_of(const struct pool *pool, const struct pool_site *site,
				uint32_t context)
{
	const struct pool_figures *figures = &site->part.figures;
	double lifetime_ns = site->lifetimes_ns / (double)MAX(figures->deallocations, 1);
	bool is_kept = figures->live_allocations * 2 >= figures->allocations ||
		       lifetime_ns >= (double)(pool->last_event_ns - site->first_ns) * KEPT_SHARE;

	if (pool->kind != POOL_TENSOR && !(context & IN_TENSOR_ALLOCATOR))
		return !is_kept && lifetime_ns && lifetime_ns < BRIEF_NS ? TYPE_TEMPORARY
									 : TYPE_OTHER;
	if (context & IN_BACKWARD)
		return TYPE_GRADIENTS;
	if (context & IN_CACHE)
		return TYPE_CACHE;
	if (context & IN_FORWARD)
		return TYPE_ACTIVATIONS;
	if (!is_kept)
		return TYPE_TEMPORARY;
	if (context & IN_OPTIMIZER)
		return TYPE_OPTIMIZER_STATE;
	if (context & IN_SCRATCH || (context & IN_SET_UP && context & IN_CONSTANT))
		return TYPE_BUFFER;
	return context & IN_SET_UP ? TYPE_WEIGHTS : TYPE_OTHER_TENSOR;
}

void memory_types_infer(struct pool *pool, const struct dictionary *dictionary)
{
	scoped(marker) struct marker marker = { rules, dictionary };

	vec_for_each(site, &pool->sites)
		(*site)->type = type_of(pool, *site, marker_of_stack(&marker, (*site)->stack));
}
