/*
 * ONNX Runtime: each node runs the Compute method of a subclass of OpKernel. Releases are stripped,
 * so those are found through the relocations of their RTTI and their vtables.
 */
#include "runtimes/runtime.h"
#include "stacks/elf/cfi.h"
#include "stacks/elf/relocations.h"

#define KERNEL_CLASS "N11onnxruntime8OpKernelE"
#define WORD 8ULL
/* A type_info has its name, and then one base; or else flags, a count and a list of bases. */
#define INFO_NAME WORD
#define INFO_BASE (2 * WORD)
#define INFO_BASES (3 * WORD)
#define MAX_BASES 8
#define MAX_GENERATIONS 8
/* A vtable has its offset to the object's top, its type_info, two destructors, and then Compute. */
#define VTABLE_COMPUTE (3 * WORD)
/* An OpKernel leads to its Node in two steps, and that has two strings. */
#define NODE_NAME 8
#define NODE_TYPE 40
#define NODE_TEXT(offset)                                                                   \
	{                                                                                   \
		READ_TEXT, HIDDEN_RESULT_ARGUMENTS, .loads = 3, .offsets = { 8, 8, offset } \
	}

struct kernel_search {
	struct image *image;
	relocation_vec relocations;
	struct table kernels; /* where OpKernel lies in each such class, by its type_info */
};

static uint64_t read_plain_word(const struct image *image, uint64_t address)
{
	uint64_t offset = image_data_offset(image, address), value = 0;

	return offset && image_read(image, offset, &value, sizeof(value)) ? value : UINT64_MAX;
}

static uint64_t find_class_name(const struct image *image)
{
	/* The name of a pointer to the class, or of a template of it, can end the same way. */
	static const char whole_name[] = "\0" KERNEL_CLASS;
	uint64_t address = image_find_constant(image, whole_name, sizeof(whole_name));

	return address ? address + 1 : 0;
}

/* Only a type_info has a second word that is relocated to a mangled class name. */
static bool is_type_info(const struct kernel_search *search, uint64_t address)
{
	uint64_t name = relocations_find(&search->relocations, address + INFO_NAME);
	scoped(memory) char *text = image_read_text(search->image, name);

	return name && (starts_with(text, "N") || starts_with(text, "*N")) &&
	       text[strlen(text) - 1] == 'E';
}

/* The slot refers to a kernel's type_info, and may be where a subclass names its base. */
static void try_subclass(struct kernel_search *search, uint64_t slot, uint64_t base_offset)
{
	uint64_t info = slot - INFO_BASE;

	if (is_type_info(search, info)) {
		*table_get(&search->kernels, &info, uint64_t) = base_offset;
		return;
	}
	/* In a list, each base is followed by a word with its offset above 8 bits of flags. */
	for (uint64_t i = 0; i < MAX_BASES; i++) {
		info = slot - INFO_BASES - 2 * WORD * i;
		if (!is_type_info(search, info))
			continue;
		if (i < read_plain_word(search->image, info + INFO_BASE) >> 32)
			*table_get(&search->kernels, &info, uint64_t) =
				base_offset + (read_plain_word(search->image, slot + WORD) >> 8);
		return;
	}
}

/* In a vtable the slot is followed by code, and in a type_info never. */
static bool is_in_vtable(const struct kernel_search *search, uint64_t slot)
{
	return image_address_to_offset(search->image,
				       relocations_find(&search->relocations, slot + WORD),
				       &(uint64_t){ 0 });
}

static void find_kernels(struct kernel_search *search, uint64_t name)
{
	size_t count = 0;

	vec_for_each(relocation, &search->relocations) {
		if (relocation->target == name)
			table_get(&search->kernels, &(uint64_t){ relocation->slot - INFO_NAME },
				  uint64_t);
	}
	for (int i = 0; i < MAX_GENERATIONS && count < table_count(&search->kernels); i++) {
		count = table_count(&search->kernels);
		vec_for_each(relocation, &search->relocations) {
			const uint64_t *offset = table_find(&search->kernels, &relocation->target);

			if (offset && !is_in_vtable(search, relocation->slot))
				try_subclass(search, relocation->slot, *offset);
		}
	}
}

static void find_operators(struct image *image, operator_vec *found)
{
	/* Compute returns a Status in memory, so `this` follows the hidden pointer to that. */
	struct operator_function function = {
		"onnx::[unknown]",
		.placing = PLACE_SPAN_BEFORE_CLEANUP,
		.traits = OPERATOR_STANDS_ALONE,
		.recipe = { ACTION_CALL,
			    RECIPE_NAMES_ITSELF | RECIPE_CALLS_ITSELF | RECIPE_HIDES_LIBRARIES,
			    { NODE_TEXT(NODE_TYPE), NODE_TEXT(NODE_NAME) } },
	};
	uint64_t name = strstr(image->name, "onnxruntime") ? find_class_name(image) : 0;
	struct kernel_search search = { image };

	if (!name)
		return;
	search.relocations = relocations_read(image);
	find_kernels(&search, name);
	vec_for_each(relocation, &search.relocations) {
		const uint64_t *offset = table_find(&search.kernels, &relocation->target);
		uint64_t compute =
			relocations_find(&search.relocations, relocation->slot + VTABLE_COMPUTE);
		struct address_range range;

		if (!offset || !is_in_vtable(&search, relocation->slot) ||
		    read_plain_word(image, relocation->slot - WORD) != -*offset)
			continue;
		range = cfi_function_range(image, compute);
		function.symbol =
			(struct symbol){ function.name, compute, range.end - range.start };
		if (compute && range.start == compute && range.end > compute)
			runtime_offer(found, function);
	}
	vec_free(&search.relocations);
	table_clear(&search.kernels);
}

/* In a build with another layout of nodes, the text that was read is no identifier. */
static void describe(struct call_words *call, struct description *description)
{
	scoped(memory) char *type = call_take_text(call);

	description->flags = NODE_IS_OF_GRAPH;
	if (!runtime_is_name(type, "_."))
		return;
	description->name = concat("onnx::", type, NULL);
	description->label = call_take_text(call);
}

const struct runtime onnxruntime_runtime = { .find_operators = find_operators,
					     .describe = describe,
					     .may_use_hook_zone = true };
