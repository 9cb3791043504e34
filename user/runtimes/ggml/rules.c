/* What the frames of ggml and llama.cpp mean. */
#include <ctype.h>

#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	{ MARK_RUNTIME_LIBRARY, .module = "libggml*" },
	{ MARK_RUNTIME_LIBRARY, .module = "libllama*" },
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
	{ MARK_SCHEDULES_TOKENS, "server_queue::start_loop*" },
	{ MARK_DECODES_TOKENS, "llama_decode" },
	{ MARK_DECODES_TOKENS, "llama_process" },
	{ MARK_SAMPLES_TOKENS, "common_sampler_sample*" },
	{ MARK_SAMPLES_TOKENS, "common_sampler_accept" },
	{ MARK_SERVES_TOKENS, "server_context*::process_token" },
	{ MARK_SERVES_TOKENS, "server_context*::send_*" },
	{ MARK_SERVES_TOKENS, "httplib::*" },
	{},
};

/* llama.cpp's names are like "ffn_up-12", "cache_k_l12 (view)" and "Qcur-12 (reshaped)". */
static long block_of_node(const char *operator_name, const char *label)
{
	size_t end = strcspn(label, " "), digits = end;

	while (digits && isdigit((unsigned char)label[digits - 1]))
		digits--;
	if (!starts_with(operator_name, "ggml::") || digits == end || digits < 2 ||
	    (label[digits - 1] != '-' && !starts_with(label + digits - 2, "_l")))
		return -1;
	return strtol(label + digits, NULL, 10);
}

const struct runtime_rules ggml_rules = {
	.frames = frames,
	.block_of_node = block_of_node,
	.cpu_operators = (const char *const[]){ "ggml_graph_compute", NULL },
};
