#include "sources/operators/ops_ledger.h"

#include <bpf/bpf.h>

#define BATCH 1024
#define MIN_PACER_CALLS 4

struct node {
	uint32_t id; /* in the capture */
	uint32_t process;
	uint32_t name;
	uint32_t unit; /* or 0 if it is windowed */
	uint64_t name_key;
	struct node_totals written;
	struct unit_use lately;
};

struct histogram {
	uint32_t process;
	uint32_t name;
	struct op_histogram written;
};

void ops_ledger_caveat(struct ops_ledger *ledger, uint32_t process, uint32_t name,
		       const char *reason)
{
	source_write(ledger->source, RECORD_OP_CAVEAT, now_ns(), process,
		     .op_caveat = { name, source_string(ledger->source, reason) });
}

void ops_ledger_mark_moved(struct ops_ledger *ledger, uint32_t process, const id_vec *units,
			   uint32_t scale)
{
	uint32_t reason = source_string(ledger->source, OPS_REDUCED_REASON);
	scoped(table) struct table moved = {};
	scoped(table) struct table names = {};

	vec_for_each(unit, units)
		table_get(&moved, unit, bool);
	table_for_each(const struct node, node, &ledger->nodes) {
		if (node->process != process || !table_find(&moved, &node->unit) ||
		    table_find(&names, &node->name))
			continue;
		table_get(&names, &node->name, bool);
		source_write(ledger->source, RECORD_OP_CAVEAT, now_ns(), process,
			     .op_caveat = { node->name, reason, scale });
	}
}

static uint32_t take_string(struct ops_ledger *ledger, char *text)
{
	uint32_t id = text ? source_string(ledger->source, text) : 0;

	free(text);
	return id;
}

void ops_ledger_add_node(struct ops_ledger *ledger, const struct process *process,
			 struct runtime_facts *facts, const struct node_event *event,
			 uint32_t scale)
{
	const struct probed_function *function = &ledger->planner->functions.items[event->function];
	const struct node *parent = table_find(&ledger->nodes, &event->parent);
	struct node *node = table_get(&ledger->nodes, &event->node, struct node);
	struct call_words call = { event->words, event->words + event->word_count,
				   .recipe = &ledger->planner->recipes[function->recipe],
				   .detail = function->detail, .space = &process->space };
	struct description description = {};
	struct histogram *histogram;

	if (node->id)
		return;
	runtime_describe(function->runtime, facts, &call, &description);
	*node = (struct node){ ++ledger->last_id, process->id,
			       take_string(ledger, description.name) ?: function->name,
			       event->is_windowed ? 0 : function->unit, event->name_key };
	histogram = table_get(&ledger->histograms, &event->name_key, struct histogram);
	histogram->process = process->id;
	histogram->name = node->name;
	source_write(
		ledger->source, RECORD_OP_NODE, event->head.time_ns, process->id,
		.node = { node->id, parent ? parent->id : 0, node->name, function->kind,
			  take_string(ledger, description.shape),
			  take_string(ledger, description.label), description.work,
			  description.flops, description.bytes, description.tokens,
			  description.is_on_device * NODE_IS_ON_DEVICE |
				  description.is_piece * NODE_IS_PIECE |
				  (event->mode == OPS_IN_WINDOW) * NODE_IS_IN_WINDOW |
				  (event->mode == OPS_BETWEEN_WINDOWS) * NODE_IS_BETWEEN_WINDOWS,
			  scale });
	if (event->lacks_detail)
		source_caveat(ledger->source, STATUS_PARTIAL,
			      "calls past %d kinds, by shape and caller, have neither",
			      OPS_MAX_DETAILED_NODES);
}

void ops_ledger_add_span(struct ops_ledger *ledger, const struct span_event *event)
{
	const struct node *node = table_find(&ledger->nodes, &event->node);

	if (node)
		source_write(ledger->source, RECORD_SPAN, event->head.time_ns, node->process,
			     .span = { event->head.tid, node->name, event->duration_ns, node->id,
				       event->self_ns, event->delay_ns });
}

#define RISE(field) take_delta(totals->field, (uint64_t *)&node->written.field)

static void write_node(struct ops_ledger *ledger, struct node *node,
		       const struct node_totals *totals, uint64_t time_ns)
{
	struct record record = { RECORD_NODE_TOTALS, time_ns, node->process };

	if (memcmp(totals, &node->written, sizeof(*totals)) == 0)
		return;
	record.node_totals = (typeof(record.node_totals)){
		node->id,      RISE(calls),	     RISE(timed_calls),	  RISE(total_ns),
		RISE(self_ns), RISE(declared_flops), RISE(declared_bytes)
	};
	node->lately.calls += (double)record.node_totals.calls;
	node->lately.total_ns += (double)record.node_totals.total_ns;
	capture_write(&ledger->source->context->capture, &record);
}

/* One that has not been described yet waits for the next flush. */
static void flush_nodes(struct ops_ledger *ledger, uint64_t time_ns)
{
	scoped(memory) struct node_totals *totals = xcalloc(BATCH, sizeof(*totals));
	uint64_t keys[BATCH], position = 0;

	for (int result = 0; result == 0 && ledger->nodes.head;) {
		uint32_t count = BATCH;

		result = bpf_map_lookup_batch(ledger->node_map, &position, &position, keys, totals,
					      &count, NULL);
		for (uint32_t i = 0; i < count; i++) {
			struct node *node = table_find(&ledger->nodes, &keys[i]);

			if (node)
				write_node(ledger, node, &totals[i], time_ns);
		}
	}
}

static void write_histogram(struct ops_ledger *ledger, struct histogram *histogram,
			    uint64_t time_ns)
{
	struct op_histogram counts;

	if (bpf_map_lookup_elem(ledger->histogram_map, table_key(histogram), &counts) != 0 ||
	    memcmp(&counts, &histogram->written, sizeof(counts)) == 0)
		return;
	if (counts.tail_calls && !histogram->written.tail_calls)
		ops_ledger_caveat(ledger, histogram->process, histogram->name,
				  "it ends by jumping to another function, whose time is left out");
	source_write(ledger->source, RECORD_OP_TOTALS, time_ns, histogram->process,
		     .op_totals = { histogram->name, .min_ns = ~counts.min_ns_inverted,
				    .max_ns = counts.max_ns });
	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		uint32_t calls = counts.buckets[i] - histogram->written.buckets[i];

		if (calls)
			source_write(ledger->source, RECORD_OP_BUCKET, time_ns, histogram->process,
				     .op_bucket = { histogram->name, i, calls });
	}
	histogram->written = counts;
}

void ops_ledger_flush(struct ops_ledger *ledger, uint64_t time_ns)
{
	flush_nodes(ledger, time_ns);
	table_for_each(struct histogram, histogram, &ledger->histograms) {
		write_histogram(ledger, histogram, time_ns);
		if (table_find(&ledger->ended, &histogram->process)) {
			bpf_map_delete_elem(ledger->histogram_map, table_key(histogram));
			table_remove(&ledger->histograms, histogram);
		}
	}
	if (!ledger->ended.head)
		return;
	table_for_each(struct node, node, &ledger->nodes) {
		if (!table_find(&ledger->ended, &node->process))
			continue;
		if (bpf_map_delete_elem(ledger->node_map, table_key(node)) == 0)
			__atomic_sub_fetch(ledger->node_count, 1, __ATOMIC_RELAXED);
		table_remove(&ledger->nodes, node);
	}
	table_clear(&ledger->ended);
}

unit_use_vec ops_ledger_take_use(struct ops_ledger *ledger, uint32_t process)
{
	scoped(table) struct table by_name = {};
	scoped(table) struct table by_unit = {};
	unit_use_vec uses = {};

	flush_nodes(ledger, now_ns());
	table_for_each(struct node, node, &ledger->nodes) {
		struct unit_use *use =
			node->process == process && node->unit
				? table_get(&by_name, &node->name_key, struct unit_use)
				: NULL;

		if (use) {
			*use = (struct unit_use){ node->unit, use->calls + node->lately.calls,
						  use->total_ns + node->lately.total_ns,
						  node->name_key };
			node->lately = (struct unit_use){};
		}
	}
	table_for_each(const struct unit_use, named, &by_name) {
		struct unit_use *use = table_get(&by_unit, &named->unit, struct unit_use);

		use->unit = named->unit;
		use->calls += named->calls;
		use->total_ns += named->total_ns;
		if (named->calls >= MIN_PACER_CALLS &&
		    (!use->pacer || named->calls < use->pacer_calls)) {
			use->pacer = named->pacer;
			use->pacer_calls = named->calls;
		}
	}
	table_for_each(const struct unit_use, use, &by_unit) {
		if (use->calls)
			vec_push(&uses, *use);
	}
	return uses;
}

void ops_ledger_cleanup(struct ops_ledger *ledger)
{
	table_clear(&ledger->nodes);
	table_clear(&ledger->histograms);
	table_clear(&ledger->ended);
}
