/* What PyTorch's frames mean. */
#include "runtimes/rules.h"

/* A generated script is named by a hash of 52 letters, in a cache that can be anywhere. */
#define GENERATED_SCRIPT    \
	"*/c"               \
	"?????????????????" \
	"?????????????????" \
	"?????????????????" \
	".py"

static const struct frame_rule frames[] = {
	{ MARK_OPERATOR_LIBRARY, .module = "libtorch_cpu*" },
	{ MARK_TENSOR_LIBRARY | MARK_RUNTIME_LIBRARY, .module = "libtorch*" },
	{ MARK_RUNTIME_LIBRARY, .module = "libc10*" },
	{ MARK_COMPILING, .file = "*/_dynamo/convert_frame.py" },
	{ MARK_COMPILING, .file = "*/_inductor/compile_fx.py" },
	{ MARK_COMPILED, .file = "*/_inductor/output_code.py" },
	{ MARK_COMPILED, .file = "*/torchinductor_*" },
	{ MARK_COMPILED | MARK_LIBRARY_SCRIPT, .file = GENERATED_SCRIPT },
	{ MARK_COMPILED | MARK_UNPROBED_KERNEL, "kernel._omp_fn.*" },
	{ MARK_COMPILED | MARK_UNPROBED_KERNEL, "kernel", .module = "c*.so" },
	{ MARK_COMPILED | MARK_UNPROBED_KERNEL, "cpp_fused_*" },
	{ MARK_COMPILED | MARK_UNPROBED_KERNEL, "aoti_torch_cpu_*" },
	{ MARK_UNPROBED_KERNEL, "torch::jit::tensorexpr::TensorExprKernel::run*" },
	{ MARK_BOXED_CALL, "c10::Dispatcher::callBoxed*" },
	{ MARK_BOXED_CALL, "*::pyobject_dispatch_vectorcall" },
	{ MARK_GRAPH_INTERPRETER, "torch::jit::InterpreterState*" },
	{ MARK_GRAPH_INTERPRETER, "torch::jit::GraphFunction::*" },
	{ MARK_FORWARD, "forward", "*" },
	{ MARK_FORWARD, "*.forward", "*" },
	{ MARK_BACKWARD, "torch::autograd::Engine::*" },
	{ MARK_OPTIMIZER, .file = "*/torch/optim/*" },
	{ MARK_SET_UP, "*__init__", "*" },
	{ MARK_SET_UP, "*load_state_dict", "*" },
	{ MARK_SET_UP, "*_apply", "*/nn/modules/*" },
	{ MARK_SET_UP, .file = "*/torch/serialization.py" },
	{ MARK_CONSTANT, "at::_ops::arange*" },
	{ MARK_CONSTANT, "at::_ops::tri[lu]*" },
	{ MARK_CONSTANT, "at::_ops::randint*" },
	{ MARK_DATA_LOADER, .file = "*/torch/utils/data/dataloader.py" },
	{ MARK_LOADER_WORKER, "_worker_loop", "*/torch/utils/data/*" },
	{ MARK_LOADER_WORKER, "_pin_memory_loop", "*/torch/utils/data/*" },
	{ MARK_LOSS, "*_loss*", "*/torch/nn/functional.py" },
	{ MARK_LOSS, "*cross_entropy*", "*/torch/nn/functional.py" },
	{ MARK_LOADS_MODEL, "*__init__", "*/torch/nn/*" },
	{ MARK_LOADS_MODEL, "*load_state_dict", "*/torch/*" },
	{ MARK_LOADS_MODEL, "*_apply", "*/nn/modules/*" },
	{ MARK_LOADS_MODEL, "load", "*/torch/serialization.py" },
	{ MARK_LOADS_MODEL, .file = "*/torch/nn/init.py" },
	{ MARK_LOADS_MODEL, "init_process_group", "*/torch/*" },
	{ MARK_BUILDS, "*call_user_compiler", "*/_dynamo/*" },
	{ MARK_LIBRARY_SCRIPT, .file = "*/torchinductor*" },
	{ MARK_LIBRARY_SCRIPT, .file = "<eval_with_key>*" },
	{ MARK_COLLECTIVE, .file = "*/torch/distributed/distributed_c10d.py" },
	{ MARK_COLLECTIVE, "c10d::*Work*::wait*" },
	{ MARK_COLLECTIVE, "c10d::Reducer::finalize_backward*" },
	{ MARK_COLLECTIVE, "c10d::ops::*" },
	{ MARK_COLLECTIVE, "gloo::*" },
	{ MARK_TENSOR_ALLOCATOR, "c10::alloc_cpu" },
	{ MARK_ALLOCATOR_WRAPPER, "c10::*" },
	{ MARK_ALLOCATOR_WRAPPER, "at::detail::*" },
	{ MARK_ALLOCATOR_WRAPPER, "at::empty*" },
	{ MARK_ALLOCATOR_WRAPPER, "at::native::empty*" },
	{ MARK_ALLOCATOR_WRAPPER, "at::_ops::empty*" },
	{},
};

/* A kernel's parts, such as NAME._omp_fn.0, have its name. AOTInductor calls its shims directly. */
static char *operator_of_stack(const struct dictionary *dictionary, uint32_t stack)
{
	for (; stack; stack = dictionary_caller(dictionary, stack)) {
		const char *function =
			dictionary_string(dictionary, dictionary_top(dictionary, stack)->function);

		if (starts_with(function, "at::_ops::") ||
		    rules_top_has(dictionary, stack, MARK_BOXED_CALL))
			return NULL;
		if (!rules_top_has(dictionary, stack, MARK_UNPROBED_KERNEL))
			continue;
		if (starts_with(function, "cpp_") || starts_with(function, "aoti_"))
			return xstrndup(function, strcspn(function, "."));
		if (starts_with(function, "kernel") || starts_with(function, "torch::"))
			return xstrdup("[fused kernels]");
	}
	return NULL;
}

const struct runtime_rules torch_rules = {
	.frames = frames,
	.operator_of_stack = operator_of_stack,
	.step_operators = (const char *const[]){ "Optimizer.step#*", NULL },
	.loader_operators = (const char *const[]){ "enumerate(DataLoader)#*", NULL },
};
