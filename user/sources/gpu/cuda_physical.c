#include "sources/gpu/cuda_physical.h"

struct physical_mapping {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t number;
};

static void hold(struct cuda_physical *physical, uint64_t number)
{
	++*table_get(&physical->references, &number, uint64_t);
}

static void drop(struct physical_call call, uint64_t number)
{
	uint64_t *references = table_find(&call.physical->references, &number);

	if (!references || --*references)
		return;
	table_remove(&call.physical->references, references);
	device_free(call.source, call.event, (struct device_handle){ SCOPE_CUDA_PHYSICAL, number });
	table_for_each(uint64_t, named, &call.physical->handles) {
		if (*named == number)
			table_remove(&call.physical->handles, named);
	}
}

void cuda_physical_create(struct physical_call call, uint64_t handle, struct device_block block)
{
	uint64_t number = ++call.physical->last_number;

	*table_get(&call.physical->handles, &handle, uint64_t) = number;
	hold(call.physical, number);
	device_allocate(call.source, call.event,
			(struct device_handle){ SCOPE_CUDA_PHYSICAL, number }, block);
}

void cuda_physical_release(struct physical_call call, uint64_t handle)
{
	const uint64_t *number = table_find(&call.physical->handles, &handle);

	if (number)
		drop(call, *number);
}

void cuda_physical_map(struct physical_call call, uint64_t handle, uint64_t address,
		       uint64_t size_bytes)
{
	const uint64_t *number = table_find(&call.physical->handles, &handle);

	if (!number)
		return;
	*table_get(&call.physical->mappings, &address, struct physical_mapping) =
		(struct physical_mapping){ address, size_bytes, *number };
	hold(call.physical, *number);
}

void cuda_physical_unmap(struct physical_call call, uint64_t address, uint64_t size_bytes)
{
	table_for_each(struct physical_mapping, mapping, &call.physical->mappings) {
		if (mapping->address - address >= size_bytes)
			continue;
		drop(call, mapping->number);
		table_remove(&call.physical->mappings, mapping);
	}
}

void cuda_physical_retain(struct physical_call call, uint64_t handle, uint64_t address)
{
	table_for_each(const struct physical_mapping, mapping, &call.physical->mappings) {
		if (address - mapping->address >= mapping->size_bytes)
			continue;
		*table_get(&call.physical->handles, &handle, uint64_t) = mapping->number;
		hold(call.physical, mapping->number);
		return;
	}
}

void cuda_physical_cleanup(struct cuda_physical *physical)
{
	table_clear(&physical->references);
	table_clear(&physical->handles);
	table_clear(&physical->mappings);
}
