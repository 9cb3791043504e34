#include "stacks/elf/debug_file.h"

#include <lzma.h>
#include <sys/mman.h>

#include "base/rooted.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_PACKED_BYTES (64 << 20)
#define MAX_CHECKSUMMED_BYTES (1 << 30)

/* A file's name, a NUL, and then its checksum or build id. */
struct link_section {
	char bytes[PATH_MAX];
	size_t size_bytes;
};

static bool read_link(const struct image *image, enum section_kind kind, struct link_section *link)
{
	*link = (struct link_section){ .size_bytes = image->sections[kind].size_bytes };
	return link->size_bytes > sizeof(uint32_t) && link->size_bytes < sizeof(link->bytes) &&
	       image_read(image, image->sections[kind].offset, link->bytes, link->size_bytes) &&
	       strlen(link->bytes) < link->size_bytes;
}

static bool has_checksum(const struct image *image, uint32_t wanted)
{
	uint8_t block[65536];
	uint32_t checksum = 0;
	ssize_t got;

	if (image->status.st_size > MAX_CHECKSUMMED_BYTES)
		return false;
	for (off_t at = 0;
	     at < image->status.st_size && (got = pread(image->fd, block, sizeof(block), at)) > 0;
	     at += got)
		checksum = lzma_crc32(block, got, checksum);
	return checksum == wanted;
}

static struct image *open_if_matching(int root, const char *path, const struct build_id *id,
				      uint32_t checksum)
{
	struct image *found = image_open(rooted_read(root, path), path);

	if (found &&
	    (*id->hex ? strcmp(id->hex, found->build_id.hex) == 0 : has_checksum(found, checksum)))
		return found;
	image_free(found);
	return NULL;
}

static struct image *find_by_build_id(const struct build_id *id, int root)
{
	scoped(memory) char *path =
		string_printf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id->hex, id->hex + 2);
	scoped(fd) int own_root = rooted_root_of(getpid());

	if (!*id->hex)
		return NULL;
	return open_if_matching(root, path, id, 0) ?: open_if_matching(own_root, path, id, 0);
}

/* A link may give the stripped file's own name, so a match must also have DWARF or more symbols. */
static struct image *find_by_link(const struct image *image, int root, const char *path)
{
	static const char *const places[][2] = { { "", "" },
						 { "", ".debug/" },
						 { DEBUG_DIRECTORY, "" } };
	scoped(memory) char *directory = xstrndup(path, lbasename(path) - path);
	struct link_section link;
	uint32_t checksum;

	if (!read_link(image, SECTION_DEBUG_LINK, &link))
		return NULL;
	memcpy(&checksum, link.bytes + link.size_bytes - sizeof(checksum), sizeof(checksum));
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		scoped(memory) char *candidate =
			concat(places[i][0], directory, places[i][1], link.bytes, NULL);
		struct image *found = open_if_matching(root, candidate, &image->build_id, checksum);

		if (found && (found->sections[SECTION_DWARF].size_bytes ||
			      found->all.size_bytes > image->all.size_bytes))
			return found;
		image_free(found);
	}
	return NULL;
}

/* Fedora and its kin keep a stripped file's local symbols in it, as an xz-compressed ELF file. */
static struct image *unpack_symbols(const struct image *image)
{
	const struct section *section = &image->sections[SECTION_PACKED_SYMBOLS];
	size_t read_bytes = 0, plain_bytes = 0;
	scoped(memory) uint8_t *packed = NULL;
	scoped(memory) uint8_t *plain = NULL;
	scoped(fd) int fd = -1;

	if (!section->size_bytes || section->size_bytes > MAX_PACKED_BYTES)
		return NULL;
	packed = xmalloc(section->size_bytes);
	plain = xmalloc(MAX_PACKED_BYTES);
	fd = memfd_create("symbols", MFD_CLOEXEC);
	if (!image_read(image, section->offset, packed, section->size_bytes) ||
	    lzma_stream_buffer_decode(&(uint64_t){ 2 * MAX_PACKED_BYTES }, 0, NULL, packed,
				      &read_bytes, section->size_bytes, plain, &plain_bytes,
				      MAX_PACKED_BYTES) != LZMA_OK ||
	    write(fd, plain, plain_bytes) < 0)
		return NULL;
	return image_open(fd_take(&fd), image->name);
}

struct image *debug_file_find(const struct image *image, int root, const char *path)
{
	if (image->sections[SECTION_DWARF].size_bytes)
		return NULL;
	return FIRST_OF(find_by_build_id(&image->build_id, root), find_by_link(image, root, path),
			unpack_symbols(image));
}

struct image *debug_file_find_shared(const struct image *image, int root)
{
	struct link_section link;
	struct build_id id;
	size_t name_bytes;

	if (!read_link(image, SECTION_SHARED_DWARF_LINK, &link))
		return NULL;
	name_bytes = strlen(link.bytes) + 1;
	id = build_id_of(link.bytes + name_bytes, link.size_bytes - name_bytes);
	if (!*id.hex)
		return NULL;
	return find_by_build_id(&id, root) ?: open_if_matching(root, link.bytes, &id, 0);
}
