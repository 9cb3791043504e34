#include "analysis/operators.h"

#include "histogram.h"

struct tally {
	struct operator_time row;
	uint64_t *buckets;
};

static struct tally *find_tally(struct operators *operators, uint32_t name)
{
	struct tally *tally = table_get(&operators->tallies, &name, struct tally);

	tally->row.name = name;
	return tally;
}

static void add_totals(struct operator_time *row, const struct record *record)
{
	if (record->op_totals.timed_calls) {
		row->min_ns = row->timed_calls ? MIN(row->min_ns, record->op_totals.min_ns)
					       : record->op_totals.min_ns;
		row->max_ns = MAX(row->max_ns, record->op_totals.max_ns);
	}
	row->calls += record->op_totals.calls;
	row->timed_calls += record->op_totals.timed_calls;
	row->total_ns += record->op_totals.total_ns;
	row->self_ns += record->op_totals.self_ns;
}

void operators_add(struct operators *operators, const struct record *record)
{
	if (record->type == RECORD_OP_FUNCTION) {
		*table_get(&operators->by_function, &(uint32_t){ record->op_function.function },
			   uint32_t) = record->op_function.name;
	} else if (record->type == RECORD_OP_TOTALS) {
		add_totals(&find_tally(operators, record->op_totals.name)->row, record);
	} else if (record->type == RECORD_OP_BUCKET &&
		   record->op_bucket.bucket < HISTOGRAM_BUCKETS) {
		struct tally *tally = find_tally(operators, record->op_bucket.name);

		if (!tally->buckets)
			tally->buckets = xcalloc(HISTOGRAM_BUCKETS, sizeof(*tally->buckets));
		tally->buckets[record->op_bucket.bucket] += record->op_bucket.calls;
	} else if (record->type == RECORD_OP_CAVEAT && record->op_caveat.name) {
		find_tally(operators, record->op_caveat.name)->row.reason =
			record->op_caveat.reason;
	} else if (record->type == RECORD_OP_CAVEAT) {
		operators->blanket_reason = record->op_caveat.reason;
	}
}

/* By nearest rank. */
static uint64_t percentile_ns(const struct tally *tally, unsigned int percent)
{
	uint64_t rank = howmany(tally->row.timed_calls * percent, 100), seen = 0;

	for (uint32_t i = 0; tally->buckets && i < HISTOGRAM_BUCKETS; i++) {
		seen += tally->buckets[i];
		if (seen >= rank)
			return MIN(MAX(histogram_middle(i), tally->row.min_ns), tally->row.max_ns);
	}
	return tally->row.max_ns;
}

static int compare_rows(const void *left, const void *right)
{
	const struct operator_time *a = left, *b = right;

	return COMPARE(b->self_ns, a->self_ns) ?: COMPARE(b->calls, a->calls) ?: COMPARE(a->name, b->name);
}

void operators_finish(struct operators *operators, struct dictionary *dictionary)
{
	table_for_each(struct tally, tally, &operators->tallies) {
		struct operator_time *row = &tally->row;

		if (!row->calls)
			continue;
		row->reason = row->reason ?: operators->blanket_reason;
		if (!row->reason && row->timed_calls != row->calls)
			row->reason = dictionary_add_string(
				dictionary, "the count is whole, and the times lack calls that "
					    "were not seen to return");
		row->status = row->reason ? STATUS_PARTIAL : STATUS_EXACT;
		row->mean_ns = row->total_ns / MAX(row->timed_calls, 1);
		row->p50_ns = percentile_ns(tally, 50);
		row->p99_ns = percentile_ns(tally, 99);
		operators->self_ns += row->self_ns;
		operators->calls += row->calls;
		*table_get(&operators->by_function, &row->name, uint32_t) = row->name;
		vec_push(&operators->rows, *row);
	}
	vec_sort(&operators->rows, compare_rows);
}

uint32_t operators_outermost(const struct operators *operators, const struct dictionary *dictionary,
			     uint32_t stack)
{
	uint32_t name = 0;

	for (; stack && operators->by_function.head; stack = dictionary_caller(dictionary, stack)) {
		const uint32_t *found = table_find(&operators->by_function,
						   &dictionary_top(dictionary, stack)->function);

		name = found ? *found : name;
	}
	return name;
}

void operators_cleanup(struct operators *operators)
{
	table_for_each(struct tally, tally, &operators->tallies)
		free(tally->buckets);
	table_clear(&operators->tallies);
	table_clear(&operators->by_function);
	vec_free(&operators->rows);
}
