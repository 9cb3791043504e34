#include "stacks/relocations.h"

#define BATCH 4096
#define MAX_IMPORT_NAME_BYTES 64

static uint64_t target_of(const struct image *image, const Elf64_Rela *entry)
{
	uint32_t type = ELF64_R_TYPE(entry->r_info);
	Elf64_Sym symbol;

	if (type == R_X86_64_RELATIVE)
		return entry->r_addend;
	if ((type != R_X86_64_64 && type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
	    !image_read(image, image->exported.offset + ELF64_R_SYM(entry->r_info) * sizeof(symbol),
			&symbol, sizeof(symbol)) ||
	    symbol.st_shndx == SHN_UNDEF)
		return 0;
	return symbol.st_value + entry->r_addend;
}

typedef void entry_visitor(const struct image *image, const Elf64_Rela *entry, void *context);

static void each_entry(const struct image *image, enum section_kind kind, entry_visitor *visit,
		       void *context)
{
	const struct section *section = &image->sections[kind];
	size_t count = MIN(section->size_bytes, IMAGE_MAX_SECTION_BYTES) / sizeof(Elf64_Rela);
	scoped(memory) Elf64_Rela *batch = xmalloc(BATCH * sizeof(*batch));

	for (size_t done = 0; done < count; done += BATCH) {
		size_t taken = MIN(BATCH, count - done);

		if (!image_read(image, section->offset + done * sizeof(*batch), batch,
				taken * sizeof(*batch)))
			return;
		for (size_t i = 0; i < taken; i++)
			visit(image, &batch[i], context);
	}
}

struct target_search {
	uint64_t slot; /* or 0 for all */
	relocation_vec *found;
};

static void add_target(const struct image *image, const Elf64_Rela *entry, void *context)
{
	const struct target_search *search = context;
	uint64_t target =
		!search->slot || entry->r_offset == search->slot ? target_of(image, entry) : 0;

	if (target)
		vec_push(search->found, { entry->r_offset, target });
}

static void read_section(const struct image *image, enum section_kind kind, uint64_t slot,
			 relocation_vec *relocations)
{
	each_entry(image, kind, add_target, &(struct target_search){ slot, relocations });
}

struct import_search {
	import_visitor *visit;
	void *context;
};

static void visit_import(const struct image *image, const Elf64_Rela *entry, void *context)
{
	const struct import_search *search = context;
	uint32_t type = ELF64_R_TYPE(entry->r_info);
	char name[MAX_IMPORT_NAME_BYTES] = "";
	Elf64_Sym symbol;

	if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
	    image_read(image, image->exported.offset + ELF64_R_SYM(entry->r_info) * sizeof(symbol),
		       &symbol, sizeof(symbol)) &&
	    symbol.st_shndx == SHN_UNDEF &&
	    image_read(image, image->exported.names_offset + symbol.st_name, name,
		       sizeof(name) - 1))
		search->visit(search->context, name, entry->r_offset);
}

void relocations_each_import(const struct image *image, import_visitor *visit, void *context)
{
	struct import_search search = { visit, context };

	each_entry(image, SECTION_PLT_RELOCATIONS, visit_import, &search);
	each_entry(image, SECTION_RELOCATIONS, visit_import, &search);
}

static int compare_slots(const void *a, const void *b)
{
	return COMPARE(((const struct relocation *)a)->slot, ((const struct relocation *)b)->slot);
}

relocation_vec relocations_read(const struct image *image)
{
	relocation_vec relocations = {};

	read_section(image, SECTION_RELOCATIONS, 0, &relocations);
	vec_sort(&relocations, compare_slots);
	return relocations;
}

uint64_t relocations_find(const relocation_vec *relocations, uint64_t slot)
{
	size_t count = vec_count_until(relocations, slot, slot);

	return count && relocations->items[count - 1].slot == slot
		       ? relocations->items[count - 1].target
		       : 0;
}

uint64_t relocations_target(const struct image *image, uint64_t slot)
{
	scoped(vec) relocation_vec found = {};

	read_section(image, SECTION_PLT_RELOCATIONS, slot, &found);
	if (!found.count)
		read_section(image, SECTION_RELOCATIONS, slot, &found);
	return found.count ? found.items[0].target : 0;
}
