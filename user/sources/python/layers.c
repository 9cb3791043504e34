/*
 * Layers: names for the addresses of modules. A module does not know its name, so the outermost one
 * on a stack is read as a model, with all that is under it. If that later turns out to be a layer
 * of another, it keeps its id and is given a parent.
 */
#include "sources/python/layers.h"

#include <math.h>

#include "objects/torch_modules.h"
#include "runtimes/torch/torch_work.h"

#define RECHECK_NS (100 * NS_PER_MS)
#define MAX_LAYERS (10 * TORCH_MAX_MODULES) /* of a recording */
/* Reading may take this long at first, and then one part in so many of the time. */
#define FREE_READING_NS NS_PER_S
#define READING_PARTS 100

struct known_layer {
	uint32_t id;
	uint32_t parent; /* an id, or 0 for a model */
	uint32_t name;
	uint64_t type; /* the address of its class */
	uint64_t checked_ns;
	bool was_called;
};

struct process_layers {
	struct table by_address; /* struct known_layer */
	struct recipe_offsets offsets;
};

struct layers_source {
	struct source base;
	struct table by_process;
	uint32_t last_id;
	uint64_t paid_until_ns;
};

struct lookup {
	struct layers_source *layers;
	const struct process *process;
	struct process_layers *known;
	const struct cpython *python;
};

/* A process that has gone cannot be read, and then what was known stands. */
static bool is_current(const struct lookup *lookup, uint64_t address)
{
	struct known_layer *layer = table_find(&lookup->known->by_address, &address);
	uint64_t type;

	if (!layer || now_ns() < layer->checked_ns + RECHECK_NS)
		return layer;
	if (proc_read_memory(lookup->process->pid,
			     python_field(&lookup->python->layout, address, PYTHON_OBJECT_TYPE),
			     &type, sizeof(type)) &&
	    type != layer->type)
		return false;
	layer->checked_ns = now_ns();
	return true;
}

/* `place` has its parent and its name. Returns its id. */
static uint32_t note_module(const struct lookup *lookup, const struct torch_module *module,
			    struct known_layer place)
{
	struct source *source = &lookup->layers->base;
	struct known_layer *layer =
		table_get(&lookup->known->by_address, &module->address, struct known_layer);
	bool is_same_class = layer->type == module->type->address;

	if (is_same_class && layer->parent &&
	    (!place.parent || (place.parent == layer->parent && place.name == layer->name)))
		return layer->id;
	/* The kernel goes on summing operators' calls under the address. */
	if (layer->parent && layer->was_called)
		source_caveat(source, CAVEAT_LAYERS_MOVED);
	place.id = is_same_class && !layer->parent ? layer->id : ++lookup->layers->last_id;
	place.type = module->type->address;
	place.checked_ns = now_ns();
	*layer = place;
	source_write(source, RECORD_LAYER, now_ns(), lookup->process->id,
		     .layer = { .id = layer->id,
				.parent = layer->parent,
				.name = layer->name,
				.class_name = source_string(source, module->type->name),
				.parameter_bytes = module->parameter_bytes < 0x1p62
							   ? (uint64_t)module->parameter_bytes + 1
							   : 0 });
	return layer->id;
}

static void learn_tensors(const struct lookup *lookup)
{
	struct recipe_offsets *offsets = &lookup->known->offsets;

	vec_for_each(mapping, &lookup->process->space.mappings) {
		if (mapping->image && !offsets->of[OFFSET_TENSOR_DIMENSIONS] &&
		    starts_with(mapping->image->name, "libc10"))
			torch_learn_tensors(mapping->image, offsets);
	}
}

static void note_model(const struct lookup *lookup, uint64_t address)
{
	struct source *source = &lookup->layers->base;
	scoped(object_reader) struct object_reader reader;
	scoped(torch_modules) torch_module_vec modules = {};
	scoped(vec) id_vec ids = {};

	object_reader_open(&reader, lookup->process->pid, lookup->python,
			   lookup->process->space.interpreter.load_bias);
	learn_tensors(lookup);
	modules = torch_modules_read(&reader, &lookup->known->offsets, address);
	vec_for_each(module, &modules) {
		struct known_layer place = {};

		if (ids.count)
			place = (struct known_layer){ .parent = ids.items[module->parent],
						      .name = source_string(source, module->name) };
		vec_push(&ids, note_module(lookup, module, place));
		source_set_idle(source, CAVEAT_NONE);
	}
	if (modules.count == TORCH_MAX_MODULES)
		source_caveat(source, CAVEAT_TOO_MANY_LAYERS);
}

static void read_model(const struct lookup *lookup, uint64_t address)
{
	struct layers_source *layers = lookup->layers;
	uint64_t start_ns = now_ns();

	if (layers->paid_until_ns > start_ns + FREE_READING_NS * READING_PARTS ||
	    layers->last_id >= MAX_LAYERS) {
		source_caveat(&layers->base, CAVEAT_TOO_MANY_LAYERS);
		return;
	}
	note_model(lookup, address);
	layers->paid_until_ns =
		MAX(layers->paid_until_ns, start_ns) + (now_ns() - start_ns) * READING_PARTS;
}

/* A module that can no longer be read is taken for the last that was known at its address. */
uint32_t layers_identify(const struct source *asker, const struct process *process,
			 const struct called_modules *modules)
{
	struct lookup lookup = { (void *)source_peer(asker, SOURCE_LAYERS), process,
				 .python = cpython_of(process->space.interpreter.file) };
	struct known_layer *layer;

	if (!modules->inner || !lookup.layers || !lookup.python)
		return 0;
	lookup.known = table_get(&lookup.layers->by_process, &process->id, struct process_layers);
	if (modules->outer && modules->outer != modules->inner &&
	    !(is_current(&lookup, modules->outer) && is_current(&lookup, modules->inner)))
		read_model(&lookup, modules->outer);
	if (!is_current(&lookup, modules->inner))
		read_model(&lookup, modules->inner);
	layer = table_find(&lookup.known->by_address, &modules->inner);
	if (!layer)
		return 0;
	layer->was_called = true;
	return layer->id;
}

static void forget(struct layers_source *layers, struct process_layers *known)
{
	table_clear(&known->by_address);
	table_remove(&layers->by_process, known);
}

static void layers_end_program(struct source *source, struct process *process, uint64_t time_ns)
{
	struct layers_source *layers = (void *)source;
	struct process_layers *known = table_find(&layers->by_process, &process->id);

	if (known)
		forget(layers, known);
}

static void layers_destroy(struct source *source)
{
	struct layers_source *layers = (void *)source;

	table_for_each(struct process_layers, known, &layers->by_process)
		forget(layers, known);
}

const struct source_ops layers_ops = {
	.purpose = "the names of PyTorch's modules",
	.size_bytes = sizeof(struct layers_source),
	.caveat = CAVEAT_SAMPLED,
	.idle = CAVEAT_NO_LAYER,
	.end_program = layers_end_program,
	.destroy = layers_destroy,
};
