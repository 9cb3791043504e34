#include "probe/function.h"

#include "stacks/cfi.h"

struct origin {
	struct image *image;
	uint64_t address;
};

static bool is_frameless(void *context, uint32_t offset)
{
	const struct origin *origin = context;
	struct unwind_rule rule;

	return !cfi_find_rule(origin->image, origin->address + offset, &rule, NULL) ||
	       cfi_is_frameless(&rule);
}

struct placed_function function_place(struct image *image, const struct symbol *symbol,
				      enum placing placing)
{
	size_t size_bytes = MIN(symbol->size_bytes, PLACEMENT_MAX_BYTES);
	scoped(memory) uint8_t *bytes = xmalloc(size_bytes);
	struct function_code code = {
		.bytes = bytes,
		.size_bytes = image_read_code(image, symbol->address, bytes, size_bytes),
		.ends_with_cleanup = placing == PLACE_SPAN_BEFORE_CLEANUP,
		.is_frameless = is_frameless,
		.context = &(struct origin){ image, symbol->address },
	};
	struct placed_function placed = {};
	struct site entry;

	if (symbol->is_resolver || code.size_bytes != symbol->size_bytes ||
	    !image_address_to_offset(image, symbol->address, &placed.file_offset))
		return placed;
	if (placing != PLACE_ARGUMENTS)
		placed.sites = placement_find_all(&code);
	else if (placement_find_entry(&code, true, &entry))
		vec_push(&placed.sites, entry);
	return placed;
}
