/* Tensors: probes on the allocators of PyTorch and ggml. */
#include "sources/memory/pool_source.h"

static bool tensor_is_off(const struct config *config)
{
	return config->tensors == MODE_OFF;
}

static bool tensor_is_governed(const struct config *config)
{
	return config->tensors == MODE_AUTO;
}

static int tensor_load(struct source *source, struct error *err)
{
	return pool_source_load((void *)source, POOL_TENSOR, source->context->config->tensors,
				"no process mapped PyTorch or ggml", err);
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

	if (loader_is_busy_with(source->context, process, mapping))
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
		source_caveat(source, STATUS_PARTIAL, "%s could allocate before it was probed",
			      mapping->image->name);
}

const struct source_ops tensor_ops = {
	.name = "tensor",
	.flag = "tensors",
	.purpose = "PyTorch's tensors and ggml's buffers, by stack",
	.is_off = tensor_is_off,
	.load = tensor_load,
	.arm = tensor_arm,
	.is_governed = tensor_is_governed,
	.end_program = pool_source_end_program,
	POOL_SOURCE_HOOKS,
};
