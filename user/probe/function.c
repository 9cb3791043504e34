#include "probe/function.h"

#include "stacks/cfi.h"
#include "stacks/relocations.h"

#define MAX_TAIL_FUNCTIONS 16
#define PLT_JUMP_BYTES 11 /* endbr64, and a jump with a prefix */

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
				      enum placing placing, size_t arguments)
{
	size_t size_bytes = MIN(symbol->size_bytes, PLACEMENT_MAX_BYTES);
	scoped(memory) uint8_t *bytes = xmalloc(size_bytes);
	struct function_code code = {
		.bytes = bytes,
		.size_bytes = image_read_code(image, symbol->address, bytes, size_bytes),
		.kept_arguments = arguments,
		.ends_with_cleanup = placing == PLACE_SPAN_BEFORE_CLEANUP,
		.is_frameless = is_frameless,
		.context = &(struct origin){ image, symbol->address },
	};
	struct placed_function placed = {};
	struct site entry;

	if (symbol->is_resolver || code.size_bytes != symbol->size_bytes ||
	    !image_address_to_offset(image, symbol->address, &placed.file_offset))
		return placed;
	if (placing == PLACE_RETURNS)
		placed.sites = placement_find_returns(&code);
	else if (placing != PLACE_ENTRY)
		placed.sites = placement_find_all(&code);
	else if (placement_find_entry(&code, &entry))
		vec_push(&placed.sites, entry);
	return placed;
}

static address_vec find_references(const struct image *image, uint64_t address, size_t size_bytes,
				   enum reference_kind kind)
{
	scoped(memory) uint8_t *bytes = xmalloc(size_bytes);

	return references_find(bytes, image_read_code(image, address, bytes, size_bytes), address,
			       kind);
}

/* Where a jump to this address ends up, if that is in the image: past a PLT stub, if it is one. */
static uint64_t past_stub(const struct image *image, uint64_t address)
{
	scoped(vec) address_vec slots =
		find_references(image, address, PLT_JUMP_BYTES, REFERENCE_JUMP_SLOT);

	return slots.count ? relocations_target(image, slots.items[0]) : address;
}

static void add_jumps(const struct image *image, const struct symbol *function,
		      struct table *reached)
{
	size_t size_bytes = MIN(function->size_bytes, PLACEMENT_MAX_BYTES);
	scoped(vec) address_vec targets =
		find_references(image, function->address, size_bytes, REFERENCE_JUMP);
	scoped(vec) address_vec slots =
		find_references(image, function->address, size_bytes, REFERENCE_JUMP_SLOT);

	vec_for_each(slot, &slots)
		vec_push(&targets, relocations_target(image, *slot));
	vec_for_each(target, &targets) {
		struct range range = cfi_function_range(image, past_stub(image, *target));

		if (range.start < range.end && table_count(reached) < MAX_TAIL_FUNCTIONS)
			*table_get(reached, &range.start, struct symbol) =
				(struct symbol){ .address = range.start,
						 .size_bytes = range.end - range.start };
	}
}

address_vec function_find_returns(struct image *image, const struct symbol *symbol,
				  const struct table *skipped)
{
	scoped(table) struct table reached = {};
	address_vec offsets = {};

	*table_get(&reached, &symbol->address, struct symbol) = *symbol;
	for (const struct symbol *function = table_first(&reached); function;
	     function = table_next(function)) {
		scoped(placed_function) struct placed_function placed = {};

		if (table_find(skipped, &function->address))
			continue;
		placed = function_place(image, function, PLACE_RETURNS, 0);
		vec_for_each(site, &placed.sites) {
			/* Without symbols, what follows a function is taken to be part of it. */
			if (cfi_find_rule(image, function->address + site->offset,
					  &(struct unwind_rule){}, NULL))
				vec_push(&offsets, placed.file_offset + site->offset);
		}
		add_jumps(image, function, &reached);
	}
	return offsets;
}
