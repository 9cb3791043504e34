/* Who holds a Python program's memory: when to take a census of its objects, on another thread. */
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include "objects/census.h"
#include "sources/round_robin.h"

#define MAX_CENSUS_CPU_NS (5 * NS_PER_S)
/* The first censuses are not held to the budget, or a short recording would have only one. */
#define FREE_CPU_NS (2 * NS_PER_S)
#define MAX_AWAITED_NS (2 * NS_PER_S) /* for one that the recorder waits for */
#define MIN_GAP_NS NS_PER_S
#define MAX_GAP_NS (60 * NS_PER_S)
/* A gap is so many times what the last census cost. */
#define FIRST_GAP_RATIO 6
#define LATER_GAP_RATIO 20
#define MIN_RISE_BYTES (64 << 20)
#define CHANGED_PARTS 20 /* for a last census */
#define BYTES_PER_WAITED_S (128 << 20)
#define MAX_WAITED_S 3
/* The process that grows fastest gets this many before the others, as it takes several to tell. */
#define CENSUSES_IN_A_ROW 3

struct objects_source {
	struct source base;
	struct round_robin turns;
	uint64_t spent_ns;
	bool wants_last; /* from the first tick until that census has been asked for */

	/* The census that is under way. Its thread writes the last four. */
	uint32_t process; /* or 0 */
	uint32_t space;
	pthread_t thread;
	struct census_request request;
	uint64_t began_ns;
	struct census census;
	bool is_sound;
	uint64_t cpu_ns;
	_Atomic uint64_t ended_ns;
};

static bool can_be_read(const struct process *process)
{
	return cpython_of(process->space.interpreter.file) && !process->memory.is_ending &&
	       process->memory.anonymous.floors.count &&
	       !process_memory_is_loading(&process->memory);
}

static bool is_readable(const struct process *process)
{
	return can_be_read(process) && now_ns() > process->memory.census.last_ns + MIN_GAP_NS;
}

/*
 * Objects are in anonymous memory, and weights that are paged in are not. A large process costs
 * more to read, so it must have grown for longer.
 */
static bool is_growing(const struct process *process)
{
	const struct trend *anonymous = &process->memory.anonymous;
	uint64_t least_ns =
		MIN(anonymous->last.bytes / BYTES_PER_WAITED_S, MAX_WAITED_S) * NS_PER_S;

	return is_readable(process) && now_ns() > process->memory.census.next_ns &&
	       process->memory.growth.span_ns > least_ns &&
	       trend_resident_growth(anonymous).span_ns > least_ns;
}

/* By a quarter since its last census, or before the first by half since it last loaded code. */
static bool has_risen(const struct process *process)
{
	const struct trend *anonymous = &process->memory.anonymous;
	uint64_t last_bytes = process->memory.census.anonymous_bytes;
	uint64_t base_bytes = last_bytes ?: anonymous->floors.items->bytes;

	return anonymous->last.bytes >=
	       base_bytes + MAX(base_bytes / (last_bytes ? 4 : 2), MIN_RISE_BYTES);
}

static bool has_changed(const struct process *process)
{
	return is_growing(process) || (is_readable(process) && has_risen(process));
}

/* Whoever attaches to a large process may want to know what it holds already. */
static bool has_changed_or_is_unknown(const struct process *process)
{
	const struct process_memory *memory = &process->memory;

	return has_changed(process) ||
	       (is_readable(process) && process->is_older && !memory->census.count &&
		memory->anonymous.last.bytes >= MIN_RISE_BYTES &&
		memory->anonymous.last.time_ns >= memory->anonymous.first_ns + MIN_GAP_NS);
}

static bool is_owed_a_row(const struct process *process)
{
	const struct process_memory *memory = &process->memory;

	return memory->census.count < CENSUSES_IN_A_ROW && memory->growth.span_ns &&
	       can_be_read(process) && trend_resident_growth(&memory->anonymous).span_ns;
}

/* One that has begun its row keeps its place against those that grow about as fast. */
static double urgency_of(const struct process *process)
{
	return process->memory.growth.bytes_per_s * (process->memory.census.count ? 2 : 1);
}

static struct process *choose_process(struct objects_source *objects)
{
	const struct source_context *context = objects->base.context;
	round_robin_filter *wants =
		context->config->pids.count ? has_changed_or_is_unknown : has_changed;
	struct process *fastest = NULL;

	table_for_each(struct process, process, &context->processes) {
		if (is_owed_a_row(process) &&
		    (!fastest || urgency_of(process) > urgency_of(fastest)))
			fastest = process;
	}
	if (!fastest)
		return round_robin_begin(&objects->turns, context, wants, NULL);
	return round_robin_is_due(&objects->turns, context) && wants(fastest) ? fastest : NULL;
}

/*
 * It gives up the recorder's priority. It goes no lower than the target's, since each read holds a
 * lock that the target's mmap() needs.
 */
static void *take_census(void *argument)
{
	struct objects_source *objects = argument;

	setpriority(PRIO_PROCESS, gettid(), 0);
	objects->is_sound = census_take(&objects->census, &objects->request);
	malloc_trim(0);
	objects->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	objects->ended_ns = now_ns();
	return NULL;
}

static void begin_census(struct objects_source *objects, struct process *process)
{
	objects->request =
		(struct census_request){ process->pid, cpython_of(process->space.interpreter.file),
					 process->space.interpreter.load_bias, MAX_CENSUS_CPU_NS };
	objects->space = process->space.id;
	objects->began_ns = now_ns();
	objects->ended_ns = 0;
	process->memory.census.anonymous_bytes = process->memory.anonymous.last.bytes;
	if (pthread_create(&objects->thread, NULL, take_census, objects) == 0)
		objects->process = process->id;
}

static uint32_t string_or_none(const struct source *source, const char *text)
{
	return text ? source_string(source, text) : 0;
}

static void write_census(struct objects_source *objects, const struct census_plan *plan,
			 uint64_t time_ns)
{
	struct source *source = &objects->base;
	const struct census *census = &objects->census;
	uint64_t middle_ns = objects->began_ns + (objects->ended_ns - objects->began_ns) / 2;

	source_set_idle(source, CAVEAT_NONE);
	if (census->is_cut)
		source_caveat(source, CAVEAT_CENSUS_CUT);
	source_write(source, RECORD_CENSUS, time_ns, objects->process,
		     .census = { .age_ns = time_ns - MIN(middle_ns, time_ns),
				 .bytes = census->bytes,
				 .objects = census->objects,
				 .anonymous_bytes = plan->anonymous_bytes,
				 .is_cut = census->is_cut });
	vec_for_each(name, &census->names)
		source_write(source, RECORD_HOLDER, time_ns, objects->process,
			     .holder = { .name = source_string(source, name->path),
					 .parent = string_or_none(source, name->parent),
					 .type = string_or_none(source, name->type),
					 .contents = string_or_none(source, name->contents),
					 .bytes = name->bytes,
					 .objects = name->objects });
	vec_for_each(type, &census->types)
		source_write(source, RECORD_OBJECT_TYPE, time_ns, objects->process,
			     .object_type = { .name = source_string(source, type->name),
					      .bytes = type->bytes,
					      .objects = type->objects });
}

/* The gaps grow with the time for which a process has been watched, so that few are needed. */
static void plan_next(struct objects_source *objects, struct census_plan *plan)
{
	uint64_t ratio = ++plan->count < CENSUSES_IN_A_ROW ? FIRST_GAP_RATIO : LATER_GAP_RATIO;

	plan->first_ns = plan->first_ns ?: objects->began_ns;
	plan->last_ns = objects->began_ns;
	plan->next_ns =
		objects->began_ns + MAX(ratio * objects->cpu_ns,
					MIN((objects->began_ns - plan->first_ns) / 4, MAX_GAP_NS));
}

static void end_census(struct objects_source *objects, uint64_t time_ns)
{
	struct process *process =
		table_find(&objects->base.context->processes, &objects->request.pid);
	uint64_t free_ns = FREE_CPU_NS - MIN(objects->spent_ns, FREE_CPU_NS);

	pthread_join(objects->thread, NULL);
	objects->spent_ns += objects->cpu_ns;
	round_robin_charge(&objects->turns, objects->cpu_ns - MIN(free_ns, objects->cpu_ns));
	if (process && process->id == objects->process && process->space.id == objects->space) {
		plan_next(objects, &process->memory.census);
		if (objects->is_sound)
			write_census(objects, &process->memory.census, time_ns);
	}
	census_cleanup(&objects->census);
	objects->process = 0;
}

static void objects_tick(struct source *source, uint64_t time_ns)
{
	struct objects_source *objects = (void *)source;
	struct process *process;

	objects->wants_last = true;
	if (objects->process && objects->ended_ns)
		end_census(objects, time_ns);
	process = objects->process ? NULL : choose_process(objects);
	if (process)
		begin_census(objects, process);
}

/* The largest that has enough to tell of, and that has changed by a part in so many; or NULL. */
static struct process *find_largest(const struct source_context *context, uint64_t parts)
{
	struct process *largest = NULL;

	table_for_each(struct process, process, &context->processes) {
		uint64_t bytes = process->memory.anonymous.last.bytes;
		uint64_t change_bytes =
			llabs((int64_t)(bytes - process->memory.census.anonymous_bytes));

		if (can_be_read(process) && !process->is_stand_in &&
		    change_bytes >= bytes / parts &&
		    (bytes >= MIN_RISE_BYTES || process->memory.census.count) &&
		    (!largest || bytes > largest->memory.anonymous.last.bytes))
			largest = process;
	}
	return largest;
}

/* One that is under way is recent enough. */
static void await_census(struct objects_source *objects, struct process *process, uint64_t time_ns)
{
	if (process && !objects->process)
		begin_census(objects, process);
	if (!objects->process)
		return;
	for (uint64_t end_ns = now_ns() + MAX_AWAITED_NS; !objects->ended_ns && now_ns() < end_ns;)
		usleep(1000);
	objects->request.is_cancelled = true;
	end_census(objects, time_ns);
}

static void objects_prepare_save(struct source *source)
{
	await_census((void *)source, find_largest(source->context, UINT64_MAX), now_ns());
}

/* As the recording ends, every source has stopped by now, and a last census is put at that end. */
static void objects_end_program(struct source *source, struct process *process, uint64_t time_ns)
{
	struct objects_source *objects = (void *)source;

	if (!source->is_active && objects->wants_last) {
		objects->wants_last = false;
		await_census(objects, find_largest(source->context, CHANGED_PARTS), time_ns);
	}
	if (process->id != objects->process)
		return;
	objects->request.is_cancelled = true;
	end_census(objects, time_ns);
}

/* A recording that fails ends no program. */
static void objects_destroy(struct source *source)
{
	struct objects_source *objects = (void *)source;

	if (!objects->process)
		return;
	objects->request.is_cancelled = true;
	pthread_join(objects->thread, NULL);
	census_cleanup(&objects->census);
}

const struct source_ops objects_ops = {
	.purpose = "the names that hold a Python program's memory",
	.size_bytes = sizeof(struct objects_source),
	.caveat = CAVEAT_READ_WHILE_CHANGING,
	.idle = CAVEAT_NO_CENSUS,
	.prepare_save = objects_prepare_save,
	.tick = objects_tick,
	.end_program = objects_end_program,
	.destroy = objects_destroy,
};
