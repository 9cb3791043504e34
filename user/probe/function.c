#include "probe/function.h"

#include "stacks/elf/cfi.h"
#include "stacks/elf/relocations.h"

/* They return their first argument, and calloc or realloc may end by jumping to one. */
static bool is_memory_function(const char *name)
{
	return strcmp(name, "memset") == 0 || strcmp(name, "memcpy") == 0 ||
	       strcmp(name, "memmove") == 0;
}

void function_family_init(struct function_family *family, struct image *image)
{
	*family = (struct function_family){ image };
	symbols_for_each(symbol, image, image_is_static(image) ? &image->all : &image->exported) {
		if (!symbol->is_import && is_memory_function(symbol->name))
			vec_push(&family->memory_functions, symbol->address);
	}
}

void function_family_cleanup(struct function_family *family)
{
	table_clear(&family->probed);
	vec_free(&family->memory_functions);
}

static size_t read_code(void *family, uint64_t address, void *buffer, size_t size_bytes)
{
	return image_read_code(((struct function_family *)family)->image, address, buffer,
			       size_bytes);
}

static bool is_frameless(void *family, uint64_t address)
{
	struct unwind_rule rule;

	return !cfi_find_rule(((struct function_family *)family)->image, address, &rule, NULL) ||
	       machine_is_frameless(&rule);
}

/* The pointer that a PLT stub at this address jumps through, or 0 if it is no stub. */
static uint64_t stub_slot(const struct image *image, uint64_t address)
{
	uint8_t bytes[MAX_PLT_STUB_BYTES];

	return references_stub_slot(bytes, image_read_code(image, address, bytes, sizeof(bytes)),
				    address);
}

static struct destination describe_code(struct image *image, uint64_t address)
{
	struct destination destination = { DESTINATION_CODE, address };
	struct address_range range = cfi_function_range(image, address);
	struct unwind_rule rule;

	if (range.start < range.end && cfi_find_rule(image, address, &rule, NULL)) {
		destination.start = range.start;
		destination.end = range.end;
		symbols_for_each_near(symbol, image, &image->exported, range.start, 1)
			destination.has_hook_zone |=
				!symbol->is_import && symbol->address == range.start;
	}
	return destination;
}

static struct destination follow(void *context, uint64_t address, bool is_pointer)
{
	const struct function_family *family = context;
	uint64_t slot = is_pointer ? address : 0;

	if (!is_pointer && !table_find(&family->probed, &address))
		slot = stub_slot(family->image, address);
	if (slot) {
		struct slot_binding binding = relocations_binding(family->image, slot);

		if (is_memory_function(binding.name))
			return (struct destination){ DESTINATION_RETURNS_ARGUMENT };
		address = binding.address;
		is_pointer = binding.is_resolver;
	}
	vec_for_each(memory_function, &family->memory_functions) {
		if (*memory_function == address)
			return (struct destination){ DESTINATION_RETURNS_ARGUMENT };
	}
	if (is_pointer || !image_address_to_offset(family->image, address, &(uint64_t){ 0 }))
		return (struct destination){ DESTINATION_UNKNOWN };
	if (table_find(&family->probed, &address))
		return (struct destination){ DESTINATION_PROBED };
	return describe_code(family->image, address);
}

/* Sites are given one distance from address to file offset, so all must be in one segment. */
static bool is_in_one_segment(const struct image *image, const struct placed_function *placed)
{
	vec_for_each(site, &placed->sites) {
		uint64_t offset;

		if (!image_address_to_offset(image, site->address, &offset) ||
		    offset != site->address + placed->to_file_offset)
			return false;
	}
	return true;
}

static struct placed_function place(const struct function_family *family,
				    const struct symbol *symbol, struct site_needs needs,
				    bool may_use_hook_zone, bool follows_jumps)
{
	struct function_code code = { .address = symbol->address,
				      .size_bytes = symbol->size_bytes,
				      .needs = needs,
				      .read = read_code,
				      .is_frameless = is_frameless,
				      .follow = follows_jumps ? follow : NULL,
				      .context = (void *)family };
	struct placed_function placed = {};
	uint64_t offset;

	if (symbol->is_resolver || !symbol->size_bytes ||
	    symbol->size_bytes > PLACEMENT_MAX_BYTES ||
	    !image_address_to_offset(family->image, symbol->address, &offset))
		return placed;
	placed.to_file_offset = offset - symbol->address;
	placed.is_placed = placement_find(&code, &placed.sites);
	if (!placed.is_placed) {
		code.may_use_hook_zone = true;
		placed.needs_hook_zone = placement_find(&code, &placed.sites);
		placed.is_placed = placed.needs_hook_zone && may_use_hook_zone;
	}
	placed.is_placed &= is_in_one_segment(family->image, &placed);
	if (!placed.is_placed)
		vec_free(&placed.sites);
	return placed;
}

struct placed_function function_place(struct image *image, const struct symbol *symbol,
				      struct site_needs needs, bool may_use_hook_zone)
{
	return place(&(struct function_family){ .image = image }, symbol, needs, may_use_hook_zone,
		     false);
}

struct placed_function function_place_in_family(const struct function_family *family,
						const struct symbol *symbol,
						struct site_needs needs, bool may_use_hook_zone)
{
	return place(family, symbol, needs, may_use_hook_zone, true);
}
