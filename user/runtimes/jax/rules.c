/* What JAX's frames mean. */
#include "runtimes/rules.h"
#include "runtimes/jax/xla.h"

#define RUN_THUNK "xla::cpu::ThunkExecutor::TracedExecute"
#define KERNEL_TASK "xla::cpu::Worker::Parallelize"
#define YNN_TASK "xla::cpu::SlinkyThreadPool::Impl::WorkOnTask"
#define CONTRACTION "Eigen::TensorContractionOp"

static const struct frame_rule frames[] = {
	/* A call whose shapes have been seen before is dispatched without passing through Python.
	 */
	{ MARK_COMPILING, "*cache_miss", "*/jax/_src/*" },
	{ MARK_COMPILING, .file = "*/jax/_src/compiler.py" },
	{ MARK_BUILDS, "backend_compile*", "*/jax/_src/*" },
	{ MARK_BOOTS, "backends", "*/jax/_src/xla_bridge.py" },
	{ MARK_RUNTIME_LIBRARY, .module = "libjax_common*" },
	{ MARK_POOL_TASK, KERNEL_TASK "*", .module = "libjax_common*" },
	{ MARK_POOL_TASK, YNN_TASK "*", .module = "libjax_common*" },
	{ MARK_POOL_TASK, "*" CONTRACTION "*", .module = "libjax_common*" },
	{},
};

/* A kernel is JIT code, under its operation's name. A convolution is a product of patches. */
static char *operator_of_stack(const struct dictionary *dictionary, uint32_t stack)
{
	const char *name = NULL, *kernel = NULL;

	for (; stack; stack = dictionary_caller(dictionary, stack)) {
		const struct frame *frame = dictionary_top(dictionary, stack);
		const char *function = dictionary_string(dictionary, frame->function);

		if (starts_with(function, RUN_THUNK))
			return NULL;
		if (name)
			continue;
		if (strcmp(dictionary_string(dictionary, frame->module), "[jit]") == 0)
			kernel = function;
		else if (!rules_top_has(dictionary, stack, MARK_POOL_TASK))
			continue;
		else if (starts_with(function, KERNEL_TASK))
			name = kernel ?: "[thread pool]";
		else if (starts_with(function, YNN_TASK))
			name = XLA_YNN_FUSION;
		else
			name = strstr(function, "PatchOp") ? XLA_CONVOLUTION : XLA_DOT;
	}
	return name ? xla_operator_name(name) : NULL;
}

const struct runtime_rules jax_rules = { .frames = frames, .operator_of_stack = operator_of_stack };
