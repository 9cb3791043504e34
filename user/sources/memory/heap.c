/* The heap: probes on malloc and its kin in each allocator that is mapped, or on the sampler. */

#include "sampler.h"
#include "sources/memory/pool_source.h"

#define HAS_SAMPLER (1U << 31) /* among a program's allocators */

static int arm_sampler(struct pool_source *heap, struct error *err)
{
	const char *path = heap->base.context->config->preload;
	struct image *image = image_of_path(&source_library(&heap->base)->images, path);
	scoped(vec) allocator_function_vec functions = {};
	struct symbol sampled, freed;
	struct probe_plan *plan;
	int link;

	if (!image || !symbols_find_export(image, SAMPLER_BLOCK, &sampled) ||
	    !symbols_find_export(image, SAMPLER_FREE, &freed))
		return error_set(err, -ENOEXEC, "%s is damaged; remove it", path);
	vec_push(&functions, { sampled, CALL_SAMPLED_BLOCK });
	vec_push(&functions, { freed, CALL_FREE });
	plan = links_plan(&heap->base, image);
	plan->allocators = HAS_SAMPLER;
	pool_plan_add(heap, plan, image, &functions);
	heap->hidden = image;
	source_caveat(&heap->base, CAVEAT_SAMPLED);
	link = links_attach_everywhere(&heap->base, image);
	if (link < 0)
		return error_set(err, link, "cannot probe %s: %s", image->name, strerror(-link));
	return 0;
}

static int heap_load(struct source *source, struct error *err)
{
	int result = pool_source_load(source, err);

	return result || source->mode != MODE_SAMPLED ? result : arm_sampler((void *)source, err);
}

static void heap_plan(struct source *source, struct image *image, struct probe_plan *plan)
{
	scoped(vec) allocator_function_vec functions = {};

	plan->allocators = allocator_find_heap(image, &functions);
	if (source->mode != MODE_SAMPLED)
		pool_plan_add((void *)source, plan, image, &functions);
}

/* The sampler chains to any library's malloc, but a program's own comes before it. */
static void warn_of_unseen(struct pool_source *heap, const struct image *image,
			   unsigned int allocators)
{
	if (heap->base.mode == MODE_SAMPLED && allocators & ~(ALLOCATOR_GLIBC | HAS_SAMPLER) &&
	    (image->has_loader || !symbols_find_export(image, "malloc", &(struct symbol){})))
		source_caveat(&heap->base, CAVEAT_UNSAMPLED_ALLOCATOR, .file = image->name);
	else if (heap->base.mode != MODE_SAMPLED && allocators & ALLOCATOR_UNKNOWN)
		source_caveat(&heap->base, CAVEAT_UNKNOWN_ALLOCATOR, .file = image->name);
	else if (allocators & ALLOCATOR_OWN_NEW)
		source_caveat(&heap->base, CAVEAT_OWN_OPERATOR_NEW, .file = image->name);
}

static void heap_arm(struct source *source, struct process *process, const struct mapping *mapping,
		     enum arming arming)
{
	struct pool_source *heap = (void *)source;
	const struct probe_plan *plan = links_plan(source, mapping->image);
	struct process_memory *memory = &process->memory;
	bool *is_whole = &memory->pools[POOL_HEAP].is_whole;

	if (plan->allocators && !memory->allocators)
		*is_whole = heap->base.mode != MODE_SAMPLED && process->has_fresh_memory;
	memory->allocators |= plan->allocators;
	warn_of_unseen(heap, mapping->image, plan->allocators);
	if (plan->allocators & HAS_SAMPLER)
		source_set_idle(source, CAVEAT_NONE);
	if (!pool_source_arm(heap, process, mapping, arming)) {
		*is_whole = false;
		source_caveat(source, CAVEAT_HEAP_PROBED_LATE);
	}
}

static void heap_end_program(struct source *source, struct process *process, uint64_t time_ns)
{
	unsigned int allocators = process->memory.allocators;

	if (!process->is_stand_in && source->mode == MODE_SAMPLED && !(allocators & HAS_SAMPLER))
		source_caveat(source, CAVEAT_SAMPLER_NOT_LOADED, .name = process->name);
	else if (!process->is_stand_in && !allocators)
		source_caveat(source, CAVEAT_MALLOC_NOT_FOUND, .name = process->name);
	pool_source_end_program(source, process, time_ns);
}

const struct source_ops heap_ops = {
	.purpose = "malloc, new and their kin, by stack",
	.idle = CAVEAT_NO_MALLOC,
	.load = heap_load,
	.plan = heap_plan,
	.arm = heap_arm,
	.keeper_died = pool_source_keeper_died,
	.end_program = heap_end_program,
	POOL_SOURCE_HOOKS,
};
