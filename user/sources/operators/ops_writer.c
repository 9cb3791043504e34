#include "sources/operators/ops_writer.h"

#include <bpf/bpf.h>

#define BATCH 1024
#define MIN_BOUNDARY_CALLS 4

struct ops_node {
	uint32_t id; /* in the capture */
	uint32_t process;
	uint32_t name;
	uint32_t group; /* or 0 if it is windowed */
	uint64_t name_key;
	struct node_totals written;
	struct group_use recent;
};

struct ops_histogram_copy {
	uint32_t process;
	uint32_t name;
	struct op_histogram written;
};

void ops_writer_caveat(struct ops_writer *writer, uint32_t process, uint32_t name,
		       const char *reason)
{
	source_write(writer->source, RECORD_OP_CAVEAT, now_ns(), process,
		     .op_caveat = { name, source_string(writer->source, reason) });
}

void ops_writer_mark_moved(struct ops_writer *writer, uint32_t process, const id_vec *groups,
			   uint32_t scale)
{
	uint32_t reason = source_string(writer->source, OPS_REDUCED_REASON);
	scoped(table) struct table moved = {};
	scoped(table) struct table names = {};

	vec_for_each(group, groups)
		table_get(&moved, group, bool);
	table_for_each(const struct ops_node, node, &writer->nodes) {
		if (node->process != process || !table_find(&moved, &node->group) ||
		    table_find(&names, &node->name))
			continue;
		table_get(&names, &node->name, bool);
		source_write(writer->source, RECORD_OP_CAVEAT, now_ns(), process,
			     .op_caveat = { node->name, reason, scale });
	}
}

static uint32_t take_string(struct ops_writer *writer, char *text)
{
	uint32_t id = text ? source_string(writer->source, text) : 0;

	free(text);
	return id;
}

void ops_writer_add_node(struct ops_writer *writer, const struct process *process,
			 struct runtime_facts *facts, const struct node_event *event,
			 uint32_t scale)
{
	const struct probed_function *function = &writer->planner->functions.items[event->function];
	const struct ops_node *parent = table_find(&writer->nodes, &event->parent);
	struct ops_node *node = table_get(&writer->nodes, &event->node, struct ops_node);
	struct call_words call = { event->words, event->words + event->word_count,
				   .recipe = &writer->planner->recipes[function->recipe],
				   .detail = function->detail, .space = &process->space };
	struct description description = {};
	struct ops_histogram_copy *histogram;

	if (node->id)
		return;
	runtime_describe(function->runtime, facts, &call, &description);
	*node = (struct ops_node){ ++writer->last_id, process->id,
				   take_string(writer, description.name) ?: function->name,
				   event->is_windowed ? 0 : function->group, event->name_key };
	histogram = table_get(&writer->histograms, &event->name_key, struct ops_histogram_copy);
	histogram->process = process->id;
	histogram->name = node->name;
	source_write(
		writer->source, RECORD_OP_NODE, event->head.time_ns, process->id,
		.node = { node->id, parent ? parent->id : 0, node->name, function->kind,
			  take_string(writer, description.shape),
			  take_string(writer, description.label), description.work,
			  description.flops, description.bytes, description.tokens,
			  description.is_on_device * NODE_IS_ON_DEVICE |
				  description.is_piece * NODE_IS_PIECE |
				  (event->mode == OPS_IN_WINDOW) * NODE_IS_IN_WINDOW |
				  (event->mode == OPS_BETWEEN_WINDOWS) * NODE_IS_BETWEEN_WINDOWS,
			  scale });
	if (event->lacks_detail)
		source_caveat(writer->source, STATUS_PARTIAL,
			      "calls past %d kinds, by shape and caller, have neither",
			      OPS_MAX_DETAILED_NODES);
}

void ops_writer_add_span(struct ops_writer *writer, const struct span_event *event)
{
	const struct ops_node *node = table_find(&writer->nodes, &event->node);

	if (node)
		source_write(writer->source, RECORD_SPAN, event->head.time_ns, node->process,
			     .span = { event->head.tid, node->name, event->duration_ns, node->id,
				       event->self_ns, event->delay_ns });
}

#define DELTA(field) take_delta(totals->field, (uint64_t *)&node->written.field)

static void write_node(struct ops_writer *writer, struct ops_node *node,
		       const struct node_totals *totals, uint64_t time_ns)
{
	struct record record = { RECORD_NODE_TOTALS, time_ns, node->process };

	if (memcmp(totals, &node->written, sizeof(*totals)) == 0)
		return;
	record.node_totals = (typeof(record.node_totals)){
		node->id,	DELTA(calls),	       DELTA(timed_calls),   DELTA(total_ns),
		DELTA(self_ns), DELTA(declared_flops), DELTA(declared_bytes)
	};
	node->recent.calls += (double)record.node_totals.calls;
	node->recent.total_ns += (double)record.node_totals.total_ns;
	capture_write(&writer->source->context->capture, &record);
}

/* One that has not been described yet waits for the next flush. */
static void flush_nodes(struct ops_writer *writer, uint64_t time_ns)
{
	scoped(memory) struct node_totals *totals = xcalloc(BATCH, sizeof(*totals));
	uint64_t keys[BATCH], position = 0;

	for (int result = 0; result == 0 && writer->nodes.head;) {
		uint32_t count = BATCH;

		result = bpf_map_lookup_batch(writer->node_map, &position, &position, keys, totals,
					      &count, NULL);
		for (uint32_t i = 0; i < count; i++) {
			struct ops_node *node = table_find(&writer->nodes, &keys[i]);

			if (node)
				write_node(writer, node, &totals[i], time_ns);
		}
	}
}

static void write_histogram(struct ops_writer *writer, struct ops_histogram_copy *histogram,
			    uint64_t time_ns)
{
	struct op_histogram counts;

	if (bpf_map_lookup_elem(writer->histogram_map, table_key(histogram), &counts) != 0 ||
	    memcmp(&counts, &histogram->written, sizeof(counts)) == 0)
		return;
	if (counts.tail_calls && !histogram->written.tail_calls)
		ops_writer_caveat(writer, histogram->process, histogram->name,
				  "it ends by jumping to another function, whose time is left out");
	source_write(writer->source, RECORD_OP_TOTALS, time_ns, histogram->process,
		     .op_totals = { histogram->name, .min_ns = ~counts.min_ns_inverted,
				    .max_ns = counts.max_ns });
	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		uint32_t calls = counts.buckets[i] - histogram->written.buckets[i];

		if (calls)
			source_write(writer->source, RECORD_OP_BUCKET, time_ns, histogram->process,
				     .op_bucket = { histogram->name, i, calls });
	}
	histogram->written = counts;
}

void ops_writer_flush(struct ops_writer *writer, uint64_t time_ns)
{
	flush_nodes(writer, time_ns);
	table_for_each(struct ops_histogram_copy, histogram, &writer->histograms) {
		write_histogram(writer, histogram, time_ns);
		if (table_find(&writer->ended, &histogram->process)) {
			bpf_map_delete_elem(writer->histogram_map, table_key(histogram));
			table_remove(&writer->histograms, histogram);
		}
	}
	if (!writer->ended.head)
		return;
	table_for_each(struct ops_node, node, &writer->nodes) {
		if (!table_find(&writer->ended, &node->process))
			continue;
		if (bpf_map_delete_elem(writer->node_map, table_key(node)) == 0)
			__atomic_sub_fetch(writer->node_count, 1, __ATOMIC_RELAXED);
		table_remove(&writer->nodes, node);
	}
	table_clear(&writer->ended);
}

group_use_vec ops_writer_take_use(struct ops_writer *writer, uint32_t process)
{
	scoped(table) struct table by_name = {};
	scoped(table) struct table by_group = {};
	group_use_vec uses = {};

	flush_nodes(writer, now_ns());
	table_for_each(struct ops_node, node, &writer->nodes) {
		struct group_use *use =
			node->process == process && node->group
				? table_get(&by_name, &node->name_key, struct group_use)
				: NULL;

		if (use) {
			*use = (struct group_use){ node->group, use->calls + node->recent.calls,
						   use->total_ns + node->recent.total_ns,
						   node->name_key };
			node->recent = (struct group_use){};
		}
	}
	table_for_each(const struct group_use, named, &by_name) {
		struct group_use *use = table_get(&by_group, &named->group, struct group_use);

		use->group = named->group;
		use->calls += named->calls;
		use->total_ns += named->total_ns;
		if (named->calls >= MIN_BOUNDARY_CALLS &&
		    (!use->boundary_key || named->calls < use->boundary_calls)) {
			use->boundary_key = named->boundary_key;
			use->boundary_calls = named->calls;
		}
	}
	table_for_each(const struct group_use, use, &by_group) {
		if (use->calls)
			vec_push(&uses, *use);
	}
	return uses;
}

void ops_writer_cleanup(struct ops_writer *writer)
{
	table_clear(&writer->nodes);
	table_clear(&writer->histograms);
	table_clear(&writer->ended);
}
