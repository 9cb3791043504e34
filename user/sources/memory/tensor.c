/* Tensors: probes on the allocators of PyTorch and ggml. */
#include "sources/memory/pool_source.h"

/* Python loads PyTorch's allocator well before the bindings, which it needs to make a tensor. */
static bool is_still_unused(const struct source *source, const struct process *process,
			    const struct mapping *mapping)
{
	if (links_is_in_dlopen(source, process, mapping))
		return true;
	if (!space_has_interpreter(&process->space) || !starts_with(mapping->image->name, "libc10"))
		return false;
	proc_for_each_code_mapping(code, process->pid) {
		if (starts_with(lbasename(code->path), "libtorch_python"))
			return false;
	}
	return proc_live_thread(process->pid) != 0;
}

static void tensor_plan(struct source *source, struct image *image, struct probe_plan *plan)
{
	scoped(vec) allocator_function_vec functions = {};

	allocator_find_tensors(image, &functions);
	pool_plan_add((void *)source, plan, image, &functions);
}

static void tensor_arm(struct source *source, struct process *process,
		       const struct mapping *mapping, enum arming arming)
{
	if (!pool_source_arm((void *)source, process, mapping, arming) &&
	    !(arming == ARMING_LATE && is_still_unused(source, process, mapping)))
		source_caveat(source, CAVEAT_ALLOCATOR_PROBED_LATE, .file = mapping->image->name);
}

const struct source_ops tensor_ops = {
	.purpose = "PyTorch's tensors and ggml's buffers, by stack",
	.idle = CAVEAT_NO_TENSOR_ALLOCATOR,
	.load = pool_source_load,
	.plan = tensor_plan,
	.arm = tensor_arm,
	.end_program = pool_source_end_program,
	POOL_SOURCE_HOOKS,
};
