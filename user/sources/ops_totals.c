#include "sources/ops_totals.h"

#include <bpf/bpf.h>

/* Cheaper operators than this share of the cost stay on, however short: taking them off gains
 * little. */
#define NEGLIGIBLE_SHARE 0.002

struct entry {
	struct op_totals written;
	uint64_t recent_cost_ns;
};

struct candidate {
	uint32_t op;
	uint64_t mean_ns;
	uint64_t cost_ns;
};

void ops_ledger_caveat(struct ops_ledger *ledger, uint32_t process, uint32_t op, const char *reason)
{
	source_write(ledger->source, RECORD_OP_CAVEAT, now_ns(), process,
		     .op_caveat = { op ? ledger->planner->op_names.items[op] : 0,
				    source_string(ledger->source, reason) });
}

#define RISE(field) take_rise(totals->field, (uint64_t *)&entry->written.field)

static void write_rise(struct ops_ledger *ledger, const struct op_key *key,
		       const struct op_totals *totals, uint64_t time_ns)
{
	struct entry *entry = table_get(&ledger->entries, key, struct entry);
	uint32_t name = ledger->planner->op_names.items[key->op];

	entry->recent_cost_ns = entry->recent_cost_ns / 2 + RISE(cost_ns);
	if (memcmp(totals, &entry->written, sizeof(*totals)) == 0)
		return;
	if (totals->tail_calls && !entry->written.tail_calls)
		ops_ledger_caveat(ledger, key->process, key->op,
				  "it ends by jumping to another function, whose time is left out");
	source_write(ledger->source, RECORD_OP_TOTALS, time_ns, key->process,
		     .op_totals = { name, RISE(calls), RISE(timed_calls), RISE(total_ns),
				    RISE(self_ns), ~totals->min_ns_inverted, totals->max_ns });
	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		uint32_t calls = totals->buckets[i] - entry->written.buckets[i];

		if (calls)
			source_write(ledger->source, RECORD_OP_BUCKET, time_ns, key->process,
				     .op_bucket = { name, i, calls });
	}
	entry->written = *totals;
}

void ops_ledger_flush(struct ops_ledger *ledger, uint64_t time_ns)
{
	scoped(vec) vec(struct op_key) keys = {};
	scoped(table) struct table ended = {};
	struct op_totals totals;
	struct op_key next;

	vec_for_each(process, &ledger->ended)
		table_get(&ended, process, bool);
	ledger->ended.count = 0;
	while (bpf_map_get_next_key(ledger->map, keys.count ? vec_last(&keys) : NULL, &next) == 0)
		vec_push(&keys, next);
	vec_for_each(key, &keys) {
		if (bpf_map_lookup_elem(ledger->map, key, &totals) != 0)
			continue;
		write_rise(ledger, key, &totals, time_ns);
		if (table_find(&ended, &key->process)) {
			bpf_map_delete_elem(ledger->map, key);
			table_remove(&ledger->entries, table_find(&ledger->entries, key));
		}
	}
}

static int compare_means(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)a)->mean_ns,
		       ((const struct candidate *)b)->mean_ns);
}

id_vec ops_ledger_pick_shortest(struct ops_ledger *ledger, uint32_t process, double kept_share)
{
	scoped(vec) vec(struct candidate) candidates = {};
	double cost_ns = 0, left_ns;
	id_vec picked = {};

	ops_ledger_flush(ledger, now_ns());
	table_for_each(struct entry, entry, &ledger->entries) {
		const struct op_key *key = table_key(entry);

		if (key->process != process)
			continue;
		vec_push(&candidates,
			 { key->op, entry->written.total_ns / MAX(entry->written.calls, 1),
			   entry->recent_cost_ns });
		cost_ns += (double)entry->recent_cost_ns;
		entry->recent_cost_ns = 0;
	}
	vec_sort(&candidates, compare_means);
	left_ns = cost_ns;
	vec_for_each(candidate, &candidates) {
		if (left_ns <= cost_ns * kept_share ||
		    (double)candidate->cost_ns <= cost_ns * NEGLIGIBLE_SHARE)
			continue;
		vec_push(&picked, candidate->op);
		left_ns -= (double)candidate->cost_ns;
	}
	return picked;
}

void ops_ledger_cleanup(struct ops_ledger *ledger)
{
	table_clear(&ledger->entries);
	vec_free(&ledger->ended);
}
