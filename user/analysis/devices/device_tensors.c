#include "analysis/devices/device_tensors.h"

static void add_levels(struct device_tensors *tensors, const struct record *record)
{
	struct record *kept = table_get(
		&tensors->levels, (&(uint64_t[]){ record->process, record->device_levels.device }),
		struct record);
	typeof(kept->device_levels) before = kept->device_levels, *levels = &kept->device_levels;

	*kept = *record;
	levels->peak_allocated_bytes =
		MAX(levels->peak_allocated_bytes, before.peak_allocated_bytes);
	levels->peak_reserved_bytes = MAX(levels->peak_reserved_bytes, before.peak_reserved_bytes);
}

static void add_block(struct device_tensors *tensors, const struct record *record)
{
	struct module_bytes *module =
		table_get(&tensors->modules, &record->block.layer, struct module_bytes);

	module->layer = record->block.layer;
	module->process = record->process;
	if (record->type == RECORD_FREE) {
		module->live_bytes -= MIN(record->block.size_bytes, module->live_bytes);
		return;
	}
	module->live_bytes += record->block.size_bytes;
	module->allocated_bytes += record->block.size_bytes;
	module->peak_bytes = MAX(module->peak_bytes, module->live_bytes);
}

void device_tensors_add(struct device_tensors *tensors, const struct record *record)
{
	bool is_kept = tensors->failure_count && tensors->failure_count <= MAX_DEVICE_FAILURES;

	if (record->type == RECORD_DEVICE_LEVELS) {
		add_levels(tensors, record);
	} else if (record->type == RECORD_DEVICE_FULL) {
		if (++tensors->failure_count <= MAX_DEVICE_FAILURES)
			vec_push(&tensors->failures, { *record });
	} else if (record->type == RECORD_DEVICE_HOLDER && is_kept) {
		vec_push(&vec_last(&tensors->failures)->holders, record->device_holder);
	} else if ((record->type == RECORD_ALLOC || record->type == RECORD_FREE) &&
		   record->block.pool == POOL_DEVICE_TENSOR && record->block.layer) {
		add_block(tensors, record);
	} else if (record->type == RECORD_EPOCH_START && record->epoch.pool == POOL_DEVICE_TENSOR) {
		table_for_each(struct module_bytes, module, &tensors->modules) {
			if (module->process == record->process)
				module->live_bytes = 0;
		}
	}
}

void device_tensors_cleanup(struct device_tensors *tensors)
{
	vec_for_each(failure, &tensors->failures)
		vec_free(&failure->holders);
	vec_free(&tensors->failures);
	table_clear(&tensors->levels);
	table_clear(&tensors->modules);
}
