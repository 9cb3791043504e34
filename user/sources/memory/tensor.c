/* Tensors: probes on the allocators of PyTorch and ggml. */
#include "sources/memory/pool_source.h"

static int tensor_load(struct source *source, struct error *err)
{
	return pool_source_load((void *)source, POOL_TENSOR, CAVEAT_NO_TENSOR_ALLOCATOR, err);
}

static void note_bindings(void *is_mapped, const struct proc_mapping *mapping)
{
	*(bool *)is_mapped |= starts_with(lbasename(mapping->path), "libtorch_python");
}

/* Python loads PyTorch's allocator a while before the bindings, without which it can make no
 * tensor. */
static bool is_still_unused(const struct source *source, const struct process *process,
			    const struct mapping *mapping)
{
	bool has_bindings = !space_has_interpreter(&process->space) ||
			    !starts_with(mapping->image->name, "libc10");

	if (links_is_in_dlopen(source, process, mapping))
		return true;
	if (!has_bindings)
		proc_each_code_mapping(process->pid, note_bindings, &has_bindings);
	return !has_bindings && proc_live_thread(process->pid);
}

static void tensor_arm(struct source *source, struct process *process,
		       const struct mapping *mapping, enum arming arming)
{
	struct pool_source *tensor = (void *)source;
	struct pool_plan *plan = pool_source_plan(tensor, mapping->image);
	scoped(vec) allocator_function_vec functions = {};

	if (!plan->is_made) {
		allocator_find_tensors(mapping->image, &functions);
		pool_plan_add(tensor, plan, mapping->image, &functions);
		plan->is_made = true;
	}
	if (!pool_source_arm(tensor, process, mapping, arming) &&
	    !(arming == ARMING_LATE && is_still_unused(source, process, mapping)))
		source_caveat(source, CAVEAT_ALLOCATOR_PROBED_LATE, .file = mapping->image->name);
}

const struct source_ops tensor_ops = {
	.id = SOURCE_TENSOR,
	.purpose = "PyTorch's tensors and ggml's buffers, by stack",
	.load = tensor_load,
	.arm = tensor_arm,
	.end_program = pool_source_end_program,
	POOL_SOURCE_HOOKS,
};
