#include "analysis/timeline.h"

#define FIRST_MIN_NS 256
/* Perfetto cannot nest more than 255 slices. */
#define MAX_DEPTH 250
#define INNERMOST_KEPT 100

struct open_stack {
	vec(struct slice) slices; /* outermost first */
	uint64_t sampled_ns;	  /* when the last sample was taken */
};

static void drop_shortest(struct lane *lane)
{
	size_t kept = 0;

	lane->min_ns = MAX(lane->min_ns * 2, FIRST_MIN_NS);
	vec_for_each(slice, &lane->slices) {
		if (slice->end_ns - slice->start_ns >= lane->min_ns)
			lane->slices.items[kept++] = *slice;
	}
	lane->omitted += lane->slices.count - kept;
	lane->slices.count = kept;
}

static void add_slice(struct lane *lane, struct slice slice)
{
	while (lane->slices.count >= LANE_MAX_SLICES && lane->min_ns <= INT64_MAX)
		drop_shortest(lane);
	if (slice.end_ns - slice.start_ns >= lane->min_ns)
		vec_push(&lane->slices, slice);
	else
		lane->omitted++;
}

static void close_frames(struct timeline *timeline, struct open_stack *open, size_t kept)
{
	for (; open->slices.count > kept; open->slices.count--) {
		vec_last(&open->slices)->end_ns = open->sampled_ns;
		add_slice(&timeline->lanes[LANE_STACKS], *vec_last(&open->slices));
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

static struct slice ending_at(const struct thread_summary *thread, uint64_t end_ns,
			      uint64_t duration_ns, uint32_t name)
{
	return (struct slice){ thread, end_ns - MIN(duration_ns, end_ns), end_ns, name };
}

void timeline_add(struct timeline *timeline, struct tasks *tasks, struct dictionary *dictionary,
		  const struct record *record)
{
	static const char *const state_names[THREAD_STATES] = { "Running", "Runnable", "Blocked",
								"Stopped" };

	static const char *const generations[] = { "GC, generation 0", "GC, generation 1",
						   "GC, generation 2", "GC" };

	if (record->type == RECORD_COLLECTION)
		add_slice(&timeline->lanes[LANE_COLLECTIONS],
			  ending_at(tasks_thread(tasks, record->process, record->collection.tid),
				    record->time_ns, record->collection.duration_ns,
				    dictionary_add_string(
					    dictionary,
					    generations[MIN(record->collection.generation,
							    ARRAY_SIZE(generations) - 1)])));
	else if (record->type == RECORD_SAMPLE)
		add_sample(timeline, dictionary,
			   tasks_thread(tasks, record->process, record->sample.tid), record);
	else if (record->type == RECORD_SPAN)
		add_slice(&timeline->lanes[LANE_OPERATORS],
			  ending_at(tasks_thread(tasks, record->process, record->span.tid),
				    record->time_ns, record->span.duration_ns, record->span.name));
	else if (record->type == RECORD_STATE && record->state.state < THREAD_STATES)
		add_slice(&timeline->lanes[LANE_STATES],
			  ending_at(tasks_thread(tasks, record->process, record->state.tid),
				    record->time_ns, record->state.duration_ns,
				    dictionary_add_string(dictionary,
							  state_names[record->state.state])));
}

static int compare_slices(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;

	if (a->thread != b->thread)
		return COMPARE(a->thread->process->id, b->thread->process->id)
			       ?: COMPARE(a->thread->tid, b->thread->tid);
	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(b->end_ns, a->end_ns) ?: COMPARE(a->depth, b->depth);
}

void timeline_finish(struct timeline *timeline)
{
	table_for_each(struct open_stack, open, &timeline->open_stacks)
		close_frames(timeline, open, 0);
	for (int i = 0; i < LANE_KINDS; i++)
		vec_sort(&timeline->lanes[i].slices, compare_slices);
}

void timeline_cleanup(struct timeline *timeline)
{
	table_for_each(struct open_stack, open, &timeline->open_stacks)
		vec_free(&open->slices);
	table_clear(&timeline->open_stacks);
	vec_free(&timeline->frames);
	for (int i = 0; i < LANE_KINDS; i++)
		vec_free(&timeline->lanes[i].slices);
}
