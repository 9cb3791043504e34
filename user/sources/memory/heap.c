/* The heap: probes on malloc and its kin in each allocator that a process maps, or on the sampler.
 */
#include <errno.h>

#include "sampler.h"
#include "sources/memory/pool_source.h"

#define HAS_SAMPLER (1U << 31) /* among a program's allocators */

static bool heap_is_off(const struct config *config)
{
	return config->heap == MODE_OFF;
}

static bool heap_is_governed(const struct config *config)
{
	return config->heap == MODE_AUTO;
}

static int arm_sampler(struct pool_source *heap, struct error *err)
{
	const char *path = heap->base.context->config->preload;
	struct image *image = image_of_path(&heap->base.context->library.images, path);
	scoped(vec) allocator_function_vec functions = {};
	struct symbol sampled, freed;
	struct pool_plan *plan;

	if (!image || !symbols_find_export(image, SAMPLER_BLOCK, &sampled) ||
	    !symbols_find_export(image, SAMPLER_FREE, &freed))
		return error_set(err, -ENOEXEC, "%s is damaged; remove it", path);
	vec_push(&functions, { sampled, CALL_SAMPLED_BLOCK });
	vec_push(&functions, { freed, CALL_FREE });
	plan = pool_source_plan(heap, image);
	*plan = (struct pool_plan){ .is_made = true, .allocators = HAS_SAMPLER };
	pool_plan_add(heap, plan, image, &functions);
	heap->hidden = image;
	source_caveat(&heap->base, STATUS_ESTIMATED, "sampled");
	return pool_source_arm_everywhere(heap, image, err);
}

static int heap_load(struct source *source, struct error *err)
{
	struct pool_source *heap = (void *)source;
	int result = pool_source_load(heap, POOL_HEAP, source->context->config->heap,
				      "no process mapped a malloc that opscope knows", err);

	return result || heap->mode != MODE_SAMPLED ? result : arm_sampler(heap, err);
}

static const struct pool_plan *find_plan(struct pool_source *heap, struct image *image)
{
	struct pool_plan *plan = pool_source_plan(heap, image);
	scoped(vec) allocator_function_vec functions = {};

	if (plan->is_made)
		return plan;
	plan->is_made = true;
	plan->allocators = allocator_find_heap(image, &functions);
	if (heap->mode != MODE_SAMPLED)
		pool_plan_add(heap, plan, image, &functions);
	return plan;
}

/* The sampler chains to any library's malloc, but a program's own comes before it. */
static void warn_of_unseen(struct pool_source *heap, const struct image *image,
			   unsigned int allocators)
{
	if (heap->mode == MODE_SAMPLED && allocators & ~(ALLOCATOR_GLIBC | HAS_SAMPLER) &&
	    (image->has_loader || !symbols_find_export(image, "malloc", &(struct symbol){})))
		source_caveat(
			&heap->base, STATUS_PARTIAL,
			"%s has an allocator of its own, which is not sampled; try --heap exact",
			image->name);
	else if (heap->mode != MODE_SAMPLED && allocators & ALLOCATOR_UNKNOWN)
		source_caveat(&heap->base, STATUS_PARTIAL,
			      "%s has an allocator that opscope does not know, or has no symbols "
			      "for, so its blocks are missing",
			      image->name);
	else if (allocators & ALLOCATOR_OWN_NEW)
		source_caveat(&heap->base, STATUS_PARTIAL,
			      "%s has an operator new of its own, which is seen only where it "
			      "calls malloc",
			      image->name);
}

static void heap_arm(struct source *source, struct process *process, const struct mapping *mapping,
		     enum arming arming)
{
	struct pool_source *heap = (void *)source;
	const struct pool_plan *plan = find_plan(heap, mapping->image);
	struct process_memory *memory = &process->memory;
	bool *is_whole = &memory->pools[POOL_HEAP].is_whole;

	if (plan->allocators && !memory->allocators)
		*is_whole = heap->mode != MODE_SAMPLED && process->has_fresh_memory;
	memory->allocators |= plan->allocators;
	warn_of_unseen(heap, mapping->image, plan->allocators);
	if (plan->allocators & HAS_SAMPLER)
		source_set_idle(source, NULL);
	if (!pool_source_arm(heap, process, mapping, arming)) {
		*is_whole = false;
		source_caveat(
			source, STATUS_PARTIAL,
			"a child process or a later exec could allocate before it was probed");
	}
}

static void heap_end_program(struct source *source, struct process *process, uint64_t time_ns)
{
	unsigned int allocators = process->memory.allocators;

	if (process->is_stand_in)
		;
	else if (source->context->config->heap == MODE_SAMPLED && !(allocators & HAS_SAMPLER))
		source_caveat(source, STATUS_PARTIAL,
			      "%s did not load the sampler: it is static or set-user-ID, or "
			      "LD_PRELOAD was cleared; try --heap exact",
			      process->name);
	else if (!allocators)
		source_caveat(source, STATUS_PARTIAL, "found no malloc to probe in %s",
			      process->name);
	pool_source_end_program(source, process, time_ns);
}

const struct source_ops heap_ops = {
	.name = "heap",
	.purpose = "malloc, new and their kin, by stack",
	.is_off = heap_is_off,
	.load = heap_load,
	.arm = heap_arm,
	.is_governed = heap_is_governed,
	.end_program = heap_end_program,
	POOL_SOURCE_HOOKS,
};
