/*
 * An ELF file that some process has mapped. It is kept open, since it may be deleted or replaced,
 * and only ever read with pread, since a mapping would fault if it were truncated.
 */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "base/proc.h"
#include "base/table.h"

/* A larger section is taken to be absent, so that no file can exhaust the recorder's memory. */
#define IMAGE_MAX_SECTION_BYTES (256 << 20)

struct symbol_table {
	uint64_t offset;
	uint64_t size_bytes;
	uint64_t names_offset;
	uint64_t names_bytes;
};

struct image {
	int fd;
	Elf *elf;
	struct stat status;
	char *name; /* without its directory */
	uint64_t entry;
	bool has_interpreter;
	bool has_oversized_frames;
	vec(GElf_Phdr) segments;     /* the loaded ones */
	GElf_Phdr frame_index;	     /* .eh_frame_hdr */
	GElf_Shdr constants;	     /* .rodata */
	uint64_t export_hash_offset; /* of .gnu.hash, or 0 */
	struct symbol_table exported;
	struct symbol_table all;

	/* Filled in on first use, by the modules that read them. */
	struct symbol_index *symbols;
	struct cfi *cfi;
	struct table points;
	struct table shortcuts;
};

struct image_set {
	struct table by_inode;
	vec(struct image *) images;
	struct image *vdso;
};

void image_set_cleanup(struct image_set *set);

/* Each returns NULL if the file cannot be opened or is not x86-64 ELF. The set owns the image. */
struct image *image_of_mapping(struct image_set *set, pid_t pid,
			       const struct proc_mapping *mapping);
struct image *image_of_path(struct image_set *set, const char *path);

/* Addresses are those that the file was linked at. Each returns false outside of its code. */
bool image_offset_to_address(const struct image *image, uint64_t offset, uint64_t *address);
bool image_address_to_offset(const struct image *image, uint64_t address, uint64_t *offset);

/* Reads exactly that much from the file. */
bool image_read(const struct image *image, uint64_t offset, void *buffer, size_t size_bytes);

/* Returns how many bytes it read, which is fewer where the segment ends. */
size_t image_read_code(const struct image *image, uint64_t address, void *buffer,
		       size_t size_bytes);
