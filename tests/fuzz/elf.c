#include <sys/mman.h>

#include "fuzz/targets.h"
#include "probe/usdt.h"
#include "runtimes/candidates.h"
#include "sources/gpu/cuda_calls.h"
#include "sources/memory/allocator.h"
#include "stacks/elf/cfi.h"
#include "stacks/elf/debug_file.h"
#include "stacks/elf/golang.h"
#include "stacks/elf/relocations.h"
#include "stacks/interpreters/interpreters.h"

#define MAX_PLACED 40
#define CODE_BYTES 2048

static void place(struct image *image, const struct symbol *symbol)
{
	scoped(placed_function) struct placed_function placed = {};
	scoped(placed_function) struct placed_function with_result = {};
	scoped(function_family) struct function_family family = {};

	placed = function_place(image, symbol, (struct site_needs){ .placing = PLACE_SPAN }, true);
	function_family_init(&family, image);
	with_result = function_place_in_family(
		&family, symbol, (struct site_needs){ .placing = PLACE_RESULT }, true);
	vec_for_each(site, &placed.sites)
		assert(!symbol->size_bytes || site->address - symbol->address < symbol->size_bytes);
}

static void find_probes(struct image *image)
{
	scoped(runtime_facts) struct runtime_facts facts = {};
	scoped(vec) allocator_function_vec allocators = {};
	scoped(vec) usdt_site_vec sites = usdt_find(image, "opscope");
	scoped(candidates) candidate_vec candidates = candidates_find(image);
	size_t placed = 0;

	free(cuda_find_functions(image).items);
	free(relocations_read(image).items);
	allocator_find_heap(image, &allocators);
	allocator_find_tensors(image, &allocators);
	vec_for_each(site, &sites)
		assert(site->point.offset < (uint64_t)image->status.st_size);
	symbols_for_each(symbol, image, &image->all) {
		if (placed++ <= MAX_PLACED)
			place(image, symbol);
	}
	vec_for_each(candidate, &candidates)
		assert(candidate->function.kind < OP_KINDS);
	runtime_facts_learn(
		&facts, &(struct space){ .mappings = { .items = &(struct mapping){ .image = image },
						       .count = 1 } });
}

size_t fuzz_elf(const uint8_t *bytes, size_t size_bytes)
{
	int fd = memfd_create("image", 0);
	struct image *image = write(fd, bytes, size_bytes) < 0 ? NULL : image_open(fd, "image");
	scoped(interpreters) struct interpreters interpreters = {};
	struct unwind_rule rule;
	size_t named = 0;

	if (!image)
		return 0;
	image->debug = debug_file_find(image, -1, "/image");
	assert(!debug_file_find_shared(image, -1));
	interpreters_detect(&interpreters, image);
	find_probes(image);
	golang_find_layout(image);
	for (uint64_t offset = 0; offset < CODE_BYTES; offset += 16) {
		uint64_t address = image->sections[SECTION_CODE].address + offset;
		scoped(memory) char *name =
			golang_find(image, address, &rule) ?: symbols_name_at(image, address);

		cfi_find_rule(image, address, &rule, &(struct address_range){});
		cfi_function_range(image, address);
		named += name != NULL;
	}
	if (image->debug)
		image_free(image->debug);
	image_free(image);
	return named;
}
