#include "stacks/image.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "stacks/cfi.h"
#include "stacks/symbols.h"

#define DELETED_SUFFIX " (deleted)"

struct inode_key {
	uint64_t device;
	uint64_t inode;
};

static void image_free(struct image *image)
{
	symbols_free(image->symbols);
	cfi_free(image->cfi);
	table_clear(&image->points);
	table_clear(&image->shortcuts);
	vec_free(&image->segments);
	elf_end(image->elf);
	close(image->fd);
	free(image->name);
	free(image);
}

void image_set_cleanup(struct image_set *set)
{
	vec_for_each(image, &set->images)
		image_free(*image);
	vec_free(&set->images);
	table_clear(&set->by_inode);
}

static void read_segments(struct image *image)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			vec_push(&image->segments, segment);
		else if (segment.p_type == PT_GNU_EH_FRAME)
			image->frame_index = segment;
		image->has_interpreter |= segment.p_type == PT_INTERP;
	}
	image->has_oversized_frames = image->frame_index.p_filesz > IMAGE_MAX_SECTION_BYTES;
}

static struct symbol_table read_symbol_table(Elf *elf, const GElf_Shdr *section)
{
	GElf_Shdr names;

	if (section->sh_size > IMAGE_MAX_SECTION_BYTES ||
	    !gelf_getshdr(elf_getscn(elf, section->sh_link), &names))
		return (struct symbol_table){};
	return (struct symbol_table){ section->sh_offset, section->sh_size, names.sh_offset,
				      names.sh_size };
}

static void read_sections(struct image *image)
{
	GElf_Shdr section;
	size_t names;

	if (elf_getshdrstrndx(image->elf, &names) != 0 ||
	    !gelf_getshdr(elf_getscn(image->elf, names), &section))
		return;
	if (section.sh_size > IMAGE_MAX_SECTION_BYTES || section.sh_flags & SHF_COMPRESSED) {
		image->has_oversized_frames = true;
		return;
	}
	for (Elf_Scn *scn = NULL;
	     (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &section);) {
		const char *name = elf_strptr(image->elf, names, section.sh_name) ?: "";

		if (section.sh_type == SHT_DYNSYM)
			image->exported = read_symbol_table(image->elf, &section);
		else if (section.sh_type == SHT_GNU_HASH)
			image->export_hash_offset = section.sh_offset;
		else if (section.sh_type == SHT_SYMTAB)
			image->all = read_symbol_table(image->elf, &section);
		else if (strcmp(name, ".rodata") == 0)
			image->constants = section;
		else if (starts_with(name, ".eh_frame"))
			image->has_oversized_frames |= section.sh_size > IMAGE_MAX_SECTION_BYTES;
	}
}

/* Checked before libelf sees the file, as it allocates for every header that the file claims. */
static bool is_supported(const Elf64_Ehdr *header)
{
	return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64 &&
	       header->e_phnum != PN_XNUM && (header->e_shnum || !header->e_shoff);
}

static char *name_of(const char *path)
{
	char *name = xstrdup(lbasename(path)), *suffix = strstr(name, DELETED_SUFFIX);

	if (suffix && suffix != name)
		*suffix = '\0';
	return name;
}

/* Takes over fd. */
static struct image *add_image(struct image_set *set, int fd, const char *path)
{
	struct image *image = xcalloc(1, sizeof(*image));
	Elf64_Ehdr header = {};

	image->fd = fd;
	elf_version(EV_CURRENT);
	if (pread(fd, &header, sizeof(header), 0) == sizeof(header) && is_supported(&header))
		image->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!image->elf || fstat(fd, &image->status) != 0) {
		image_free(image);
		return NULL;
	}
	image->name = name_of(path);
	image->entry = header.e_entry;
	read_segments(image);
	read_sections(image);
	vec_push(&set->images, image);
	return image;
}

static bool is_same_content(const struct stat *a, const struct stat *b)
{
	return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
	       a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* handle is an O_PATH descriptor: opening a device or a FIFO for reading could do anything. */
static struct image *image_of_handle(struct image_set *set, int handle, const char *path)
{
	scoped(memory) char *link = string_printf("/proc/self/fd/%d", handle);
	struct image **known;
	struct stat status;
	int fd;

	if (fstat(handle, &status) != 0 || !S_ISREG(status.st_mode))
		return NULL;
	known = table_get(&set->by_inode, (&(struct inode_key){ status.st_dev, status.st_ino }),
			  struct image *);
	if (*known && is_same_content(&(*known)->status, &status))
		return *known;
	fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return *known = fd < 0 ? NULL : add_image(set, fd, path);
}

struct image *image_of_path(struct image_set *set, const char *path)
{
	scoped(fd) int handle = open(path, O_PATH | O_CLOEXEC);
	scoped(memory) char *real_path = realpath(path, NULL);

	return image_of_handle(set, handle, real_path ?: path);
}

/* Every 64-bit process has the same vdso, so ours will do. */
static struct image *image_of_vdso(struct image_set *set)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	scoped(fd) int fd = -1;

	if (set->vdso || !header)
		return set->vdso;
	fd = memfd_create("vdso", MFD_CLOEXEC);
	if (write(fd, header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize) > 0)
		set->vdso = add_image(set, fd_take(&fd), "[vdso]");
	return set->vdso;
}

static int open_mapped(pid_t tid, const struct proc_mapping *mapping)
{
	scoped(memory) char *path =
		string_printf("/proc/%d/map_files/%lx-%lx", tid, mapping->start, mapping->end);

	return open(path, O_PATH | O_CLOEXEC);
}

static int open_under_root(pid_t tid, const struct proc_mapping *mapping)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	scoped(memory) char *root_path = string_printf("/proc/%d/root", tid);
	scoped(fd) int root = open(root_path, O_PATH | O_CLOEXEC);

	return (int)syscall(SYS_openat2, root, mapping->path, &how, sizeof(how));
}

/* Overlay file systems report one device in mappings and another to stat. */
static bool is_mapped_file(int handle, const struct proc_mapping *mapping, bool needs_device)
{
	struct stat status;

	return fstat(handle, &status) == 0 && status.st_ino == mapping->inode &&
	       (!needs_device || status.st_dev == mapping->device);
}

/* For a process that has already ended. Its root may not be ours, so the device must match too. */
static struct image *image_of_past_mapping(struct image_set *set,
					   const struct proc_mapping *mapping)
{
	scoped(fd) int handle = open_under_root(getpid(), mapping);
	struct image **known;

	if (is_mapped_file(handle, mapping, true))
		return image_of_handle(set, handle, mapping->path);
	known = table_find(&set->by_inode,
			   (&(struct inode_key){ mapping->device, mapping->inode }));
	return known ? *known : NULL;
}

struct image *image_of_mapping(struct image_set *set, pid_t pid, const struct proc_mapping *mapping)
{
	scoped(fd) int mapped = -1;
	scoped(fd) int named = -1;
	pid_t tid;

	if (strcmp(mapping->path, "[vdso]") == 0)
		return mapping->start > UINT32_MAX ? image_of_vdso(set) : NULL;
	if (!mapping->inode)
		return NULL;
	tid = proc_live_thread(pid);
	mapped = open_mapped(tid, mapping);
	if (is_mapped_file(mapped, mapping, false))
		return image_of_handle(set, mapped, mapping->path);
	named = open_under_root(tid, mapping);
	if (is_mapped_file(named, mapping, false))
		return image_of_handle(set, named, mapping->path);
	return image_of_past_mapping(set, mapping);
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
