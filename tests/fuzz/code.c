#include "arch/access.h"
#include "arch/epilogue.h"
#include "arch/placement.h"
#include "arch/references.h"
#include "fuzz/targets.h"

struct input {
	const uint8_t *bytes;
	size_t size_bytes;
};

static bool is_frameless(void *context, uint64_t address)
{
	return address % 2;
}

static size_t read_bytes(void *context, uint64_t address, void *buffer, size_t size_bytes)
{
	const struct input *input = context;

	if (address >= input->size_bytes)
		return 0;
	size_bytes = MIN(size_bytes, input->size_bytes - address);
	memcpy(buffer, input->bytes + address, size_bytes);
	return size_bytes;
}

static size_t read_code(void *context, __u64 address, void *buffer, size_t size_bytes)
{
	return read_bytes(context, address, buffer, size_bytes);
}

static struct destination follow(void *context, uint64_t address, bool is_pointer)
{
	return (struct destination){ address % 4, address, address - address % 8,
				     address % 3 ? address + 40 : 0, is_pointer };
}

/* Returns how many sites it found. */
static size_t place(struct input *input, enum placing placing)
{
	scoped(vec) probe_site_vec sites = {};
	size_t size_bytes = input->size_bytes;
	struct function_code code = {
		.size_bytes = placing >= PLACE_RESULT ? size_bytes / 2 : size_bytes,
		.needs = { { size_bytes % 9, size_bytes % 5 },
			   .takes_stack_at_entry = size_bytes % 7 == 0,
			   .counts_only_work = size_bytes % 3 == 0,
			   .placing = placing },
		.may_use_hook_zone = placing == PLACE_SPAN,
		.read = read_bytes,
		.is_frameless = is_frameless,
		.follow = placing == PLACE_SPAN ? NULL : follow,
		.context = input,
	};

	placement_find(&code, &sites);
	vec_for_each(site, &sites)
		assert(site->address < size_bytes &&
		       (code.may_use_hook_zone ||
			site->address >= MIN(HOOK_ZONE_BYTES, code.size_bytes)));
	return sites.count;
}

size_t fuzz_code(const uint8_t *bytes, size_t size_bytes)
{
	struct input code = { bytes, size_bytes };
	size_t sites = 0;
	scoped(table) struct table shortcuts = {};
	const __u64 registers[32] = { 1 << 20, 8 };

	for (enum placing placing = 0; placing <= PLACE_OUTPUTS; placing++)
		sites += place(&code, placing);
	for (enum reference_kind kind = 0; kind <= REFERENCE_POINTER; kind++)
		free(references_find(bytes, size_bytes, 4096, kind).items);
	references_next_callee(bytes, size_bytes, 4096);
	references_stub_slot(bytes, size_bytes, 4096);
	references_set_up_frame(bytes, size_bytes);
	for (size_t offset = 0; offset < size_bytes; offset += size_bytes / 3 + 1) {
		epilogue_infer_rule(&(struct code_reader){ read_code, &code, &shortcuts }, offset);
		access_find_address(bytes, MIN(size_bytes, 2 * ACCESS_REACH_BYTES),
				    offset % ACCESS_REACH_BYTES, registers);
	}
	return sites;
}
