#include "probe/usdt.h"

#include "arch/machine.h"

#define MAX_NOTES_BYTES (16 << 20)
#define NOTE_TYPE 3
#define NOTE_OWNER "stapsdt"

/* Then the provider, the name and the arguments, each ending with a NUL. */
struct note_body {
	uint64_t address;
	uint64_t base;
	uint64_t semaphore;
};

/* An argument is its size, "@" and an operand. */
static bool parse_argument(const char *text, struct marker_argument *argument)
{
	const char *at = strchr(text, '@');

	return at && machine_parse_usdt_operand(at + 1, argument);
}

/* The kernel refuses a whole link for one odd semaphore, and must find a nop to emulate. */
static bool locate(const struct image *image, const struct note_body *body,
		   struct probe_point *point)
{
	uint64_t base = image->sections[SECTION_USDT_BASE].address,
		 shift = base && body->base ? base - body->base : 0;
	char code[sizeof(USDT_NOP)] = "";

	point->semaphore = body->semaphore ? image_data_offset(image, body->semaphore + shift) : 0;
	image_read_code(image, body->address + shift, code, sizeof(code) - 1);
	return memcmp(code, USDT_NOP, sizeof(code)) == 0 && !point->semaphore == !body->semaphore &&
	       point->semaphore % 2 == 0 &&
	       image_address_to_offset(image, body->address + shift, &point->offset);
}

usdt_site_vec usdt_find(const struct image *image, const char *provider)
{
	const struct section *section = &image->sections[SECTION_USDT_NOTES];
	size_t size_bytes = MIN(section->size_bytes, MAX_NOTES_BYTES);
	size_t head_bytes = sizeof(Elf64_Nhdr) + sizeof(NOTE_OWNER);
	scoped(memory) char *notes = xcalloc(size_bytes + 3, 1); /* a NUL for each string */
	usdt_site_vec sites = {};
	Elf64_Nhdr note;

	if (!image_read(image, section->offset, notes, size_bytes))
		return sites;
	for (size_t at = 0; at + head_bytes + sizeof(struct note_body) <= size_bytes;
	     at += head_bytes + roundup((size_t)note.n_descsz, 4)) {
		const char *owner = notes + at + head_bytes + sizeof(struct note_body);
		const char *name = strchr(owner, '\0') + 1;
		struct usdt_site site = {};
		struct note_body body;

		memcpy(&note, notes + at, sizeof(note));
		memcpy(&body, notes + at + head_bytes, sizeof(body));
		if (note.n_type != NOTE_TYPE || note.n_namesz != sizeof(NOTE_OWNER))
			return sites;
		snprintf(site.name, sizeof(site.name), "%s", name);
		site.has_argument = parse_argument(strchr(name, '\0') + 1, &site.argument);
		if (strcmp(owner, provider) == 0 && locate(image, &body, &site.point))
			vec_push(&sites, site);
	}
	return sites;
}
