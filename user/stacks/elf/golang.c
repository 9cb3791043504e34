#include "stacks/elf/golang.h"

#include "arch/go_runtime.h"
#include "arch/machine.h"
#include "stacks/elf/go_table.h"

#define MAX_NAME_BYTES 2048
#define MAX_STEP_BYTES 16384
#define MAX_SWITCHER_BYTES 1024
/* The runtime comes early in the table, after the few packages that it imports. */
#define MAX_RUNTIME_FUNCTIONS 8192

enum function_flag {
	FUNCTION_IS_FIRST = 1 << 0,
	FUNCTION_SWITCHES_STACKS = 1 << 1,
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

/* A function's row and the next, which starts where the function ends. */
static bool read_rows(const struct image *image, const struct go_header *header, uint64_t index,
		      struct go_row rows[2])
{
	return image_read(image, header->functions + index * sizeof(*rows), rows,
			  2 * sizeof(*rows));
}

static uint8_t flags_of(const struct go_header *header, const struct go_function *function)
{
	return function->rest[header->magic == GO_MAGIC_1_18 ? 1 : 5];
}

static bool find_function(const struct image *image, const struct go_header *header,
			  uint64_t offset, struct go_function *function)
{
	struct go_row rows[2];

	for (uint64_t low = 0, high = header->function_count; low < high;) {
		uint64_t middle = low + (high - low) / 2;

		if (!read_rows(image, header, middle, rows))
			return false;
		if (offset < rows[0].start)
			high = middle;
		else if (offset >= rows[1].start)
			low = middle + 1;
		else
			return image_read(image, header->functions + rows[0].function, function,
					  sizeof(*function));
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

/* As the name is in the table, where assembly that Go code calls may have a suffix. */
static bool is_named(const char *name, const char *wanted)
{
	return starts_with(name, wanted) &&
	       (!name[strlen(wanted)] || strcmp(name + strlen(wanted), ".abi0") == 0);
}

/* Of the functions that leave a goroutine's stack for the thread's, and save it in the g. */
static const struct {
	const char *name;
	uint8_t flags, link; /* of its rule, while it is away */
} switchers[] = {
	{ "runtime.systemstack", .link = LINK_RETURNS },
	{ "runtime.asmcgocall", .link = LINK_RETURNS },
	{ "runtime.morestack", .link = LINK_RESUMES },
	/* It hands its goroutine to the scheduler, and never returns. */
	{ "runtime.mcall", .flags = RULE_OUTERMOST },
};

/* `frame` is the rule by the table, which holds only until the function loads the stack pointer. */
static struct unwind_rule rule_in_switch(const struct image *image, const char *name,
					 uint64_t start, uint64_t address, struct unwind_rule frame)
{
	uint8_t code[MAX_SWITCHER_BYTES];
	unsigned int switches = go_runtime_count_switches(
		code, image_read_code(image, start, code, MIN(address - start, sizeof(code))));

	/* Its callers are C's, at a place on the system stack that only the runtime knows. */
	if (is_named(name, "runtime.cgocallback"))
		return (struct unwind_rule){ .flags = RULE_NONE };
	for (size_t i = 0; i < ARRAY_SIZE(switchers) && switches <= 1; i++) {
		if (!is_named(name, switchers[i].name))
			continue;
		if (switches) {
			frame.flags = switchers[i].flags;
			frame.link = switchers[i].link;
		}
		return frame;
	}
	return (struct unwind_rule){ .flags = RULE_DECODED };
}

static struct unwind_rule rule_of(const char *name, int64_t frame_bytes)
{
	struct unwind_rule rule;

	if (frame_bytes < 0 || frame_bytes > INT32_MAX - 8)
		return (struct unwind_rule){ .flags = RULE_NONE };
	rule = machine_fixed_frame_rule((int32_t)frame_bytes);
	/* A signal handler has made it look called, from whatever instruction it interrupted. */
	if (is_named(name, "runtime.asyncPreempt"))
		rule.flags |= RULE_SIGNAL;
	if (is_named(name, "runtime.schedule"))
		rule.link = LINK_SCHEDULES;
	return rule;
}

char *golang_find(struct image *image, uint64_t address, struct unwind_rule *rule)
{
	char name[MAX_NAME_BYTES] = "";
	struct go_function function;
	struct go_header header;
	uint64_t offset;
	uint8_t flags;

	if (!go_table_read_header(image, &header))
		return NULL;
	offset = address - header.code_start;
	if (!find_function(image, &header, offset, &function) ||
	    pread(image->fd, name, sizeof(name) - 1, (off_t)(header.names + function.name)) <= 0)
		return NULL;
	flags = flags_of(&header, &function);
	*rule = rule_of(name, function.frame_steps
				      ? frame_bytes_at(image, header.steps + function.frame_steps,
						       offset - function.start)
				      : -1);
	if (flags & FUNCTION_IS_FIRST)
		*rule = (struct unwind_rule){ .flags = RULE_OUTERMOST };
	else if (flags & FUNCTION_SWITCHES_STACKS && !(rule->flags & RULE_NONE))
		*rule = rule_in_switch(image, name, header.code_start + function.start, address,
				       *rule);
	return xstrdup(name);
}

struct go_layout golang_find_layout(struct image *image)
{
	uint8_t code[MAX_SWITCHER_BYTES];
	struct go_function function;
	struct go_header header;
	uint64_t *row = &image->go_table.searched_rows;
	struct go_row rows[2];

	if (!go_table_read_header(image, &header))
		return (struct go_layout){};
	for (; *row < MIN(header.function_count, MAX_RUNTIME_FUNCTIONS); ++*row) {
		char name[32] = "";

		if (!read_rows(image, &header, *row, rows) ||
		    !image_read(image, header.functions + rows[0].function, &function,
				sizeof(function)))
			break;
		if (flags_of(&header, &function) & FUNCTION_SWITCHES_STACKS &&
		    image_read(image, header.names + function.name, name, sizeof(name) - 1) &&
		    is_named(name, "runtime.systemstack"))
			return go_runtime_layout(
				code,
				image_read_code(image, header.code_start + rows[0].start, code,
						MIN(rows[1].start - rows[0].start, sizeof(code))));
	}
	return (struct go_layout){};
}
