/* What PyTorch's frames mean. */
#include "runtimes/rules.h"

static const struct frame_rule frames[] = {
	{ MARK_OPERATOR_LIBRARY, .module = "libtorch_cpu*" },
	{ MARK_TENSOR_LIBRARY, .module = "libtorch*" },
	{ MARK_COMPILING, .file = "*/_dynamo/convert_frame.py" },
	{ MARK_COMPILING, .file = "*/_inductor/compile_fx.py" },
	{ MARK_COMPILED, .file = "*/_inductor/output_code.py" },
	{ MARK_COMPILED, .file = "*/torchinductor_*" },
	{ MARK_COMPILED, "kernel._omp_fn.*" },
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
	{ MARK_TENSOR_ALLOCATOR, "c10::alloc_cpu" },
	{ MARK_ALLOCATOR_WRAPPER, "c10::*" },
	{ MARK_ALLOCATOR_WRAPPER, "at::detail::*" },
	{ MARK_ALLOCATOR_WRAPPER, "at::empty*" },
	{ MARK_ALLOCATOR_WRAPPER, "at::native::empty*" },
	{ MARK_ALLOCATOR_WRAPPER, "at::_ops::empty*" },
	{},
};

const struct runtime_rules torch_rules = {
	.frames = frames,
	.step_operators =
		(const char *const[]){ "Optimizer.step#*", "enumerate(DataLoader)#*", NULL },
};
