#include "arch/access.h"
#include "arch/epilogue.h"
#include "arch/placement.h"
#include "arch/references.h"
#include "fuzz/targets.h"

static bool is_frameless(void *context, uint32_t offset)
{
	return offset % 2;
}

static size_t read_code(void *context, __u64 address, void *buffer, size_t size_bytes)
{
	const struct function_code *code = context;

	if (address >= code->size_bytes)
		return 0;
	size_bytes = MIN(size_bytes, code->size_bytes - address);
	memcpy(buffer, code->bytes + address, size_bytes);
	return size_bytes;
}

size_t fuzz_code(const uint8_t *bytes, size_t size_bytes)
{
	struct function_code code = { bytes, size_bytes, size_bytes % 7, size_bytes % 2,
				      is_frameless };
	scoped(vec) site_vec returns = placement_find_returns(&code);
	scoped(vec) site_vec sites = placement_find_all(&code);
	scoped(table) struct table shortcuts = {};
	const __u64 registers[32] = { 1 << 20, 8 };

	vec_append(&sites, returns.items, returns.count);
	vec_for_each(site, &sites)
		assert(site->offset < size_bytes);
	for (enum reference_kind kind = 0; kind <= REFERENCE_POINTER; kind++)
		free(references_find(bytes, size_bytes, 4096, kind).items);
	references_next_callee(bytes, size_bytes, 4096);
	references_set_up_frame(bytes, size_bytes);
	for (size_t offset = 0; offset < size_bytes; offset += size_bytes / 3 + 1) {
		epilogue_infer_rule(&(struct code_reader){ read_code, &code, &shortcuts }, offset);
		access_find_address(bytes, MIN(size_bytes, 2 * ACCESS_REACH_BYTES),
				    offset % ACCESS_REACH_BYTES, registers);
	}
	return sites.count;
}
