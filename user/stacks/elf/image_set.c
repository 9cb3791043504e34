#include "stacks/elf/image_set.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/mounts.h"
#include "base/rooted.h"
#include "stacks/elf/debug_file.h"

struct inode_key {
	uint64_t device;
	uint64_t inode;
};

void image_set_cleanup(struct image_set *set)
{
	vec_for_each(image, &set->images)
		image_free(*image);
	vec_free(&set->images);
	table_clear(&set->by_inode);
}

static struct image *keep(struct image_set *set, struct image *image)
{
	return image ? *vec_push(&set->images, image) : NULL;
}

static bool is_same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool is_same_content(const struct stat *a, const struct stat *b)
{
	return a->st_size == b->st_size && is_same_time(a->st_mtim, b->st_mtim);
}

/* While an image was closed, its inode's number may have gone to a new file of the same size. */
static bool is_same_file(const struct image *closed, const struct image *fresh)
{
	return is_same_content(&closed->status, &fresh->status) &&
	       is_same_time(closed->status.st_ctim, fresh->status.st_ctim) &&
	       strcmp(closed->build_id.hex, fresh->build_id.hex) == 0;
}

/* Debug files are looked for at once, while the root of tid is still there. */
static void open_debug_files(struct image *image, pid_t tid, const char *path)
{
	scoped(fd) int root = rooted_root_of(tid);
	struct image *dwarf;

	image->debug = debug_file_find(image, root, path);
	dwarf = image->debug ?: image;
	dwarf->shared_dwarf = debug_file_find_shared(dwarf, root);
	if (image->debug)
		mounts_unpin(image->debug->fd, tid);
	if (dwarf->shared_dwarf)
		mounts_unpin(dwarf->shared_dwarf->fd, tid);
}

static struct image *image_of_handle(struct image_set *set, int handle, pid_t tid, const char *path)
{
	struct image **known, *fresh;
	struct stat status;

	if (fstat(handle, &status) != 0)
		return NULL;
	known = table_get(&set->by_inode, (&(struct inode_key){ status.st_dev, status.st_ino }),
			  struct image *);
	if (*known && (*known)->fd >= 0 && is_same_content(&(*known)->status, &status))
		return *known;
	fresh = image_open(rooted_read_handle(handle), path);
	if (!fresh)
		return *known = NULL;
	mounts_unpin(fresh->fd, tid);
	if (*known && (*known)->fd < 0 && is_same_file(*known, fresh))
		image_reopen(*known, fresh);
	else
		*known = keep(set, fresh);
	open_debug_files(*known, tid, path);
	return *known;
}

struct image *image_of_path(struct image_set *set, const char *path)
{
	scoped(fd) int handle = open(path, O_PATH | O_CLOEXEC);
	scoped(memory) char *real_path = resolve_path(path);
	struct image *image = image_of_handle(set, handle, getpid(), real_path);

	if (image)
		image->stays_open = true;
	return image;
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
		set->vdso = keep(set, image_open(fd_take(&fd), "[vdso]"));
	if (set->vdso)
		set->vdso->stays_open = true;
	return set->vdso;
}

static int handle_by_address(pid_t tid, const struct proc_mapping *mapping)
{
	scoped(memory) char *path =
		string_printf("/proc/%d/map_files/%lx-%lx", tid, mapping->start, mapping->end);

	return open(path, O_PATH | O_CLOEXEC);
}

static int handle_by_name(pid_t tid, const struct proc_mapping *mapping)
{
	scoped(fd) int root = rooted_root_of(tid);

	return rooted_handle(root, mapping->path);
}

/* Overlay file systems report one device in mappings and another to stat. */
static bool is_mapped_file(int handle, const struct proc_mapping *mapping, bool needs_device)
{
	struct stat status;

	return fstat(handle, &status) == 0 && status.st_ino == mapping->inode &&
	       (!needs_device || status.st_dev == mapping->device);
}

bool image_is_still_mapped(const struct image *image, pid_t pid, uint64_t start, uint64_t end)
{
	struct proc_mapping mapping = { start, end, .inode = image->status.st_ino };
	scoped(fd) int handle = handle_by_address(pid, &mapping);

	return is_mapped_file(handle, &mapping, false);
}

/* The process has ended. Its root may not have been ours, so the device must match too. */
static struct image *image_of_past_mapping(struct image_set *set,
					   const struct proc_mapping *mapping)
{
	scoped(fd) int handle = handle_by_name(getpid(), mapping);
	struct image **known;

	if (is_mapped_file(handle, mapping, true))
		return image_of_handle(set, handle, getpid(), mapping->path);
	known = table_find(&set->by_inode,
			   (&(struct inode_key){ mapping->device, mapping->inode }));
	return known && *known && (*known)->fd >= 0 ? *known : NULL;
}

struct image *image_of_mapping(struct image_set *set, pid_t pid, const struct proc_mapping *mapping)
{
	scoped(fd) int mapped = -1;
	scoped(fd) int named = -1;

	if (strcmp(mapping->path, "[vdso]") == 0)
		return mapping->start > UINT32_MAX ? image_of_vdso(set) : NULL;
	if (!mapping->inode)
		return NULL;
	mapped = handle_by_address(pid, mapping);
	if (mapped < 0) {
		pid = proc_live_thread(pid);
		mapped = handle_by_address(pid, mapping);
	}
	if (is_mapped_file(mapped, mapping, false))
		return image_of_handle(set, mapped, pid, mapping->path);
	named = handle_by_name(pid, mapping);
	if (is_mapped_file(named, mapping, false))
		return image_of_handle(set, named, pid, mapping->path);
	return image_of_past_mapping(set, mapping);
}
