#include "stacks/elf/go_table.h"

#include "stacks/elf/relocations.h"

#define WINDOW_WORDS 4096
#define MAX_FALSE_MAGICS 1024
#define MAX_HEADER_BYTES 128 /* with its padding; the names follow it */
#define TEXT_IN_MODULE 176   /* moduledata.text */

static bool is_magic(uint32_t magic)
{
	return magic == GO_MAGIC_1_18 || magic == GO_MAGIC_1_20;
}

static bool read_header_at(const struct image *image, uint64_t offset, struct go_header *header)
{
	return image_read(image, offset, header, sizeof(*header)) && is_magic(header->magic) &&
	       header->pointer_bytes == 8 && header->names >= sizeof(*header) &&
	       header->names <= MAX_HEADER_BYTES;
}

/* In position-independent code, a C linker merges the table's section into .data.rel.ro. */
static struct section find_table(const struct image *image)
{
	const struct section *merged = &image->sections[SECTION_RELOCATED_CONSTANTS];
	uint64_t words[WINDOW_WORDS];
	uint64_t end = MIN(merged->size_bytes, IMAGE_MAX_SECTION_BYTES);
	struct go_header header;
	int tries = 0;

	if (image->sections[SECTION_GO_TABLES].offset || !image->sections[SECTION_GO_BUILD].offset)
		return image->sections[SECTION_GO_TABLES];
	for (uint64_t start = 0; start < end; start += sizeof(words)) {
		size_t size_bytes = MIN(end - start, sizeof(words));

		if (!image_read(image, merged->offset + start, words, size_bytes))
			break;
		for (size_t i = 0; i < size_bytes / sizeof(*words); i++) {
			uint64_t at = start + i * sizeof(*words);

			if (is_magic((uint32_t)words[i]) && tries++ < MAX_FALSE_MAGICS &&
			    read_header_at(image, merged->offset + at, &header))
				return (struct section){ merged->address + at,
							 merged->offset + at };
		}
	}
	return (struct section){};
}

/* Some linkers leave a pointer's value to its relocation. */
static uint64_t read_pointer(const struct image *image, const struct section *section, size_t at)
{
	uint64_t pointer = 0;

	image_read(image, section->offset + at, &pointer, sizeof(pointer));
	return pointer ?: relocations_binding(image, section->address + at).address;
}

/*
 * Go 1.26 moved it from the header to the module's description. Only Go's own linker puts Go's code
 * first in .text.
 */
static uint64_t find_code_start(const struct image *image, const struct section *table)
{
	const struct section *module = &image->sections[SECTION_GO_MODULE];
	uint64_t start =
		module->offset ? read_pointer(image, module, TEXT_IN_MODULE)
			       : read_pointer(image, table, offsetof(struct go_header, code_start));

	return start ?: image->sections[SECTION_CODE].address;
}

bool go_table_read_header(struct image *image, struct go_header *header)
{
	struct go_table_place *place = &image->go_table;

	if (!place->was_sought) {
		struct section table = find_table(image);

		*place = (struct go_table_place){ true, table.offset,
						  table.offset ? find_code_start(image, &table)
							       : 0 };
	}
	if (!place->offset || !read_header_at(image, place->offset, header))
		return false;
	header->code_start = place->code_start;
	header->names += place->offset;
	header->steps += place->offset;
	header->functions += place->offset;
	return true;
}
