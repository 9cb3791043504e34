/*
 * PyTorch's tensors on a GPU. Its caching allocator tells a function in libc10 of each block, with
 * its own totals, whether or not a profiler is on. Over the budget, that probe rests between
 * epochs.
 */
#include "sources/gpu/cuda_calls.h"
#include "sources/gpu/hooks.h"
#include "sources/gpu/hot_rest.h"

#include "probe/function.h"

#define REPORTS_BLOCK "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORTS_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define MAX_HOLDERS 100

struct tensor_block {
	uint64_t size_bytes;
	uint64_t born_ns;
	struct hook_place place;
	uint8_t device;
};

typedef typeof(((struct record *)0)->device_levels) device_levels;

struct tensor_user {
	struct process *process;
	struct table blocks; /* by address */
	struct table levels; /* since the last flush, by device */
	uint64_t unmatched_frees;
	uint64_t epoch_ns; /* when its epoch began, or 0 for the first */
	struct hot_rest rest;
	bool is_in_epoch;
	bool has_blocks;
	bool has_lost_probes;
};

struct tensor_source {
	struct source base;
	struct table users; /* by process id */
	uint64_t lost_events;
};

static struct table *users_of(struct source *source)
{
	return &((struct tensor_source *)source)->users;
}

static void plan_function(struct source *source, struct image *image, enum hook_kind kind,
			  probe_point_vec *points)
{
	const char *name = kind == HOOK_TENSOR ? REPORTS_BLOCK : REPORTS_FAILURE;
	struct site_needs needs = { { 8, 8, 8, kind == HOOK_TENSOR ? 8 : 2,
				      kind == HOOK_TENSOR ? 2 : 0 },
				    .takes_stack_at_entry = true };
	scoped(placed_function) struct placed_function placed = {};
	struct symbol symbol;

	if (!symbols_find_export(image, name, &symbol))
		return;
	placed = function_place(image, &symbol, needs, source->mode == MODE_EXACT);
	if (!site_layouts_admit(source, &placed, name, image))
		return;
	vec_for_each(site, &placed.sites)
		vec_push(points, { site->address + placed.to_file_offset,
				   hooks_cookie(source, kind, &site->layout) });
}

static void tensors_plan(struct source *source, struct image *image, struct probe_plan *plan)
{
	plan_function(source, image, HOOK_TENSOR, &plan->points[LINKS_HOT]);
	plan_function(source, image, HOOK_OUT_OF_MEMORY, &plan->points[LINKS_STEADY]);
}

/* Without a kernel driver, only a process that maps CUDA's own is worth the probes. */
static bool may_have_gpu(const struct source_context *context, const struct process *process)
{
	vec_for_each(mapping, &process->space.mappings) {
		if (mapping->image && cuda_is_driver(mapping->image))
			return true;
	}
	return context->config->gpu == MODE_EXACT || context->features.gpu_majors.of[GPU_NVIDIA] ||
	       context->features.gpu_majors.of[GPU_KFD];
}

static bool is_allocators_library(const struct image *image)
{
	return image && starts_with(image->name, "libc10.");
}

static void arm_library(struct source *source, struct process *process, struct image *image,
			enum arming arming)
{
	struct tensor_user *user;

	if (!links_plan(source, image)->points[LINKS_HOT].count || !hooks_load(source))
		return;
	user = table_get(users_of(source), &process->id, struct tensor_user);
	user->process = process;
	user->is_in_epoch |= !user->rest.since_ns;
	links_arm(source, process, LINKS_STEADY, image, arming, false);
	links_arm(source, process, LINKS_HOT, image, arming, user->rest.since_ns);
}

static void tensors_arm(struct source *source, struct process *process,
			const struct mapping *mapping, enum arming arming)
{
	if (arming == ARMING_MISSED ||
	    !(is_allocators_library(mapping->image) || cuda_is_driver(mapping->image)) ||
	    !may_have_gpu(source->context, process))
		return;
	vec_for_each(each, &process->space.mappings) {
		if (is_allocators_library(each->image))
			arm_library(source, process, each->image, arming);
	}
}

static void write_totals(struct source *source, struct tensor_user *user, uint64_t time_ns)
{
	table_for_each(const device_levels, levels, &user->levels)
		source_write(source, RECORD_DEVICE_LEVELS, time_ns, user->process->id,
			     .device_levels = *levels);
	table_clear(&user->levels);
	if (user->unmatched_frees)
		source_write(source, RECORD_POOL_TOTALS, time_ns, user->process->id,
			     .pool_totals = { .unmatched_frees = user->unmatched_frees,
					      .pool = POOL_DEVICE_TENSOR });
	user->unmatched_frees = 0;
}

static void end_epoch(struct source *source, struct tensor_user *user, struct record end)
{
	end.process = user->process->id;
	end.epoch.pool = POOL_DEVICE_TENSOR;
	write_totals(source, user, end.time_ns);
	if (user->is_in_epoch && user->has_blocks)
		source_write_record(source, &end);
	user->is_in_epoch = false;
	table_clear(&user->blocks);
}

static void write_block(struct source *source, enum record_type type, const struct event *head,
			const struct tensor_block *block)
{
	source_write(source, type, head->time_ns, head->target.process,
		     .block = { .tid = head->tid,
				.stack = block->place.stack,
				.size_bytes = block->size_bytes,
				.age_ns = head->time_ns - block->born_ns,
				.pool = POOL_DEVICE_TENSOR,
				.layer = block->place.layer });
}

static struct hook_place place_of(struct source *source, struct tensor_user *user,
				  const struct hook_event *hook)
{
	struct hook_place place = hooks_place(source, user->process, hook);

	place.stack = place.stack ?: dictionary_add_gap(source_dictionary(source), FRAME_UNKNOWN);
	return place;
}

static void add_block(struct source *source, struct tensor_user *user,
		      const struct hook_event *hook)
{
	struct tensor_block *block = table_find(&user->blocks, &hook->arguments[0]);
	int64_t size_bytes = (int64_t)hook->arguments[1];
	uint8_t device = hook->arguments[4] >> 8;
	device_levels *levels = table_get(&user->levels, &device, device_levels);
	uint64_t allocated_bytes = hook->arguments[2];

	/* The allocator's total shows whether it had blocks before the first that is seen. */
	if (!user->has_blocks && allocated_bytes != (uint64_t)size_bytes)
		source_caveat(source,
			      user->process->is_older ? CAVEAT_OLDER_BLOCKS
						      : CAVEAT_ALLOCATOR_PROBED_LATE,
			      .file = "libc10.so");
	user->has_blocks = true;
	source_set_idle(source, CAVEAT_NONE);
	*levels = (device_levels){ device, allocated_bytes,
				   MAX(levels->peak_allocated_bytes,
				       allocated_bytes - MIN(size_bytes, 0)),
				   MAX(levels->peak_reserved_bytes, hook->arguments[3]) };
	user->unmatched_frees += size_bytes < 0 && !block;
	if (block) {
		write_block(source, RECORD_FREE, &hook->head, block);
		table_remove(&user->blocks, block);
	}
	if (size_bytes <= 0)
		return;
	block = table_get(&user->blocks, &hook->arguments[0], struct tensor_block);
	*block = (struct tensor_block){ size_bytes, hook->head.time_ns,
					place_of(source, user, hook), device };
	write_block(source, RECORD_ALLOC, &hook->head, block);
}

typedef typeof(((struct record *)0)->device_holder) device_holder;

static int compare_holders(const void *left, const void *right)
{
	return COMPARE(((const device_holder *)right)->bytes, ((const device_holder *)left)->bytes);
}

static void write_failure(struct source *source, struct tensor_user *user,
			  const struct hook_event *hook)
{
	scoped(table) struct table by_stack = {};
	scoped(vec) vec(device_holder) holders = {};
	uint8_t device = hook->arguments[3] >> 8;

	source_set_idle(source, CAVEAT_NONE);
	source_write(source, RECORD_DEVICE_FULL, hook->head.time_ns, user->process->id,
		     .device_full = { .device = device,
				      .stack = place_of(source, user, hook).stack,
				      .wanted_bytes = hook->arguments[0],
				      .allocated_bytes = hook->arguments[1],
				      .reserved_bytes = hook->arguments[2] });
	if (user->rest.since_ns && hook->head.time_ns > user->rest.since_ns)
		return;
	table_for_each(const struct tensor_block, block, &user->blocks) {
		device_holder *holder =
			block->device == device
				? table_get(&by_stack, &block->place.stack, device_holder)
				: NULL;

		if (holder)
			*holder = (device_holder){ block->place.stack,
						   holder->bytes + block->size_bytes,
						   holder->blocks + 1 };
	}
	table_for_each(const device_holder, holder, &by_stack)
		vec_push(&holders, *holder);
	vec_sort(&holders, compare_holders);
	for (size_t i = 0; i < MIN(holders.count, MAX_HOLDERS); i++)
		source_write(source, RECORD_DEVICE_HOLDER, hook->head.time_ns, user->process->id,
			     .device_holder = holders.items[i]);
}

static bool is_of_epoch(const struct tensor_user *user, uint64_t time_ns)
{
	return user->is_in_epoch && time_ns >= user->epoch_ns &&
	       (!user->rest.since_ns || time_ns < user->rest.since_ns);
}

static void tensors_consume(struct source *source, struct process *process,
			    const struct event *event)
{
	const struct hook_event *hook = (const void *)event;
	bool is_end = event->type == EVENT_EXIT || event->type == EVENT_EXEC_BEGINS;
	struct tensor_user *user = is_end || event->type == EVENT_GPU_HOOK
					   ? table_find(users_of(source), &process->id)
					   : NULL;

	if (!user)
		return;
	if (is_end) {
		hot_rest_write(&user->rest, source, user->process, event->time_ns);
		end_epoch(source, user,
			  user->rest.since_ns
				  ? (struct record){ RECORD_EPOCH_STOP, user->rest.since_ns }
				  : (struct record){ RECORD_POOL_END, event->time_ns,
						     .epoch.by_exec = event->type != EVENT_EXIT });
		user->is_in_epoch = !user->rest.since_ns;
		user->has_blocks = false;
		if (event->type == EVENT_EXIT)
			table_remove(users_of(source), user);
	} else if (hook->kind == HOOK_OUT_OF_MEMORY) {
		write_failure(source, user, hook);
	} else if (hook->kind == HOOK_TENSOR && is_of_epoch(user, event->time_ns)) {
		add_block(source, user, hook);
	}
}

static void resume(struct source *source, struct tensor_user *user)
{
	uint64_t resumed_ns = hot_rest_end(&user->rest, source, user->process);

	if (!resumed_ns)
		return;
	user->epoch_ns = resumed_ns;
	user->is_in_epoch = true;
	source_write(source, RECORD_EPOCH_START, user->epoch_ns, user->process->id,
		     .epoch.pool = POOL_DEVICE_TENSOR);
}

/* A lost free would look like a leak, so a loss ends every epoch. */
static void tensors_tick(struct source *source, uint64_t time_ns)
{
	bool has_lost = take_delta(hooks_counts(source).lost_events,
				   &((struct tensor_source *)source)->lost_events);

	if (has_lost)
		source_caveat(source, CAVEAT_LOST_CALLS);
	table_for_each(struct tensor_user, user, users_of(source)) {
		if (has_lost)
			hot_rest_begin(&user->rest, source, user->process);
		if (!user->rest.since_ns || source->context->consumed_ns <= user->rest.since_ns)
			continue;
		end_epoch(source, user, (struct record){ RECORD_EPOCH_STOP, user->rest.since_ns });
		if (!user->has_lost_probes && time_ns >= user->rest.since_ns + HOT_REST_NS)
			resume(source, user);
	}
}

static struct process_cost tensors_cost(struct source *source, const struct process *process)
{
	return (struct process_cost){ hooks_process_cost_ns(source, process) };
}

static void tensors_reduce(struct source *source, struct process *process, double kept_share)
{
	struct tensor_user *user = table_find(users_of(source), &process->id);

	if (!user)
		return;
	source_caveat(source, CAVEAT_DEVICE_TENSORS_PAUSED);
	hot_rest_begin(&user->rest, source, user->process);
}

static void tensors_disarmed(struct source *source, struct process *process,
			     const struct caveat *loss)
{
	struct tensor_user *user = table_find(users_of(source), &process->id);

	if (loss && user) {
		user->has_lost_probes = true;
		hot_rest_begin(&user->rest, source, user->process);
	}
}

static void tensors_flush(struct source *source, uint64_t time_ns)
{
	struct hook_counts counts = hooks_counts(source);

	table_for_each(struct tensor_user, user, users_of(source)) {
		if (!source->is_active && user->rest.since_ns)
			end_epoch(source, user,
				  (struct record){ RECORD_EPOCH_STOP, user->rest.since_ns });
		write_totals(source, user, time_ns);
		hot_rest_write(&user->rest, source, user->process, time_ns);
	}
	source_write_cost(source, time_ns, counts.cost_ns, counts.lost_events + counts.lost_stacks);
	if (counts.lost_events)
		source_caveat(source, CAVEAT_LOST_CALLS);
	if (counts.lost_stacks)
		source_caveat(source, CAVEAT_LOST_BLOCK_STACKS);
}

static void tensors_destroy(struct source *source)
{
	table_for_each(struct tensor_user, user, users_of(source)) {
		table_clear(&user->blocks);
		table_clear(&user->levels);
	}
	table_clear(users_of(source));
}

const struct source_ops device_tensor_ops = {
	.purpose = "PyTorch's tensors on a GPU, by stack",
	.size_bytes = sizeof(struct tensor_source),
	.idle = CAVEAT_NO_DEVICE_TENSOR,
	.needs_uprobes = true,
	.plan = tensors_plan,
	.arm = tensors_arm,
	.disarmed = tensors_disarmed,
	.consume = tensors_consume,
	.tick = tensors_tick,
	.leeway = LEEWAY_ALL_OR_NOTHING,
	.process_cost = tensors_cost,
	.reduce = tensors_reduce,
	.flush = tensors_flush,
	.destroy = tensors_destroy,
};
