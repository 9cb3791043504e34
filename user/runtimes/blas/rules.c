/* What the frames of BLAS libraries mean. */
#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	{ MARK_SPINS, "blas_thread_server" },
	{ MARK_SPINS, "exec_blas_async_wait" },
	{ MARK_TEAM, "exec_blas" },
	{},
};

const struct runtime_rules blas_rules = {
	.frames = frames,
	.cpu_operators = (const char *const[]){ "cblas_*", NULL },
};
