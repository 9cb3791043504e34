#include "analysis/timeline.h"

#include "analysis/memory/memory.h"

#define FIRST_MIN_WEIGHT 256
/* Perfetto cannot nest more than 255 slices. */
#define MAX_DEPTH 250
#define INNERMOST_KEPT 100
#define MAX_ROWS 256

const struct lane_style lane_styles[LANE_KINDS] = {
	[LANE_OPERATORS] = { "operators", "operator", "operator calls", 400000 },
	[LANE_STACKS] = { "sampled stacks", "sample", "sampled frames", 400000 },
	[LANE_STATES] = { "state", "state", "thread states", 400000 },
	[LANE_COLLECTIONS] = { "garbage collection", "gc", "collections", 100000 },
	[LANE_GPU_CALLS] = { "GPU calls, on the host", "gpu_call", "GPU calls", 200000 },
	[LANE_GPU_JOBS] = { "GPU jobs", "gpu_job", "GPU jobs", 100000 },
	[LANE_GPU_WORK] = { "GPU launches", "gpu_work", "kernels, copies and their launches",
			    800000 },
	[LANE_PATH] = { "critical path", "path", "stretches of the critical path", 200000 },
	[LANE_WAKES] = { "wake-ups", "wake", "ends of waits", 100000 },
	[LANE_MEMORY] = { "allocations", "memory", "allocations and frees", 100000 },
};

struct open_stack {
	vec(struct slice) slices; /* outermost first */
	uint64_t sampled_ns;	  /* when the last sample was taken */
};

static void drop_least(struct lane *lane)
{
	size_t kept = 0;

	lane->min_weight = MAX(lane->min_weight * 2, FIRST_MIN_WEIGHT);
	vec_for_each(slice, &lane->slices) {
		if (slice->weight >= lane->min_weight)
			lane->slices.items[kept++] = *slice;
	}
	lane->omitted += lane->slices.count - kept;
	lane->slices.count = kept;
}

static void add_slice(struct timeline *timeline, enum lane_kind kind, struct slice slice)
{
	struct lane *lane = &timeline->lanes[kind];

	while (lane->slices.count >= lane_styles[kind].max_slices && lane->min_weight <= INT64_MAX)
		drop_least(lane);
	if (slice.weight >= lane->min_weight)
		vec_push(&lane->slices, slice);
	else
		lane->omitted++;
}

static void add_span(struct timeline *timeline, enum lane_kind kind, struct slice slice)
{
	slice.weight = slice.end_ns - slice.start_ns;
	add_slice(timeline, kind, slice);
}

static void close_frames(struct timeline *timeline, struct open_stack *open, size_t kept)
{
	for (; open->slices.count > kept; open->slices.count--) {
		vec_last(&open->slices)->end_ns = open->sampled_ns;
		add_span(timeline, LANE_STACKS, *vec_last(&open->slices));
	}
}

static void shorten(struct dictionary *dictionary, id_vec *frames)
{
	uint32_t *gap = &frames->items[MAX_DEPTH - INNERMOST_KEPT - 1];

	*gap = dictionary_add_frame(
		dictionary, &(struct frame){ dictionary_add_string(dictionary, "[more frames]") });
	memmove(gap + 1, frames->items + frames->count - INNERMOST_KEPT,
		INNERMOST_KEPT * sizeof(*gap));
	frames->count = MAX_DEPTH;
}

/* A sample stands for the period before it. After a longer gap the thread was not running. */
static void add_sample(struct timeline *timeline, struct dictionary *dictionary,
		       const struct thread_summary *thread, const struct record *record)
{
	struct open_stack *open = table_get(&timeline->open_stacks, &thread, struct open_stack);
	uint64_t time_ns = MAX(record->time_ns, open->sampled_ns),
		 weight_ns = record->sample.weight_ns;

	if (time_ns - open->sampled_ns > weight_ns + weight_ns / 2) {
		close_frames(timeline, open, 0);
		open->sampled_ns = time_ns - MIN(weight_ns, time_ns);
	}
	dictionary_list_frames(dictionary, record->sample.stack, &timeline->frames);
	if (timeline->frames.count > MAX_DEPTH)
		shorten(dictionary, &timeline->frames);
	for (size_t depth = 0; depth < timeline->frames.count; depth++) {
		uint32_t name = dictionary->frames.items[timeline->frames.items[depth]].function;

		if (depth < open->slices.count && open->slices.items[depth].name == name)
			continue;
		close_frames(timeline, open, depth);
		vec_push(&open->slices, { thread, open->sampled_ns, 0, name, depth });
	}
	close_frames(timeline, open, timeline->frames.count);
	open->sampled_ns = time_ns;
}

struct addition {
	struct timeline *timeline;
	struct tasks *tasks;
	struct dictionary *dictionary;
	const struct record *record;
};

/* The id of prefix + text, cached by their addresses, so neither string may ever move. */
static uint32_t name_of(const struct addition *addition, const char *prefix, const char *text)
{
	uint32_t *name = table_get(&addition->timeline->names, (&(const char *[]){ prefix, text }),
				   uint32_t);
	scoped(memory) char *joined = *name ? NULL : concat(prefix, text, NULL);

	if (joined)
		*name = dictionary_add_string(addition->dictionary, joined);
	return *name;
}

static struct slice slice_of(const struct addition *addition, uint64_t duration_ns, uint32_t name)
{
	const struct record *record = addition->record;

	return (struct slice){ tasks_thread(addition->tasks, record->process, record_tid(record)),
			       record->time_ns - MIN(duration_ns, record->time_ns), record->time_ns,
			       name };
}

static void add_state(const struct addition *addition)
{
	static const char *const names[THREAD_STATES] = { "Running", "Runnable", "Blocked",
							  "Stopped" };
	const typeof(addition->record->state) *state = &addition->record->state;
	struct timeline *timeline = addition->timeline;
	struct slice wake;

	if (state->state < THREAD_STATES)
		add_span(timeline, LANE_STATES,
			 slice_of(addition, state->duration_ns,
				  name_of(addition, "", names[state->state])));
	if (!state->waker_tid || state->state != THREAD_BLOCKED ||
	    !tasks_process(addition->tasks, state->waker_process)->pid)
		return;
	wake = slice_of(addition, 0, name_of(addition, "", "woken"));
	wake.weight = state->duration_ns;
	wake.flow = timeline->last_flow += 2;
	add_slice(timeline, LANE_WAKES, wake);
	wake.thread = tasks_thread(addition->tasks, state->waker_process, state->waker_tid);
	wake.name = name_of(addition, "", "wakes");
	/* It comes 1 ns earlier, as viewers tell a flow's direction by time. */
	wake.start_ns = wake.end_ns = MAX(wake.end_ns, 1) - 1;
	wake.flow--;
	add_slice(timeline, LANE_WAKES, wake);
}

static void add_gpu_span(const struct addition *addition)
{
	const typeof(addition->record->gpu_span) *span = &addition->record->gpu_span;
	const char *prefix = span->kind == CALLS_FENCE_WAIT   ? "fence wait "
			     : span->kind == CALLS_JOB	      ? "job "
			     : span->kind == CALLS_JOB_QUEUED ? "queued "
			     : span->kind == CALLS_LAUNCH     ? "launch "
							      : "";

	add_span(addition->timeline,
		 span->kind == CALLS_JOB || span->kind == CALLS_JOB_QUEUED ? LANE_GPU_JOBS
									   : LANE_GPU_CALLS,
		 slice_of(addition, span->duration_ns,
			  name_of(addition, prefix,
				  dictionary_string(addition->dictionary, span->name))));
}

static void add_block(const struct addition *addition)
{
	const struct record *record = addition->record;
	struct lane *lane = &addition->timeline->lanes[LANE_MEMORY];
	struct slice instant;

	/* A free that was only inferred has no thread. */
	if (record->block.pool >= POOL_KINDS || record->block.pool == POOL_RESIDENT ||
	    !record->block.tid)
		return;
	if (record->block.size_bytes < lane->min_weight) {
		lane->omitted++;
		return;
	}
	instant = slice_of(addition, 0,
			   name_of(addition, record->type == RECORD_FREE ? "free " : "allocate ",
				   pool_name(record->block.pool)));
	instant.weight = record->block.size_bytes;
	add_slice(addition->timeline, LANE_MEMORY, instant);
}

void timeline_add(struct timeline *timeline, struct tasks *tasks, struct dictionary *dictionary,
		  const struct record *record)
{
	static const char *const generations[] = { "GC, generation 0", "GC, generation 1",
						   "GC, generation 2", "GC" };
	const struct addition addition = { timeline, tasks, dictionary, record };

	if (record->type == RECORD_COLLECTION)
		add_span(timeline, LANE_COLLECTIONS,
			 slice_of(&addition, record->collection.duration_ns,
				  name_of(&addition, "",
					  generations[MIN(record->collection.generation,
							  ARRAY_SIZE(generations) - 1)])));
	else if (record->type == RECORD_SAMPLE)
		add_sample(timeline, dictionary,
			   tasks_thread(tasks, record->process, record->sample.tid), record);
	else if (record->type == RECORD_SPAN)
		add_span(timeline, LANE_OPERATORS,
			 slice_of(&addition, record->span.duration_ns, record->span.name));
	else if (record->type == RECORD_STATE)
		add_state(&addition);
	else if (record->type == RECORD_GPU_SPAN)
		add_gpu_span(&addition);
	else if (record->type == RECORD_ALLOC || record->type == RECORD_FREE)
		add_block(&addition);
}

void timeline_add_path(struct timeline *timeline, struct slice slice)
{
	add_span(timeline, LANE_PATH, slice);
}

/* The two weigh the same, so that no flow loses one of its ends. */
void timeline_add_gpu_work(struct timeline *timeline, struct slice work, struct slice *launch)
{
	if (launch) {
		work.flow = timeline->last_flow += 2;
		launch->flow = work.flow - 1;
		launch->weight = work.end_ns - work.start_ns;
		add_slice(timeline, LANE_GPU_WORK, *launch);
	}
	add_span(timeline, LANE_GPU_WORK, work);
}

static int compare_slices(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;

	if (a->thread != b->thread)
		return COMPARE(a->thread->process->id, b->thread->process->id)
			       ?: COMPARE(a->thread->tid, b->thread->tid);
	return FIRST_OF(COMPARE(a->row, b->row), COMPARE(a->start_ns, b->start_ns),
			COMPARE(b->end_ns, a->end_ns), COMPARE(a->depth, b->depth));
}

/* Each goes in the first row that is free by then. */
static void assign_rows(struct lane *lane)
{
	scoped(vec) vec(uint64_t) free_ns = {};

	vec_for_each(slice, &lane->slices) {
		if (slice > lane->slices.items && slice[-1].thread != slice->thread)
			free_ns.count = 0;
		while (slice->row < free_ns.count && slice->row + 1 < MAX_ROWS &&
		       free_ns.items[slice->row] > slice->start_ns)
			slice->row++;
		if (slice->row >= free_ns.count)
			vec_push(&free_ns, slice->end_ns);
		else
			free_ns.items[slice->row] = slice->end_ns;
	}
	vec_sort(&lane->slices, compare_slices);
}

void timeline_finish(struct timeline *timeline)
{
	table_for_each(struct open_stack, open, &timeline->open_stacks)
		close_frames(timeline, open, 0);
	for (int i = 0; i < LANE_KINDS; i++)
		vec_sort(&timeline->lanes[i].slices, compare_slices);
	assign_rows(&timeline->lanes[LANE_GPU_JOBS]);
}

void timeline_cleanup(struct timeline *timeline)
{
	table_for_each(struct open_stack, open, &timeline->open_stacks)
		vec_free(&open->slices);
	table_clear(&timeline->open_stacks);
	table_clear(&timeline->names);
	vec_free(&timeline->frames);
	for (int i = 0; i < LANE_KINDS; i++)
		vec_free(&timeline->lanes[i].slices);
}
