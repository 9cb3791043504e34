#include "stacks/elf/golang.h"

#include "arch/machine.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define MAX_NAME_BYTES 2048
#define MAX_STEP_BYTES 16384

enum function_flag {
	FUNCTION_IS_FIRST = 1 << 0,
	FUNCTION_SWITCHES_STACKS = 1 << 1,
};

/* The tables' offsets are from this header. */
struct go_header {
	uint32_t magic;
	uint8_t padding[2], instruction_bytes, pointer_bytes;
	uint64_t function_count, file_count, code_start;
	uint64_t names, units, files, steps, functions;
};

struct go_row {
	uint32_t start;	   /* from code_start */
	uint32_t function; /* from the functions table */
};

struct go_function {
	uint32_t start, name, arguments, defer_return, frame_steps, file_steps, line_steps,
		data_count, unit;
	uint8_t rest[8]; /* the flags are the second byte, or the sixth from 1.20 */
};

static bool find_function(const struct image *image, uint64_t table, const struct go_header *header,
			  uint64_t offset, struct go_function *function)
{
	struct go_row rows[2];

	for (uint64_t low = 0, high = header->function_count; low < high;) {
		uint64_t middle = low + (high - low) / 2;

		if (!image_read(image, table + header->functions + middle * sizeof(*rows), rows,
				sizeof(rows)))
			return false;
		if (offset < rows[0].start)
			high = middle;
		else if (offset >= rows[1].start)
			low = middle + 1;
		else
			return image_read(image, table + header->functions + rows[0].function,
					  function, sizeof(*function));
	}
	return false;
}

static uint32_t take_varint(const uint8_t **at)
{
	uint32_t value = 0;

	for (int shift = 0; shift < 32; shift += 7) {
		value |= (uint32_t)(**at & 0x7f) << shift;
		if (*(*at)++ < 0x80)
			break;
	}
	return value;
}

/* Each step is a change of the value, zigzag-encoded, and how many bytes of code it holds for. */
static int64_t frame_bytes_at(const struct image *image, uint64_t steps, uint64_t offset)
{
	uint8_t bytes[MAX_STEP_BYTES + 16] = {};
	int64_t value = -1;
	uint64_t end = 0;

	if (pread(image->fd, bytes, MAX_STEP_BYTES, (off_t)steps) <= 0)
		return -1;
	for (const uint8_t *at = bytes; at < bytes + MAX_STEP_BYTES && (*at || at == bytes);) {
		uint32_t change = take_varint(&at);

		value += change & 1 ? ~(int64_t)(change >> 1) : change >> 1;
		end += take_varint(&at);
		if (offset < end)
			return value;
	}
	return -1;
}

static struct unwind_rule rule_of(uint8_t flags, int64_t frame_bytes)
{
	if (flags & FUNCTION_IS_FIRST)
		return (struct unwind_rule){ .flags = RULE_OUTERMOST };
	if (flags & FUNCTION_SWITCHES_STACKS || frame_bytes < 0 || frame_bytes > INT32_MAX - 8)
		return (struct unwind_rule){ .flags = RULE_NONE };
	return machine_fixed_frame_rule((int32_t)frame_bytes);
}

char *golang_find(const struct image *image, uint64_t address, struct unwind_rule *rule)
{
	uint64_t table = image->sections[SECTION_GO_TABLES].offset, offset;
	char name[MAX_NAME_BYTES] = "";
	struct go_function function;
	struct go_header header;

	if (!table || !image_read(image, table, &header, sizeof(header)) ||
	    (header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20))
		return NULL;
	offset = address - (header.code_start ?: image->sections[SECTION_CODE].address);
	if (!find_function(image, table, &header, offset, &function) ||
	    pread(image->fd, name, sizeof(name) - 1,
		  (off_t)(table + header.names + function.name)) <= 0)
		return NULL;
	*rule = rule_of(function.rest[header.magic == MAGIC_1_18 ? 1 : 5],
			function.frame_steps
				? frame_bytes_at(image, table + header.steps + function.frame_steps,
						 offset - function.start)
				: -1);
	return xstrdup(name);
}
