/* What the frames of ggml and llama.cpp mean. */
#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	{ MARK_TENSOR_ALLOCATOR, "ggml_aligned_malloc" },
	{ MARK_ALLOCATOR_WRAPPER, "ggml_aligned_malloc*" },
	{ MARK_CACHE, "llama_kv_cache*" },
	{ MARK_SET_UP | MARK_LOADS_MODEL, "llama_model*load*" },
	{ MARK_LOADS_MODEL, "llama_init_from_model" },
	{ MARK_TEAM, "ggml_graph_compute_thread*" },
	{ MARK_SCRATCH, "ggml_gallocr_*" },
	{ MARK_SCRATCH, "ggml_backend_sched_*" },
	{ MARK_SCRATCH, "ggml_init" },
	{ MARK_PAUSE, "ggml_thread_cpu_relax" },
	{ MARK_SPINS, "ggml_barrier*" },
	{ MARK_SPINS, "ggml_graph_compute_poll_for_work*" },
	{ MARK_SPINS, "ggml_graph_compute_check_for_work*" },
	{},
};

const struct runtime_rules ggml_rules = {
	.frames = frames,
	.cpu_operators = (const char *const[]){ "ggml_graph_compute", NULL },
};
