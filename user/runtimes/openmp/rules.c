/* What the frames of GNU's, LLVM's and Intel's OpenMP runtimes mean. */
#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	/* These libraries are mostly stripped, so their waiting is told by the module. */
	{ MARK_THREAD_POOL, .module = "libgomp*" },
	{ MARK_THREAD_POOL, .module = "libomp*" },
	{ MARK_THREAD_POOL, .module = "libiomp*" },
	{ MARK_SHARES_WORK, "omp_get_*" },
	{ MARK_SHARES_WORK, "GOMP_loop_*_next" },
	{ MARK_SHARES_WORK, "GOMP_loop_*_start" },
	{ MARK_SHARES_WORK, "__kmpc_dispatch_*" },
	{ MARK_SHARES_WORK, "__kmpc_for_static_*" },
	{ MARK_WORKER, "gomp_thread_start" },
	{ MARK_WORKER, "__kmp_launch_*" },
	{ MARK_TEAM, "GOMP_parallel*" },
	{ MARK_TEAM, "__kmpc_fork_call" },
	{ MARK_CONTENDS, "GOMP_critical_*start" },
	{ MARK_IDLES, "gomp_*barrier_wait*" },
	{},
};

const struct runtime_rules openmp_rules = { .frames = frames };
