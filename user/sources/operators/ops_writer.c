#include "sources/operators/ops_writer.h"

#include <bpf/bpf.h>
#include <fnmatch.h>
#include <xxhash.h>

#include "runtimes/rules.h"
#include "sources/python/layers.h"

#define BATCH 1024

struct ops_node {
	uint32_t id; /* in the capture */
	uint32_t process;
	uint32_t name;
	uint32_t group;		  /* or 0 if it is windowed */
	struct operator_use *use; /* or NULL likewise */
	struct node_totals written;
};

struct ops_histogram_copy {
	uint32_t process;
	uint32_t name;
	struct op_histogram written;
};

void ops_writer_caveat(struct ops_writer *writer, uint32_t process, uint32_t name,
		       struct caveat caveat)
{
	source_write(writer->source, RECORD_OP_CAVEAT, now_ns(), process,
		     .op_caveat = { .name = name,
				    .code = caveat.code,
				    .cause = caveat.cause,
				    .file = source_string(writer->source, caveat.file ?: "") });
}

void ops_writer_mark_moved(struct ops_writer *writer, uint32_t process, const id_vec *groups,
			   uint32_t scale)
{
	scoped(table) struct table moved = {};
	scoped(table) struct table names = {};

	vec_for_each(group, groups)
		table_get(&moved, group, bool);
	ops_use_note_moved(&writer->use, process, &moved);
	table_for_each(const struct ops_node, node, &writer->nodes) {
		if (node->process != process || !table_find(&moved, &node->group) ||
		    table_find(&names, &node->name))
			continue;
		table_get(&names, &node->name, bool);
		source_write(writer->source, RECORD_OP_CAVEAT, now_ns(), process,
			     .op_caveat = { .name = node->name,
					    .scale = scale,
					    .code = CAVEAT_OPERATOR_OVER_BUDGET });
	}
}

static uint32_t take_string(struct ops_writer *writer, char *text)
{
	uint32_t id = text ? source_string(writer->source, text) : 0;

	free(text);
	return id;
}

static unsigned int flags_of(const struct description *description, const struct node_event *event)
{
	return description->flags | (description->is_on_device ? NODE_IS_ON_DEVICE : 0) |
	       (description->is_piece ? NODE_IS_PIECE : 0) |
	       (event->mode == OPS_IN_WINDOW ? NODE_IS_IN_WINDOW : 0) |
	       (event->mode == OPS_BETWEEN_WINDOWS ? NODE_IS_BETWEEN_WINDOWS : 0);
}

static enum step_evidence evidence_of(struct ops_writer *writer, uint32_t name,
				      const struct recipe *recipe, unsigned int flags)
{
	const char *wanted = writer->source->context->config->step;
	const char *text = dictionary_string(source_dictionary(writer->source), name);

	if (wanted ? fnmatch(wanted, text, 0) == 0
		   : rules_is_step_operator(text) || rules_is_loader_operator(text))
		return SHOWS_STEPS;
	if (flags & NODE_IS_LOOKUP)
		return SHOWS_TOKENS;
	return recipe->weights_step || flags & NODE_IS_OF_GRAPH ? SHOWS_WEIGHTS : SHOWS_NOTHING;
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
	*node = (struct ops_node){ .id = ++writer->last_id,
				   .process = process->id,
				   .name = take_string(writer, description.name) ?: function->name,
				   .group = event->is_windowed ? 0 : function->group };
	if (node->group)
		node->use = ops_use_add_operator(
			&writer->use, event->name_key, process->id, node->group,
			evidence_of(writer, node->name, call.recipe, description.flags));
	if (description.is_hidden)
		return;
	histogram = table_get(&writer->histograms, &event->name_key, struct ops_histogram_copy);
	if (!histogram->name && description.is_metadata &&
	    writer->source->context->config->ops != MODE_ALL)
		ops_writer_caveat(writer, process->id, node->name,
				  (struct caveat){ CAVEAT_OPERATOR_ONLY_BOXED });
	histogram->process = process->id;
	histogram->name = node->name;
	source_write(
		writer->source, RECORD_OP_NODE, event->head.time_ns, process->id,
		.node = { .id = node->id,
			  .parent = parent ? parent->id : 0,
			  .name = node->name,
			  .kind = function->kind,
			  .shape = take_string(writer, description.shape),
			  .label = take_string(writer, description.label),
			  .work = description.work,
			  .flops = description.flops,
			  .bytes = description.bytes,
			  .tokens = description.tokens,
			  .flags = flags_of(&description, event),
			  .scale = scale,
			  .layer = layers_identify(writer->source, process, &event->modules) });
	if (event->lacks_detail)
		source_caveat(writer->source, CAVEAT_TOO_MANY_NODES,
			      .number = OPS_MAX_DETAILED_NODES);
}

/* The salt is not in the capture, so the hash gives away no address and no value. */
static uint32_t hide_weights(const struct ops_writer *writer, uint64_t weights)
{
	return weights ? (uint32_t)XXH3_64bits_withSeed(&weights, sizeof(weights), writer->salt)
		       : 0;
}

void ops_writer_add_span(struct ops_writer *writer, const struct span_event *event)
{
	const struct ops_node *node = table_find(&writer->nodes, &event->node);

	if (!node)
		return;
	if (node->use)
		ops_use_add_call(node->use, event->self_ns);
	source_write(writer->source, RECORD_SPAN, event->head.time_ns, node->process,
		     .span = { .tid = event->head.tid,
			       .name = node->name,
			       .duration_ns = event->duration_ns,
			       .node = node->id,
			       .self_ns = event->self_ns,
			       .delay_ns = event->delay_ns,
			       .weights = hide_weights(writer, event->weights) });
}

#define DELTA(field) take_delta(totals->field, (uint64_t *)&node->written.field)

static void write_node(struct ops_writer *writer, struct ops_node *node,
		       const struct node_totals *totals, uint64_t time_ns)
{
	struct record record = { .type = RECORD_NODE_TOTALS,
				 .time_ns = time_ns,
				 .process = node->process };

	node->written.name_key = totals->name_key;
	if (memcmp(totals, &node->written, sizeof(*totals)) == 0)
		return;
	record.node_totals =
		(typeof(record.node_totals)){ .id = node->id,
					      .calls = DELTA(calls),
					      .timed_calls = DELTA(timed_calls),
					      .total_ns = DELTA(total_ns),
					      .self_ns = DELTA(self_ns),
					      .declared_flops = DELTA(declared_flops),
					      .declared_bytes = DELTA(declared_bytes) };
	source_write_record(writer->source, &record);
}

/*
 * One that has not been described yet waits for the next flush. But it adds to the use of
 * `used_process`, or operators whose shapes keep changing would seem rarer than they are.
 */
static void flush_nodes(struct ops_writer *writer, uint64_t time_ns, uint32_t used_process)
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
			if (used_process)
				ops_use_add_totals(&writer->use, used_process, &totals[i]);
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
				  (struct caveat){ CAVEAT_OPERATOR_TAIL_CALL });
	source_write(writer->source, RECORD_OP_TOTALS, time_ns, histogram->process,
		     .op_totals = { .name = histogram->name,
				    .min_ns = ~counts.min_ns_inverted,
				    .max_ns = counts.max_ns });
	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		uint32_t calls = counts.buckets[i] - histogram->written.buckets[i];

		if (calls)
			source_write(writer->source, RECORD_OP_BUCKET, time_ns, histogram->process,
				     .op_bucket = { .name = histogram->name,
						    .bucket = i,
						    .calls = calls });
	}
	histogram->written = counts;
}

void ops_writer_flush(struct ops_writer *writer, uint64_t time_ns)
{
	flush_nodes(writer, time_ns, 0);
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
	ops_use_forget(&writer->use, &writer->ended);
	table_clear(&writer->ended);
}

group_use_vec ops_writer_take_use(struct ops_writer *writer, uint32_t process)
{
	flush_nodes(writer, now_ns(), process);
	return ops_use_take(&writer->use, process);
}

void ops_writer_cleanup(struct ops_writer *writer)
{
	table_clear(&writer->nodes);
	table_clear(&writer->histograms);
	ops_use_cleanup(&writer->use);
	table_clear(&writer->ended);
}
