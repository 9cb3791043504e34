#include "stacks/elf/image.h"

#include <fcntl.h>

#include "arch/abi.h"

#define DELETED_SUFFIX " (deleted)"
#define MAX_DYNAMIC_ENTRIES 1024
#define MAX_NOTE_BYTES 1024
#define CONSTANTS_WINDOW_BYTES (256 << 10)

void image_cache_clear(struct image_cache *cache)
{
	if (cache->data)
		cache->release(cache->data);
	cache->data = NULL;
}

static void close_file(struct image *image)
{
	image_cache_clear(&image->symbols);
	image_cache_clear(&image->cfi);
	image_cache_clear(&image->lines);
	elf_end(image->elf);
	fd_cleanup(&image->fd);
	image->elf = NULL;
	image->fd = -1;
}

static void free_one(struct image *image)
{
	if (!image)
		return;
	close_file(image);
	table_clear(&image->pcs);
	table_clear(&image->shortcuts);
	vec_free(&image->segments);
	free(image->name);
	free(image);
}

static void free_debug_files(struct image *image)
{
	if (image->debug)
		free_one(image->debug->shared_dwarf);
	free_one(image->debug);
	free_one(image->shared_dwarf);
	image->debug = image->shared_dwarf = NULL;
}

void image_free(struct image *image)
{
	if (image)
		free_debug_files(image);
	free_one(image);
}

void image_retain(struct image *image)
{
	if (image)
		image->users++;
}

void image_release(struct image *image)
{
	if (!image || --image->users || image->stays_open)
		return;
	close_file(image);
	free_debug_files(image);
}

void image_reopen(struct image *image, struct image *fresh)
{
	image->fd = fd_take(&fresh->fd);
	image->elf = fresh->elf;
	image->has_oversized_frames = fresh->has_oversized_frames;
	fresh->elf = NULL;
	image_free(fresh);
}

struct build_id build_id_of(const void *bytes, size_t size_bytes)
{
	struct build_id id = {};

	for (size_t i = 0; i < MIN(size_bytes, sizeof(id.hex) / 2); i++)
		snprintf(id.hex + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
	return id;
}

static void read_build_id(struct image *image, uint64_t offset, uint64_t size_bytes)
{
	char notes[MAX_NOTE_BYTES];
	Elf64_Nhdr note;

	size_bytes = MIN(size_bytes, sizeof(notes));
	if (!image_read(image, offset, notes, size_bytes))
		return;
	for (uint64_t at = 0, end; at + sizeof(note) <= size_bytes; at = roundup(end, 4)) {
		memcpy(&note, notes + at, sizeof(note));
		end = at + sizeof(note) + roundup((uint64_t)note.n_namesz, 4) + note.n_descsz;
		if (end <= size_bytes && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    memcmp(notes + at + sizeof(note), "GNU", 4) == 0)
			image->build_id = build_id_of(notes + end - note.n_descsz, note.n_descsz);
	}
}

/* Without section headers, the loader's own directory still leads to the exported symbols. */
static void read_dynamic(struct image *image, const GElf_Phdr *segment)
{
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES] = {};
	uint64_t symbols = 0, symbols_end = UINT64_MAX;

	image_read(image, segment->p_offset, entries,
		   MIN(segment->p_filesz, sizeof(entries) - sizeof(*entries)));
	for (const Elf64_Dyn *entry = entries; entry->d_tag; entry++) {
		if (entry->d_tag == DT_SYMTAB)
			symbols = entry->d_un.d_ptr;
		else if (entry->d_tag == DT_STRSZ)
			image->exported.names_bytes = entry->d_un.d_val;
		else if (entry->d_tag == DT_STRTAB)
			image->exported.names_offset = image_data_offset(image, entry->d_un.d_ptr);
		else if (entry->d_tag == DT_GNU_HASH)
			image->export_hash_offset = image_data_offset(image, entry->d_un.d_ptr);
	}
	/* Nothing gives the table's size, but one of the others follows it. */
	for (const Elf64_Dyn *entry = entries; entry->d_tag; entry++) {
		if ((entry->d_tag == DT_STRTAB || entry->d_tag == DT_HASH ||
		     entry->d_tag == DT_GNU_HASH || entry->d_tag == DT_VERSYM ||
		     entry->d_tag == DT_RELA) &&
		    entry->d_un.d_ptr > symbols)
			symbols_end = MIN(symbols_end, entry->d_un.d_ptr);
	}
	image->exported.offset = image_data_offset(image, symbols);
	if (symbols && symbols_end - symbols <= IMAGE_MAX_SECTION_BYTES)
		image->exported.size_bytes = symbols_end - symbols;
}

static void read_segments(struct image *image)
{
	GElf_Phdr segment, dynamic = {};

	for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			vec_push(&image->segments, segment);
		else if (segment.p_type == PT_GNU_EH_FRAME)
			image->frame_index = segment;
		else if (segment.p_type == PT_DYNAMIC)
			dynamic = segment;
		else if (segment.p_type == PT_NOTE && !*image->build_id.hex)
			read_build_id(image, segment.p_offset, segment.p_filesz);
		image->has_loader |= segment.p_type == PT_INTERP;
	}
	if (!image->exported.size_bytes)
		read_dynamic(image, &dynamic);
}

static struct symbol_table read_symbol_table(struct image *image, const GElf_Shdr *section)
{
	GElf_Shdr names;

	image->has_oversized_symbols |= section->sh_size > IMAGE_MAX_SECTION_BYTES;
	if (section->sh_size > IMAGE_MAX_SECTION_BYTES ||
	    !gelf_getshdr(elf_getscn(image->elf, section->sh_link), &names))
		return (struct symbol_table){};
	return (struct symbol_table){ section->sh_offset, section->sh_size, names.sh_offset,
				      names.sh_size };
}

static void read_section(struct image *image, const GElf_Shdr *section, const char *name)
{
	static const char *const names[SECTION_KINDS] = {
		[SECTION_CODE] = ".text",
		[SECTION_CONSTANTS] = ".rodata",
		[SECTION_FRAMES] = ".eh_frame",
		[SECTION_FRAME_INDEX] = ".eh_frame_hdr",
		[SECTION_DWARF] = ".debug_info",
		[SECTION_DEBUG_LINK] = ".gnu_debuglink",
		[SECTION_SHARED_DWARF_LINK] = ".gnu_debugaltlink",
		[SECTION_PACKED_SYMBOLS] = ".gnu_debugdata",
		[SECTION_GO_TABLES] = ".gopclntab",
		[SECTION_GO_MODULE] = ".go.module",
		[SECTION_GO_BUILD] = ".go.buildinfo",
		[SECTION_RELOCATED_CONSTANTS] = ".data.rel.ro",
		[SECTION_RELOCATIONS] = ".rela.dyn",
		[SECTION_PLT_RELOCATIONS] = ".rela.plt",
		[SECTION_USDT_NOTES] = ".note.stapsdt",
		[SECTION_USDT_BASE] = ".stapsdt.base",
		[SECTION_CUDA_KERNELS] = ".nvFatBinSegment",
	};

	if (section->sh_type == SHT_DYNSYM)
		image->exported = read_symbol_table(image, section);
	else if (section->sh_type == SHT_GNU_HASH)
		image->export_hash_offset = section->sh_offset;
	else if (section->sh_type == SHT_SYMTAB)
		image->all = read_symbol_table(image, section);
	else if (section->sh_type == SHT_NOTE && !*image->build_id.hex)
		read_build_id(image, section->sh_offset, section->sh_size);
	/* Position-independent Go programs have .data.rel.ro.gopclntab. */
	if (starts_with(name, ".data.rel.ro."))
		name += strlen(".data.rel.ro");
	for (int i = 0; i < SECTION_KINDS && section->sh_type != SHT_NOBITS; i++) {
		if (strcmp(name, names[i]) == 0 &&
		    section->sh_size >= image->sections[i].size_bytes)
			image->sections[i] = (struct section){ section->sh_addr, section->sh_offset,
							       section->sh_size };
	}
}

/* Returns false if libelf could not be trusted to read the sections' names. */
static bool read_sections(struct image *image)
{
	GElf_Shdr section;
	size_t names;

	if (elf_getshdrstrndx(image->elf, &names) != 0 ||
	    !gelf_getshdr(elf_getscn(image->elf, names), &section))
		return true;
	if (section.sh_size > IMAGE_MAX_SECTION_BYTES || section.sh_flags & SHF_COMPRESSED)
		return false;
	for (Elf_Scn *scn = NULL;
	     (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &section);)
		read_section(image, &section, elf_strptr(image->elf, names, section.sh_name) ?: "");
	return true;
}

/* Checked before libelf sees the file, as it allocates for every header that the file claims. */
static bool is_supported(const Elf64_Ehdr *header)
{
	return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == ARCH_ELF_MACHINE &&
	       header->e_phnum != PN_XNUM && (header->e_shnum || !header->e_shoff);
}

static char *name_of(const char *path)
{
	char *name = xstrdup(lbasename(path)), *suffix = strstr(name, DELETED_SUFFIX);

	if (suffix && suffix != name)
		*suffix = '\0';
	return name;
}

/* With no sections to go by, libdw reads from the unwind table to the end of the file. */
static uint64_t largest_frame_table(const struct image *image, bool has_sections)
{
	if (!has_sections || !image->sections[SECTION_FRAMES].size_bytes)
		return image->frame_index.p_filesz ? image->status.st_size : 0;
	return MAX(image->sections[SECTION_FRAMES].size_bytes,
		   image->sections[SECTION_FRAME_INDEX].size_bytes);
}

struct image *image_open(int fd, const char *path)
{
	struct image *image = xcalloc(1, sizeof(*image));
	Elf64_Ehdr header = {};
	bool has_sane_names;

	image->fd = fd;
	elf_version(EV_CURRENT);
	if (image_read(image, 0, &header, sizeof(header)) && is_supported(&header))
		image->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!image->elf || fstat(fd, &image->status) != 0) {
		image_free(image);
		return NULL;
	}
	image->name = name_of(path);
	image->entry = header.e_entry;
	has_sane_names = read_sections(image);
	read_segments(image);
	image->has_oversized_frames =
		!has_sane_names ||
		largest_frame_table(image, header.e_shnum) > IMAGE_MAX_SECTION_BYTES;
	return image;
}

/* libelf keeps what it has read until the file is closed, so it is opened and checked anew. */
void image_shed_frames(struct image *image)
{
	struct image *fresh = image_open(fcntl(image->fd, F_DUPFD_CLOEXEC, 0), image->name);

	if (!fresh)
		return;
	image_cache_clear(&image->cfi);
	elf_end(image->elf);
	close(image->fd);
	image_reopen(image, fresh);
}

uint64_t image_data_offset(const struct image *image, uint64_t address)
{
	vec_for_each(segment, &image->segments) {
		if (address - segment->p_vaddr < segment->p_filesz)
			return address - segment->p_vaddr + segment->p_offset;
	}
	return 0;
}

bool image_offset_to_address(const struct image *image, uint64_t offset, uint64_t *address)
{
	vec_for_each(segment, &image->segments) {
		if (segment->p_flags & PF_X && offset - segment->p_offset < segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return true;
		}
	}
	return false;
}

static const GElf_Phdr *code_segment(const struct image *image, uint64_t address)
{
	vec_for_each(segment, &image->segments) {
		if (segment->p_flags & PF_X && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

bool image_address_to_offset(const struct image *image, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *segment = code_segment(image, address);

	if (segment)
		*offset = address - segment->p_vaddr + segment->p_offset;
	return segment != NULL;
}

bool image_read(const struct image *image, uint64_t offset, void *buffer, size_t size_bytes)
{
	return pread(image->fd, buffer, size_bytes, (off_t)offset) == (ssize_t)size_bytes;
}

size_t image_read_code(const struct image *image, uint64_t address, void *buffer, size_t size_bytes)
{
	const GElf_Phdr *segment = code_segment(image, address);
	ssize_t got;

	if (!segment)
		return 0;
	address -= segment->p_vaddr;
	got = pread(image->fd, buffer, MIN(size_bytes, segment->p_filesz - address),
		    (off_t)(segment->p_offset + address));
	return MAX(got, 0);
}

void image_scan_constants(const struct image *image, constants_visitor *visit, void *context)
{
	const struct section *constants = &image->sections[SECTION_CONSTANTS];
	uint64_t size_bytes = MIN(constants->size_bytes, IMAGE_MAX_SECTION_BYTES);
	scoped(memory) char *window = xmalloc(CONSTANTS_WINDOW_BYTES);

	for (uint64_t done = 0; done < size_bytes;
	     done += CONSTANTS_WINDOW_BYTES - IMAGE_MAX_CONSTANT_BYTES) {
		ssize_t got =
			pread(image->fd, window, MIN(CONSTANTS_WINDOW_BYTES, size_bytes - done),
			      (off_t)(constants->offset + done));

		if (got <= 0 || visit(context, window, got, constants->address + done))
			return;
	}
}

struct constant_search {
	const void *bytes;
	size_t size_bytes;
	uint64_t address;
};

static bool search_window(void *context, const char *window, size_t size_bytes, uint64_t address)
{
	struct constant_search *search = context;
	const char *found = memmem(window, size_bytes, search->bytes, search->size_bytes);

	if (found)
		search->address = address + (found - window);
	return found != NULL;
}

uint64_t image_find_constant(const struct image *image, const void *bytes, size_t size_bytes)
{
	struct constant_search search = { bytes, size_bytes };

	image_scan_constants(image, search_window, &search);
	return search.address;
}

char *image_read_text(const struct image *image, uint64_t address)
{
	uint64_t offset = image_data_offset(image, address);
	char text[256] = "";

	if (!offset || pread(image->fd, text, sizeof(text) - 1, (off_t)offset) <= 0)
		return xstrdup("");
	return xstrdup(text);
}
