#include "probe/usdt.h"

#define MAX_NOTES_BYTES (16 << 20)
#define NOTE_TYPE 3
#define NOTE_OWNER "stapsdt"
#define NOP 0x90

/* Then the provider, the name and the arguments, each ending with a NUL. */
struct note_body {
	uint64_t address;
	uint64_t base;
	uint64_t semaphore;
};

/* As "rax", "eax" or "r8d". */
static bool parse_register(const char *name, __u8 *slot)
{
	static const char *const stems[] = {
		[SLOT_R15] = "15", [SLOT_R14] = "14", [SLOT_R13] = "13", [SLOT_R12] = "12",
		[SLOT_RBP] = "bp", [SLOT_RBX] = "bx", [SLOT_R11] = "11", [SLOT_R10] = "10",
		[SLOT_R9] = "9",   [SLOT_R8] = "8",   [SLOT_RAX] = "ax", [SLOT_RCX] = "cx",
		[SLOT_RDX] = "dx", [SLOT_RSI] = "si", [SLOT_RDI] = "di", [SLOT_RSP] = "sp",
	};

	for (*slot = 0; *name && *slot < ARRAY_SIZE(stems); ++*slot) {
		if (stems[*slot] && starts_with(name + 1, stems[*slot]))
			return true;
	}
	return false;
}

/* As "-4@$2", "-4@%ebx" or "8@112(%rsp)". */
static bool parse_argument(const char *text, struct marker_argument *argument)
{
	const char *operand = strchr(text, '@');
	char *rest;
	long offset;

	if (!operand)
		return false;
	operand++;
	offset = strtol(operand + (*operand == '$'), &rest, 10);
	argument->offset = (__s16)offset;
	argument->place = *operand == '$'   ? ARGUMENT_CONSTANT
			  : *operand == '%' ? ARGUMENT_IN_REGISTER
					    : ARGUMENT_IN_MEMORY;
	if (argument->offset != offset || argument->place == ARGUMENT_CONSTANT)
		return argument->offset == offset;
	if (argument->place == ARGUMENT_IN_REGISTER)
		return parse_register(rest + 1, &argument->slot);
	return starts_with(rest, "(%") && rest[strcspn(rest, ",)")] == ')' &&
	       parse_register(rest + 2, &argument->slot);
}

/* The kernel refuses a whole link for one odd semaphore, and must find a nop to emulate. */
static bool locate(const struct image *image, const struct note_body *body,
		   struct probe_point *point)
{
	uint64_t base = image->sections[SECTION_USDT_BASE].address,
		 shift = base && body->base ? base - body->base : 0;
	uint8_t opcode = 0;

	point->semaphore = body->semaphore ? image_data_offset(image, body->semaphore + shift) : 0;
	image_read_code(image, body->address + shift, &opcode, 1);
	return opcode == NOP && !point->semaphore == !body->semaphore &&
	       point->semaphore % 2 == 0 &&
	       image_address_to_offset(image, body->address + shift, &point->offset);
}

void usdt_each(const struct image *image, const char *provider, usdt_visitor *visit, void *context)
{
	const struct section *section = &image->sections[SECTION_USDT_NOTES];
	size_t size_bytes = MIN(section->size_bytes, MAX_NOTES_BYTES);
	size_t head_bytes = sizeof(Elf64_Nhdr) + sizeof(NOTE_OWNER);
	scoped(memory) char *notes =
		xcalloc(size_bytes + 3, 1); /* so that three strings always end */
	Elf64_Nhdr note;

	if (!image_read(image, section->offset, notes, size_bytes))
		return;
	for (size_t at = 0; at + head_bytes + sizeof(struct note_body) <= size_bytes;
	     at += head_bytes + roundup((size_t)note.n_descsz, 4)) {
		const char *owner = notes + at + head_bytes + sizeof(struct note_body);
		struct usdt_site site = { .name = strchr(owner, '\0') + 1 };
		struct note_body body;

		memcpy(&note, notes + at, sizeof(note));
		memcpy(&body, notes + at + head_bytes, sizeof(body));
		if (note.n_type != NOTE_TYPE || note.n_namesz != sizeof(NOTE_OWNER))
			return;
		site.has_argument = parse_argument(strchr(site.name, '\0') + 1, &site.argument);
		if (strcmp(owner, provider) == 0 && locate(image, &body, &site.point))
			visit(context, &site);
	}
}
