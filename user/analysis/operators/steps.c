#include "analysis/operators/steps.h"

#include <fnmatch.h>

#include "thread_state.h"

/* The marker is chosen from this many events, and a step keeps this many of its own. */
#define MAX_EVENTS (1 << 17)
#define MAX_DISTURBED_SHARE 0.1
#define SLOW_PERCENT 99
#define MAX_DIFFERENCES 10
/* Of the extra time of the slowest steps, what a cause must explain to be listed. */
#define MIN_DIFFERENCE_SHARE 0.02

struct cause_key {
	uint32_t cause, name, bucket;
};

const char *cause_name(enum cause cause)
{
	return (const char *[CAUSES]){ "operator", "sampled_function", "gc",
				       "blocked",  "runqueue",	       "probes" }[cause];
}

/* Other threads of the process can do a step's work, but their waiting is not its own. */
static bool is_of_step(const struct steps *steps, const struct step_event *event,
		       const struct step_event *end, uint64_t start_ns)
{
	if (event->time_ns <= start_ns || event->process != end->process)
		return false;
	return event->tid == end->tid || event->cause == CAUSE_GC ||
	       (event->cause == CAUSE_OPERATOR && !steps->wanted);
}

static void add_step(const struct steps *steps, struct step_set *set, const struct step_event *end,
		     uint64_t start_ns, uint64_t delay_ns)
{
	uint64_t duration_ns = end->time_ns - start_ns;
	uint32_t bucket = histogram_bucket(duration_ns);

	set->min_ns = set->count++ ? MIN(set->min_ns, duration_ns) : duration_ns;
	set->max_ns = MAX(set->max_ns, duration_ns);
	set->total_ns += duration_ns;
	set->buckets[bucket]++;
	set->bucket_ns[bucket] += duration_ns;
	*table_get(&set->causes, (&(struct cause_key){ CAUSE_PROBES, 0, bucket }), uint64_t) +=
		delay_ns;
	for (size_t i = steps->events.count;
	     i-- > 0 && steps->events.items[i].time_ns > start_ns;) {
		const struct step_event *event = &steps->events.items[i];

		if (is_of_step(steps, event, end, start_ns) && !(event->node && event->node->scale))
			*table_get(&set->causes,
				   (&(struct cause_key){ event->cause, event->name, bucket }),
				   uint64_t) += MIN(event->spent_ns, event->time_ns - start_ns);
	}
}

static void end_step(struct steps *steps, const struct step_event *end)
{
	uint64_t start_ns = steps->marker.is_whole_step
				    ? end->time_ns - MIN(end->duration_ns, end->time_ns)
				    : steps->last_end_ns;
	uint64_t delay_ns = 0;

	for (size_t i = steps->events.count;
	     i-- > 0 && steps->events.items[i].time_ns > start_ns;) {
		if (steps->events.items[i].tid == end->tid)
			delay_ns += steps->events.items[i].delay_ns;
	}
	steps->last_end_ns = end->time_ns;
	if ((!start_ns && !steps->marker.is_whole_step) || end->time_ns < start_ns)
		return;
	steps->from_ns = steps->all.count ? MIN(steps->from_ns, start_ns) : start_ns;
	steps->to_ns = MAX(steps->to_ns, end->time_ns);
	add_step(steps, &steps->all, end, start_ns, delay_ns);
	if ((double)delay_ns <= (double)(end->time_ns - start_ns) * MAX_DISTURBED_SHARE)
		add_step(steps, &steps->undisturbed, end, start_ns, delay_ns);
}

static bool is_wanted(struct steps *steps, const struct dictionary *dictionary, uint32_t name)
{
	bool *answer = table_find(&steps->is_wanted, &name);

	if (!answer) {
		answer = table_get(&steps->is_wanted, &name, bool);
		*answer = fnmatch(steps->wanted, dictionary_string(dictionary, name), 0) == 0;
	}
	return *answer;
}

static void follow(struct steps *steps, struct step_event event, bool ends_step)
{
	if (steps->events.count >= MAX_EVENTS)
		vec_remove(&steps->events, 0, MAX_EVENTS / 2);
	vec_push(&steps->events, event);
	if (!ends_step)
		return;
	end_step(steps, &event);
	/* With --step, other threads can be in steps of their own. */
	if (!steps->wanted)
		steps->events.count = 0;
}

static void find_marker(struct steps *steps)
{
	scoped(vec) step_event_vec events = {};

	steps->marker = step_marker_find(&steps->events, &steps->moved);
	if (!steps->marker.process)
		return;
	events = steps->events;
	steps->events = (step_event_vec){};
	vec_for_each(event, &events)
		follow(steps, *event, step_marker_matches(&steps->marker, event));
}

/* Returns false for a record that tells of no time that a step could have spent. */
static bool read_event(struct step_event *event, const struct call_tree *tree,
		       const struct dictionary *dictionary, const struct record *record)
{
	*event = (struct step_event){ record->time_ns, record->process, record_tid(record) };
	if (record->type == RECORD_SPAN) {
		event->node = call_tree_find(tree, record->span.node);
		event->name = record->span.name;
		event->spent_ns =
			event->node && event->node->kind < OP_INSTANT ? record->span.self_ns : 0;
		event->duration_ns = record->span.duration_ns;
		event->delay_ns = record->span.delay_ns;
		return event->node;
	}
	if (record->type == RECORD_SAMPLE) {
		event->cause = CAUSE_SAMPLED;
		event->name = dictionary_top(dictionary, record->sample.stack)->function;
		event->spent_ns = record->sample.weight_ns;
	} else if (record->type == RECORD_COLLECTION) {
		event->cause = CAUSE_GC;
		event->spent_ns = record->collection.duration_ns;
	} else if (record->type == RECORD_STATE && record->state.state != THREAD_RUNNING) {
		event->cause =
			record->state.state == THREAD_RUNNABLE ? CAUSE_RUN_QUEUE : CAUSE_BLOCKED;
		event->spent_ns = record->state.duration_ns;
	}
	return event->spent_ns;
}

void steps_add(struct steps *steps, const struct call_tree *tree,
	       const struct dictionary *dictionary, const struct record *record)
{
	struct step_event event;

	if (record->type == RECORD_OP_CAVEAT && record->op_caveat.scale)
		table_get(&steps->moved, &(uint32_t){ record->op_caveat.name }, bool);
	if (record->type == RECORD_OP_NODE && record->node.scale)
		table_get(&steps->moved, &(uint32_t){ record->node.name }, bool);
	if (!tree->nodes.head || !read_event(&event, tree, dictionary, record))
		return;
	if (steps->wanted && event.node && is_wanted(steps, dictionary, event.name)) {
		steps->marker =
			(struct step_marker){ event.process, event.tid, event.name,
					      .is_whole_step = event.node->kind < OP_INSTANT };
		follow(steps, event, true);
		return;
	}
	if (!steps->wanted && !steps->marker.process && steps->events.count >= MAX_EVENTS)
		find_marker(steps);
	follow(steps, event, !steps->wanted && step_marker_matches(&steps->marker, &event));
}

static int compare_differences(const void *left, const void *right)
{
	const struct step_difference *a = left, *b = right;

	return COMPARE(b->slow_ns - b->median_ns, a->slow_ns - a->median_ns)
		       ?: COMPARE(a->name, b->name);
}

/* The slowest are the last hundredth, and the usual ones the middle half, each by whole buckets. */
static void explain_slowest(struct steps *steps, const struct step_set *set)
{
	uint32_t low = percentile_bucket(set->buckets, 25),
		 high = percentile_bucket(set->buckets, 75);
	uint32_t slow = percentile_bucket(set->buckets, SLOW_PERCENT);
	scoped(table) struct table by_cause = {};
	double usual_count = 0, slow_ns = 0, usual_ns = 0;

	/* If that bucket holds ordinary steps, only those past it are slow. */
	slow = MAX(slow, high + 1);
	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		if (i >= slow) {
			steps->slow_count += set->buckets[i];
			slow_ns += (double)set->bucket_ns[i];
		} else if (i >= low && i <= high) {
			usual_count += (double)set->buckets[i];
			usual_ns += (double)set->bucket_ns[i];
		}
	}
	if (!steps->slow_count)
		return;
	steps->slow_mean_ns = slow_ns / (double)steps->slow_count;
	steps->median_mean_ns = usual_ns / usual_count;
	table_for_each(const uint64_t, spent_ns, &set->causes) {
		const struct cause_key *key = table_key(spent_ns);
		struct step_difference *sum =
			table_get(&by_cause, (&(struct cause_key){ key->cause, key->name }),
				  struct step_difference);

		sum->cause = key->cause;
		sum->name = key->name;
		if (key->bucket >= slow)
			sum->slow_ns += (double)*spent_ns / (double)steps->slow_count;
		else if (key->bucket >= low && key->bucket <= high)
			sum->median_ns += (double)*spent_ns / usual_count;
	}
	table_for_each(const struct step_difference, sum, &by_cause) {
		if (sum->slow_ns - sum->median_ns >
		    (steps->slow_mean_ns - steps->median_mean_ns) * MIN_DIFFERENCE_SHARE)
			vec_push(&steps->differences, *sum);
	}
	vec_sort(&steps->differences, compare_differences);
	steps->differences.count = MIN(steps->differences.count, MAX_DIFFERENCES);
}

void steps_finish(struct steps *steps)
{
	if (!steps->wanted && !steps->marker.process)
		find_marker(steps);
	if (!steps->all.count)
		return;
	steps->shown = steps->undisturbed.count >= steps->all.count / 2 + 1 ? &steps->undisturbed
									    : &steps->all;
	explain_slowest(steps, steps->shown);
}

void steps_cleanup(struct steps *steps)
{
	table_clear(&steps->all.causes);
	table_clear(&steps->undisturbed.causes);
	table_clear(&steps->moved);
	table_clear(&steps->is_wanted);
	vec_free(&steps->events);
	vec_free(&steps->differences);
}
