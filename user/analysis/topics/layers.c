/* Time, work, parameters and tensors by layer. */
#include "analysis/topics/describe.h"

#define MIN_LISTED_SHARE 0.002 /* for people */
#define MIN_NOTABLE_SHARE 0.02
#define MAX_NOTABLE_LAYERS 4
/* With more than this of the backward pass in no layer, windows have left too much of it out. */
#define MAX_UNPLACED_SHARE 0.1

static bool has_most(const struct layers *layers, const struct layer *layer)
{
	return layer_ns(layer) > layers->total_ns / 2;
}

/* A summary goes down from the model for as long as one layer has most of the time. */
static bool is_notable(const struct layers *layers, const struct layer *layer)
{
	return layer_ns(layer) >= layers->total_ns * MIN_NOTABLE_SHARE &&
	       (!layer->parent || has_most(layers, layer->parent)) &&
	       !(has_most(layers, layer) && layer->children.count);
}

static enum status backward_status(const struct profile *profile)
{
	const struct layers *layers = &profile->layers;
	bool is_incomplete =
		profile->operators.status != STATUS_EXACT &&
		layers->other_backward_ns >
			(layers->backward_ns + layers->other_backward_ns) * MAX_UNPLACED_SHARE;

	return is_incomplete ? STATUS_PARTIAL : STATUS_ESTIMATED;
}

void put_layer_names(struct field *row, const struct layer *layer)
{
	/* A model's own name is empty, and is not unknown. */
	put_string(row, "name", layer->name)->is_null = false;
	for_views(put_string(row, "layer", layer->name ?: layer->class_name));
	put_string(row, "class", layer->class_name);
}

static void fill_layer(struct field *row, const void *item)
{
	const struct profile *profile = profile_of(row);
	const struct layers *layers = &profile->layers;
	const struct layer *layer = item;
	enum status status =
		MAX(MAX(row->status, status_of(row, SOURCE_CPU)), backward_status(profile));

	put_layer_names(row, layer);
	put_string(row, "model", layer->model->class_name);
	put_id(row, "depth", layer->depth);
	put_status(row, "status", MIN(status, STATUS_PARTIAL));
	put_share(row, "share", RATIO(layer_ns(layer), layers->total_ns));
	measured_by(SOURCE_CPU, put_ns(row, "forward_ns", layer->forward_ns));
	put_ns(row, "backward_ns", IF_KNOWN(layers->backward_ns, layer->backward_ns));
	put_count(row, "flops", layer->work.flops);
	put_bytes(row, "parameter_bytes", layer->parameter_bytes);
	put_status(row, "tensor_status", status_of(row, SOURCE_TENSOR));
	/* Probes that came off during a pass have seen nothing of the later layers. */
	put_bytes(row, "tensor_bytes",
		  IF_KNOWN(layers->has_tensors &&
				   (layer->tensor_bytes || row->status == STATUS_EXACT),
			   layer->tensor_bytes));
	demote_if(row, FOR_PROGRAMS, layer_ns(layer) < layers->total_ns * MIN_LISTED_SHARE);
}

static void put_notable(struct field *group, const struct layers *layers)
{
	struct field *list = put_list(group, "notable");

	list->sentence = "{layer} ({class}) {share}";
	vec_for_each(layer, &layers->rows) {
		struct field *row;

		if (!is_notable(layers, *layer) || list->count == MAX_NOTABLE_LAYERS)
			continue;
		row = put_row(list);
		put_string(row, "layer", (*layer)->name ?: (*layer)->class_name);
		put_string(row, "class", (*layer)->class_name);
		put_share(row, "share", RATIO(layer_ns(*layer), layers->total_ns));
	}
	put_ns(group, "total_ns", layers->total_ns);
	demote_if(group, FOR_PROGRAMS, !list->count);
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *summary = for_views(put_group(root, "layers_summary"));

	measured_by(SOURCE_LAYERS, put_table(root, "layers", fill_layer, &profile->layers.rows));
	summary->status = backward_status(profile);
	put_notable(summary, &profile->layers);
}

const struct topic layers_topic = {
	.views = VIEWS({ .rows = "layers_summary",
			 .summary_rows = 1,
			 .sentence = "Layers took {total_ns}: {notable}" },
		       { "layers", "Layers, each with those under it", "layers.*", 0,
			 COLUMNS({ "layer", "Layer" }, { "class", "Class" }, { "share", "Share" },
				 { "forward_ns", "Forward" }, { "backward_ns", "Backward" },
				 { "flops", "FLOPs", DETAIL }, { "model", "Model", DETAIL },
				 { "depth", "Depth", DETAIL }) },
		       { "layer_memory", "Memory by layer", "layers.*", 0,
			 COLUMNS({ "layer", "Layer" }, { "class", "Class" },
				 { "parameter_bytes", "Parameters" }, { "tensor_bytes", "Tensors" },
				 { "model", "Model", DETAIL }, { "depth", "Depth", DETAIL }) }),
	.comparison = { "layers", "Layers, forward", UNIT_NS,
			MEASURES({ "layers.*", "{model} {name:20000}", "forward_ns", PER_STEP }),
			.is_minor = true },
	.describe = describe,
};
