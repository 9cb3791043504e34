#include "analysis/operators/uneven_calls.h"

#include "analysis/path/history.h"
#include "analysis/stacks/places.h"

#define MIN_RATIO 5
#define MIN_SLOW_CALLS 10

struct calls_key {
	uint32_t name;
	uint32_t shape;
	uint32_t place; /* a stack, and later its line */
};

struct timed_calls {
	uint64_t count;
	uint64_t least_ns;
};

/* Something else may slow a call, but nothing can speed one up, so a line is judged by its best. */
static void add_calls(struct table *table, struct calls_key key, struct timed_calls added)
{
	struct timed_calls *sum = table_get(table, &key, struct timed_calls);

	sum->least_ns = sum->count ? MIN(sum->least_ns, added.least_ns) : added.least_ns;
	sum->count += added.count;
}

void uneven_calls_add(struct uneven_calls *calls, const struct call_tree *tree,
		      const struct thread_summary *thread, const struct record *record)
{
	const struct history *history = thread->history;
	const struct sighting *sample =
		history && history->samples.count ? vec_last(&history->samples) : NULL;
	const struct call_node *node;

	if (!sample || sample->time_ns > record->time_ns ||
	    sample->time_ns + record->span.duration_ns < record->time_ns)
		return;
	node = call_tree_find(tree, record->span.node);
	/* Only with a formula is the same shape known to be the same work. */
	if (node && node->shape && node->work == WORK_FORMULA && !(node->flags & NODE_IS_ON_DEVICE))
		add_calls(&calls->by_stack,
			  (struct calls_key){ node->name, node->shape, sample->stack },
			  (struct timed_calls){ 1, record->span.duration_ns });
}

struct uneven_operator uneven_calls_find(const struct uneven_calls *calls,
					 const struct dictionary *dictionary)
{
	scoped(table) struct table by_line = {};
	scoped(table) struct table quickest = {}; /* of by_line's values, by name and shape */
	struct uneven_operator worst = {};
	uint64_t most_calls = MIN_SLOW_CALLS - 1;

	table_for_each(const struct timed_calls, sum, &calls->by_stack) {
		struct calls_key key = *(const struct calls_key *)table_key(sum);

		key.place = place_frame(dictionary, key.place);
		if (key.place)
			add_calls(&by_line, key, *sum);
	}
	table_for_each(const struct timed_calls, sum, &by_line) {
		const struct timed_calls **best =
			table_get_bytes(&quickest, table_key(sum),
					offsetof(struct calls_key, place), sizeof(void *));

		*best = *best && (*best)->least_ns <= sum->least_ns ? *best : sum;
	}
	table_for_each(const struct timed_calls, sum, &by_line) {
		const struct calls_key *key = table_key(sum);
		const struct timed_calls *const *best =
			table_find_bytes(&quickest, key, offsetof(struct calls_key, place));

		if (sum->count <= most_calls || sum->least_ns < MIN_RATIO * (*best)->least_ns)
			continue;
		most_calls = sum->count;
		worst = (struct uneven_operator){
			key->name,
			key->shape,
			key->place,
			((const struct calls_key *)table_key(*best))->place,
			(double)sum->least_ns,
			(double)(*best)->least_ns
		};
	}
	return worst;
}
