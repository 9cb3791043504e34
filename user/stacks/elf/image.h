/*
 * An ELF file that some process has mapped. It is kept open while it has users, since it may be
 * deleted or replaced, and only ever read with pread, since a mapping would fault if it were
 * truncated. Once it has no users it is closed, so that its disk space can be freed. What was
 * learnt about it is kept, in case it is mapped again.
 */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "base/table.h"
#include "base/vec.h"

/* A larger section is taken to be absent, so that no file can exhaust the recorder's memory. */
#define IMAGE_MAX_SECTION_BYTES (256 << 20)

#define IMAGE_MAX_CONSTANT_BYTES 128 /* by which the windows of a scan overlap */

struct symbol_table {
	uint64_t offset;
	uint64_t size_bytes;
	uint64_t names_offset;
	uint64_t names_bytes;
};

enum section_kind {
	SECTION_CODE,
	SECTION_CONSTANTS,
	SECTION_FRAMES,
	SECTION_FRAME_INDEX,
	SECTION_DWARF,
	SECTION_DEBUG_LINK,
	SECTION_SHARED_DWARF_LINK,
	SECTION_PACKED_SYMBOLS,
	SECTION_GO_TABLES,
	SECTION_GO_MODULE,
	SECTION_GO_BUILD,
	SECTION_RELOCATED_CONSTANTS,
	SECTION_RELOCATIONS,
	SECTION_PLT_RELOCATIONS,
	SECTION_USDT_NOTES,
	SECTION_USDT_BASE,
	SECTION_CUDA_KERNELS,
	SECTION_KINDS,
};

struct section {
	uint64_t address;
	uint64_t offset;
	uint64_t size_bytes; /* 0 if the file has none */
};

struct build_id {
	char hex[65]; /* empty if the file has none */
};

/* What another module has read from the file, and can read again. It goes when the file closes. */
struct image_cache {
	void *data; /* NULL until it is needed */
	void (*release)(void *data);
	uint32_t idle_rounds; /* calls of code_library_shed() since its last use */
	uint32_t times_shed;
};

/* Kept by go_table.c. */
struct go_table_place {
	bool was_sought;
	uint64_t offset; /* 0 if the file has none */
	uint64_t code_start;
	uint64_t searched_rows; /* that golang_find_layout() need not read again */
};

struct image {
	int fd; /* -1 while it is closed */
	Elf *elf;
	uint32_t users;	 /* mappings, and processes with probes in it */
	bool stays_open; /* it was named by the user, or opscope maps it too */
	struct stat status;
	char *name; /* without its directory */
	struct build_id build_id;
	uint64_t entry;
	bool has_loader; /* PT_INTERP */
	bool has_oversized_frames;
	bool has_oversized_symbols;
	vec(GElf_Phdr) segments; /* the loaded ones */
	GElf_Phdr frame_index;	 /* .eh_frame_hdr */
	struct section sections[SECTION_KINDS];
	uint64_t export_hash_offset; /* of .gnu.hash, or 0 */
	struct symbol_table exported;
	struct symbol_table all;
	struct go_table_place go_table;
	/* The image owns these two, which may be NULL. */
	struct image *debug;	    /* the file with what was stripped from this one */
	struct image *shared_dwarf; /* the file that this one's DWARF refers into */

	struct image_cache symbols;
	struct image_cache cfi;
	struct image_cache lines;
	struct table pcs;	/* struct pc_info, by address; it outlasts a close */
	struct table shortcuts; /* rules that were inferred from its code; likewise */
};

/* Takes over fd. Returns NULL if the file is not ELF for this CPU. image_free() ignores NULL. */
struct image *image_open(int fd, const char *path);
void image_free(struct image *image);

/* Each ignores NULL. The last release closes the file. */
void image_retain(struct image *image);
void image_release(struct image *image);

/* Gives a closed image the descriptor of `fresh`, a new image of the same file, which is freed. */
void image_reopen(struct image *image, struct image *fresh);

void image_cache_clear(struct image_cache *cache);

/* Frees its unwind table, until that is next needed. */
void image_shed_frames(struct image *image);

/* It has no loader, and exports nothing but the null symbol. */
static inline bool image_is_static(const struct image *image)
{
	return !image->has_loader && image->exported.size_bytes <= sizeof(Elf64_Sym);
}

/* Some libraries name a loader too, so that they can be run to print their version. */
static inline bool image_is_program(const struct image *image)
{
	return image_is_static(image) || (image->has_loader && !strstr(image->name, ".so"));
}

/* The file that holds its DWARF, which may be itself, or NULL. */
static inline const struct image *image_dwarf_file(const struct image *image)
{
	const struct image *file = image->debug ?: image;

	return file->sections[SECTION_DWARF].size_bytes ? file : NULL;
}

struct build_id build_id_of(const void *bytes, size_t size_bytes);

/* Where in the file an address of any segment is, or 0. */
uint64_t image_data_offset(const struct image *image, uint64_t address);

/* Addresses are those that the file was linked at. Each returns false outside of its code. */
bool image_offset_to_address(const struct image *image, uint64_t offset, uint64_t *address);
bool image_address_to_offset(const struct image *image, uint64_t address, uint64_t *offset);

/* Reads exactly that much from the file. */
bool image_read(const struct image *image, uint64_t offset, void *buffer, size_t size_bytes);

/* Returns true to end the scan. address is that of the window's first byte. */
typedef bool constants_visitor(void *context, const char *window, size_t size_bytes,
			       uint64_t address);

/* Visits .rodata in windows that overlap, so that any short constant is whole in one of them. */
void image_scan_constants(const struct image *image, constants_visitor *visit, void *context);

/* The first address in .rodata with these bytes, which are few, or 0. */
uint64_t image_find_constant(const struct image *image, const void *bytes, size_t size_bytes);

/* The text at an address, cut at 255 bytes. Empty if there is none. The caller frees it. */
char *image_read_text(const struct image *image, uint64_t address);

/* Returns how many bytes it read, which is fewer where the segment ends. */
size_t image_read_code(const struct image *image, uint64_t address, void *buffer,
		       size_t size_bytes);
