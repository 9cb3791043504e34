#include "objects/torch_modules.h"

#include <math.h>

#include "objects/buffers.h"
#include "objects/dicts.h"
#include "objects/texts.h"
#include "runtimes/torch/torch_work.h"

#define MAX_DEPTH 32
#define MAX_NAME_CHARACTERS 100
#define MAX_ENTRIES (10 * TORCH_MAX_MODULES) /* of all the dicts that are read */
#define ELEMENTS_TO_TYPE 8

struct module_scan {
	struct object_reader *reader;
	uint16_t dimensions_offset;
	torch_module_vec modules;
	struct table seen;    /* its keys are the modules' addresses */
	struct table counted; /* and here a module's index, with a parameter's address */
	uint64_t entries;
};

static struct dict_entries entries_of(struct module_scan *scan, uint64_t module, const char *name)
{
	uint64_t dict = attribute_find(scan->reader, module, name);
	struct dict_entries entries = {};

	if (object_is(object_at(scan->reader, dict), OBJECT_DICT))
		entries = dict_entries_of(scan->reader, dict);
	entries.count = MIN(entries.count, MAX_ENTRIES - scan->entries);
	scan->entries += entries.count;
	return entries;
}

/* By its elements, as several parameters can be views of one storage. */
static double bytes_of(const struct module_scan *scan, uint64_t tensor)
{
	uint64_t elements = buffers_tensor_impl(scan->reader, tensor) + scan->dimensions_offset +
			    TORCH_DIMENSIONS_TO_ELEMENTS;
	unsigned int type_bytes =
		torch_type_bytes((uint16_t)object_word(scan->reader, elements + ELEMENTS_TO_TYPE));

	return scan->dimensions_offset && type_bytes
		       ? (double)object_word(scan->reader, elements) * type_bytes
		       : NAN;
}

/* A parameter that two layers share counts for both, and once for what is above them. */
static void add_parameter(struct module_scan *scan, size_t index, uint64_t tensor)
{
	double bytes = bytes_of(scan, tensor);

	for (;; index = scan->modules.items[index].parent) {
		bool *is_counted =
			table_get(&scan->counted, (&(uint64_t[]){ index, tensor }), bool);

		if (*is_counted)
			return;
		*is_counted = true;
		scan->modules.items[index].parameter_bytes += bytes;
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_DEPTH deep */
static void add_module(struct module_scan *scan, struct torch_module module, uint64_t key,
		       int depth)
{
	struct object_reader *reader = scan->reader;
	size_t index = scan->modules.count;
	struct dict_entries entries;

	module.type = object_at(reader, module.address).type;
	if (depth > MAX_DEPTH || index == TORCH_MAX_MODULES ||
	    table_find(&scan->seen, &module.address) ||
	    !attribute_find(reader, module.address, "_parameters"))
		return;
	table_get(&scan->seen, &module.address, bool);
	module.name = string_read(reader, key, MAX_NAME_CHARACTERS) ?: xstrdup("?");
	vec_push(&scan->modules, module);
	entries = entries_of(scan, module.address, "_parameters");
	for (uint64_t i = 0; i < entries.count; i++) {
		if (object_is(object_at(reader, dict_value(reader, &entries, i)), OBJECT_TENSOR))
			add_parameter(scan, index, dict_value(reader, &entries, i));
	}
	entries = entries_of(scan, module.address, "_modules");
	for (uint64_t i = 0; i < entries.count; i++)
		add_module(
			scan,
			(struct torch_module){ dict_value(reader, &entries, i), .parent = index },
			dict_key(reader, &entries, i), depth + 1);
}

torch_module_vec torch_modules_read(struct object_reader *reader,
				    const struct recipe_offsets *offsets, uint64_t address)
{
	struct module_scan scan = { reader, offsets->of[OFFSET_TENSOR_DIMENSIONS] };

	add_module(&scan, (struct torch_module){ address }, 0, 0);
	table_clear(&scan.seen);
	table_clear(&scan.counted);
	return scan.modules;
}

void torch_modules_cleanup(torch_module_vec *modules)
{
	vec_for_each(module, modules)
		free(module->name);
	vec_free(modules);
}
