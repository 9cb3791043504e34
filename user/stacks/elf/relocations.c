#include "stacks/elf/relocations.h"

#include "arch/abi.h"

#define BATCH 4096
#define MAX_IMPORT_NAME_BYTES 64

typedef void entry_visitor(void *context, const struct image *image, const Elf64_Rela *entry);

static bool read_symbol(const struct image *image, const Elf64_Rela *entry, Elf64_Sym *symbol)
{
	uint32_t type = ELF64_R_TYPE(entry->r_info);

	return (type == RELOCATION_ABSOLUTE || type == RELOCATION_JUMP_SLOT ||
		type == RELOCATION_GLOB_DAT) &&
	       image_read(image,
			  image->exported.offset + ELF64_R_SYM(entry->r_info) * sizeof(*symbol),
			  symbol, sizeof(*symbol));
}

static uint64_t target_of(const struct image *image, const Elf64_Rela *entry)
{
	Elf64_Sym symbol;

	if (ELF64_R_TYPE(entry->r_info) == RELOCATION_RELATIVE)
		return entry->r_addend;
	if (!read_symbol(image, entry, &symbol) || symbol.st_shndx == SHN_UNDEF)
		return 0;
	/* In the other kinds, an addend only says where the PLT stub is. */
	return symbol.st_value +
	       (ELF64_R_TYPE(entry->r_info) == RELOCATION_ABSOLUTE ? entry->r_addend : 0);
}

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
			visit(context, image, &batch[i]);
	}
}

static void add_relocation(void *relocations, const struct image *image, const Elf64_Rela *entry)
{
	uint64_t target = target_of(image, entry);

	if (target)
		vec_push((relocation_vec *)relocations, { entry->r_offset, target });
}

struct import_search {
	import_visitor *visit;
	void *context;
};

static void visit_import(void *context, const struct image *image, const Elf64_Rela *entry)
{
	const struct import_search *search = context;
	char name[MAX_IMPORT_NAME_BYTES] = "";
	Elf64_Sym symbol;

	if (ELF64_R_TYPE(entry->r_info) != RELOCATION_ABSOLUTE &&
	    read_symbol(image, entry, &symbol) && symbol.st_shndx == SHN_UNDEF &&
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

	each_entry(image, SECTION_RELOCATIONS, add_relocation, &relocations);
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

static void match_slot(void *wanted, const struct image *image, const Elf64_Rela *entry)
{
	if (entry->r_offset == ((Elf64_Rela *)wanted)->r_offset)
		*(Elf64_Rela *)wanted = *entry;
}

struct slot_binding relocations_binding(const struct image *image, uint64_t slot)
{
	Elf64_Rela entry = { .r_offset = slot };
	struct slot_binding binding = {};
	Elf64_Sym symbol;

	each_entry(image, SECTION_PLT_RELOCATIONS, match_slot, &entry);
	if (!entry.r_info)
		each_entry(image, SECTION_RELOCATIONS, match_slot, &entry);
	if (ELF64_R_TYPE(entry.r_info) == RELOCATION_IRELATIVE)
		return (struct slot_binding){ entry.r_addend, .is_resolver = true };
	binding.address = target_of(image, &entry);
	if (read_symbol(image, &entry, &symbol)) {
		binding.is_resolver = ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
		image_read(image, image->exported.names_offset + symbol.st_name, binding.name,
			   sizeof(binding.name) - 1);
	}
	return binding;
}
