/* What the device_tensor pool has beside what topics/memory.c gives every pool. */
#include "analysis/topics/describe.h"

static void put_levels(struct field *pool, const struct device_tensors *tensors)
{
	struct field *devices = put_list(pool, "devices");
	uint64_t reserved_bytes = 0;

	table_for_each(const struct record, record, &tensors->levels) {
		const typeof(record->device_levels) *levels = &record->device_levels;
		struct field *row = put_row(devices);

		put_pid(row, record->process);
		put_id(row, "device", levels->device);
		put_bytes(row, "allocated_bytes", levels->allocated_bytes);
		put_bytes(row, "peak_allocated_bytes", levels->peak_allocated_bytes);
		put_bytes(row, "reserved_bytes", levels->peak_reserved_bytes);
		reserved_bytes += levels->peak_reserved_bytes;
	}
	put_bytes(pool, "reserved_bytes", NONZERO(reserved_bytes));
}

static int compare_modules(const void *left, const void *right)
{
	const struct module_bytes *a = left, *b = right;

	return COMPARE(b->peak_bytes, a->peak_bytes) ?: COMPARE(a->layer, b->layer);
}

static void put_layers(struct field *list, const struct profile *profile)
{
	scoped(vec) vec(struct module_bytes) modules = {};

	table_for_each(const struct module_bytes, module, &profile->device_tensors.modules)
		vec_push(&modules, *module);
	vec_sort(&modules, compare_modules);
	vec_for_each(module, &modules) {
		const struct layer *layer = layers_find(&profile->layers, module->layer);
		struct field *row = layer ? put_row(list) : NULL;

		if (!layer)
			continue;
		put_pid(row, module->process);
		put_layer_names(row, layer);
		put_bytes(row, "peak_bytes", module->peak_bytes);
		put_bytes(row, "allocated_bytes", module->allocated_bytes);
	}
}

static void fill_holder(struct field *row, const void *item)
{
	const typeof(((struct record *)0)->device_holder) *holder = item;

	put_bytes(row, "bytes", holder->bytes);
	put_count(row, "allocations", holder->blocks);
	put_stack(row, holder->stack);
	put_label(row, "site", label_site, holder->stack);
}

static void fill_failure(struct field *row, const void *item)
{
	const struct device_failure *failure = item;
	const typeof(failure->record.device_full) *full = &failure->record.device_full;
	uint64_t known_bytes = 0;

	vec_for_each(holder, &failure->holders)
		known_bytes += holder->bytes;
	put_pid(row, failure->record.process);
	put_id(row, "device", full->device);
	put_ns(row, "time_ns", failure->record.time_ns);
	put_bytes(row, "wanted_bytes", full->wanted_bytes);
	put_bytes(row, "allocated_bytes", full->allocated_bytes);
	put_bytes(row, "reserved_bytes", full->reserved_bytes);
	put_bytes(row, "unknown_bytes",
		  full->allocated_bytes - MIN(known_bytes, full->allocated_bytes));
	put_stack(row, full->stack);
	put_table(row, "holders", fill_holder, &failure->holders);
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *pool = field_find(root, "memory.device_tensor");

	if (pool->is_null)
		return;
	put_levels(pool, &profile->device_tensors);
	put_layers(put_list(pool, "by_layer"), profile);
	put_table(pool, "out_of_memory", fill_failure, &profile->device_tensors.failures);
}

const struct topic device_tensors_topic = {
	.views = VIEWS({ .rows = "memory.device_tensor.devices.*",
			 .summary_rows = 2,
			 .sentence = "On GPU {device}, process {pid} had {peak_allocated_bytes} of "
				     "tensors at most, and reserved {reserved_bytes}" },
		       { "device_layers", "Device tensors by the layer that made them",
			 "memory.device_tensor.by_layer.*", 0,
			 COLUMNS({ "pid", "PID" }, { "layer", "Layer" }, { "class", "Class" },
				 { "peak_bytes", "At most" }, { "allocated_bytes", "In all" }) },
		       { "out_of_memory", "What the GPU held when it ran out of memory",
			 "memory.device_tensor.out_of_memory.*.holders.*", 3,
			 COLUMNS({ "time_ns", "At" }, { "site", "Site" }, { "bytes", "Held" },
				 { "allocations", "Blocks" }) }),
	.describe = describe,
};
