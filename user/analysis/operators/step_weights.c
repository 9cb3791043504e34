/*
 * In a model's second pass, all of its weights are used for the second time, one after another. The
 * first of such a run begins the pass. Each operator is taken alone, as the budget may move some.
 */
#include "analysis/operators/step_weights.h"

#define MAX_WEIGHTS (1 << 17)
#define MAX_RUNS 4 /* of one operator; a program may have several models */

struct weighted_operator {
	bool has_calls;
	bool is_in_run; /* its last call was a second use */
	unsigned int runs;
};

/* Most of those that were used once are results, which will not come again. */
static void make_room(struct step_weights *weights)
{
	for (uint64_t uses = 1; table_count(&weights->uses) > MAX_WEIGHTS / 2; uses *= 16) {
		table_for_each(struct weights_use, use, &weights->uses) {
			if (use->uses <= uses && (!use->begins_pass || uses > 1))
				table_remove(&weights->uses, use);
		}
	}
}

const struct weights_use *step_weights_add(struct step_weights *weights,
					   const struct record *record)
{
	uint64_t key[] = { record->process, record->span.name, record->span.weights };
	struct weighted_operator *op = table_get(
		&weights->operators, (&(uint64_t[]){ key[0], key[1] }), struct weighted_operator);
	struct weights_use *use;

	if (table_count(&weights->uses) >= MAX_WEIGHTS)
		make_room(weights);
	use = table_get(&weights->uses, &key, struct weights_use);
	if (++use->uses == 1) {
		use->first_ns = record->time_ns - MIN(record->span.duration_ns, record->time_ns);
		use->begins_pass = !op->has_calls;
	} else if (use->uses == 2 && !use->begins_pass && !op->is_in_run && op->runs < MAX_RUNS) {
		use->begins_pass = true;
		op->runs++;
	}
	use->last_ns = use->end_ns;
	use->end_ns = record->time_ns;
	op->has_calls = true;
	op->is_in_run = use->uses == 2;
	return use;
}

void step_weights_cleanup(struct step_weights *weights)
{
	table_clear(&weights->uses);
	table_clear(&weights->operators);
}
