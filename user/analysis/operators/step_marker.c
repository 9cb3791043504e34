/*
 * Between a marker's first call and its last, every other operator is called a whole number of
 * times as often. Of the markers for which that holds, the most frequent is taken: a token rather
 * than a request. A layer fails, as the operators outside of the layers do not keep step with it.
 */
#include "analysis/operators/step_marker.h"

#include <math.h>

#define MIN_STEPS 3
#define MAX_TRIES 64
/* Of the operators' time, what may be out of step. */
#define MAX_MISFIT_SHARE 0.005

/* The calls of one name, shape and label: a candidate for the marker. */
struct kind {
	struct step_marker marker;
	struct kind *by_name; /* the kind that has all calls of its name, of any shape */
	size_t first;
	size_t last;
	uint64_t calls;
	/* Within the marker that is being tried. */
	double inner_calls;
	double inner_ns;
	double odd_calls; /* of its shapes that are out of step, if it is of any shape */
	double odd_ns;
};

struct search {
	struct table kinds;
	vec(struct kind *) calls; /* each one's kind, in order */
	vec(uint64_t) spent_ns;
};

bool step_marker_matches(const struct step_marker *marker, const struct step_event *event)
{
	return event->node && event->name == marker->name && event->process == marker->process &&
	       event->tid == marker->tid &&
	       (!marker->shape || event->node->shape == marker->shape) &&
	       (!marker->label || event->node->label == marker->label);
}

static struct kind *count_call(struct search *search, const struct step_event *event,
			       uint32_t shape, uint32_t label)
{
	struct kind *kind = table_get(&search->kinds, (&(uint32_t[]){ event->name, shape, label }),
				      struct kind);

	kind->marker =
		(struct step_marker){ event->process, event->tid, event->name, shape, label };
	if (kind->calls++ == 0)
		kind->first = search->calls.count;
	kind->last = search->calls.count;
	return kind;
}

static void add_call(struct search *search, const struct step_event *event)
{
	struct kind *named = count_call(search, event, 0, 0), *kind = named;

	if (event->node->shape || event->node->label)
		kind = count_call(search, event, event->node->shape, event->node->label);
	kind->by_name = named;
	vec_push(&search->calls, kind);
	vec_push(&search->spent_ns, event->spent_ns + 1);
}

/* By how many calls it misses having a whole number of calls in each step. */
static double surplus_of(const struct kind *kind, double steps)
{
	return fabs(kind->inner_calls - round(kind->inner_calls / steps) * steps);
}

/* Shapes may change between steps, so a shape is out of step only as far as its operator is. */
static bool keeps_step(struct search *search, const struct kind *marker)
{
	double steps = (double)marker->calls - 1, all_ns = 0, misfit_ns = 0;

	table_for_each(struct kind, kind, &search->kinds)
		kind->inner_calls = kind->inner_ns = kind->odd_calls = kind->odd_ns = 0;
	for (size_t i = marker->first + 1; i <= marker->last && i < search->calls.count; i++) {
		struct kind *kind = search->calls.items[i];

		kind->inner_calls++;
		if (kind != kind->by_name)
			kind->by_name->inner_calls++;
		kind->inner_ns += (double)search->spent_ns.items[i];
	}
	table_for_each(const struct kind, kind, &search->kinds) {
		all_ns += kind->inner_ns;
		if (kind->inner_ns && surplus_of(kind, steps)) {
			kind->by_name->odd_calls += kind->inner_calls;
			kind->by_name->odd_ns += kind->inner_ns;
		}
	}
	table_for_each(const struct kind, kind, &search->kinds) {
		if (kind->odd_calls)
			misfit_ns +=
				kind->odd_ns * MIN(surplus_of(kind, steps) / kind->odd_calls, 1);
	}
	return misfit_ns <= all_ns * MAX_MISFIT_SHARE &&
	       marker->last - marker->first >= search->calls.count / 2;
}

static int compare_kinds(const void *left, const void *right)
{
	const struct kind *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(COMPARE(b->calls, a->calls), COMPARE(a->marker.shape, b->marker.shape),
			COMPARE(a->first, b->first));
}

static struct step_marker choose(struct search *search)
{
	scoped(vec) vec(const struct kind *) candidates = {};
	int tries = 0;

	table_for_each(const struct kind, kind, &search->kinds) {
		if (kind->calls > MIN_STEPS)
			vec_push(&candidates, kind);
	}
	vec_sort(&candidates, compare_kinds);
	vec_for_each(kind, &candidates) {
		if (kind > candidates.items + 1 && kind[-2]->calls == (*kind)->calls)
			continue;
		if (keeps_step(search, *kind))
			return (*kind)->marker;
		if (++tries == MAX_TRIES)
			break;
	}
	return (struct step_marker){};
}

static bool is_steady_call(const struct step_event *event, const struct table *moved)
{
	return event->node && !table_find(moved, &event->name);
}

/* The thread with the most time in operators, in the later half, which leaves start-up out. */
static const struct step_event *find_busiest(const step_event_vec *events, size_t from,
					     const struct table *moved)
{
	const struct step_event *busiest = NULL;
	scoped(table) struct table threads = {};
	uint64_t most_ns = 0;

	for (const struct step_event *event = events->items + from;
	     event < events->items + events->count; event++) {
		uint64_t *spent_ns =
			is_steady_call(event, moved)
				? table_get(&threads, (&(uint64_t[]){ event->process, event->tid }),
					    uint64_t)
				: NULL;

		if (spent_ns && (*spent_ns += event->spent_ns + 1) > most_ns) {
			most_ns = *spent_ns;
			busiest = event;
		}
	}
	return busiest;
}

static size_t start_of_later_half(const step_event_vec *events, const struct table *moved)
{
	scoped(vec) vec(size_t) steady = {};

	for (size_t i = 0; i < events->count; i++) {
		if (is_steady_call(&events->items[i], moved))
			vec_push(&steady, i);
	}
	return steady.count < 2 ? 0 : steady.items[steady.count / 2 - 1] + 1;
}

struct step_marker step_marker_find(const step_event_vec *events, const struct table *moved)
{
	size_t from = start_of_later_half(events, moved);
	const struct step_event *busiest = events->count ? find_busiest(events, from, moved) : NULL;
	struct step_marker marker = {};
	struct search search = {};

	vec_for_each(event, events) {
		if (event->node && event->node->tokens == 1)
			return (struct step_marker){ event->process, event->tid, event->name,
						     event->node->shape, .is_whole_step = true };
	}
	for (size_t i = from; busiest && i < events->count; i++) {
		const struct step_event *event = &events->items[i];

		if (is_steady_call(event, moved) && event->process == busiest->process &&
		    event->tid == busiest->tid)
			add_call(&search, event);
	}
	marker = choose(&search);
	table_clear(&search.kinds);
	vec_free(&search.calls);
	vec_free(&search.spent_ns);
	return marker;
}
