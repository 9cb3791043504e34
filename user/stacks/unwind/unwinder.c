#define UNWIND_IMPLEMENTATION
#include "stacks/unwind/unwinder.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "stacks/unwind/native_stack.h"
#include "stacks/unwind/pc_lookup.h"

#define MAX_CACHED_STACKS 65536

struct stack_piece {
	const uint8_t *bytes;
	size_t size_bytes;
};

/* As struct stack_event describes it. */
struct stack_copy {
	uint64_t start;
	uint64_t outer_end;
	struct stack_piece inner;
	struct stack_piece outer;
};

static bool read_piece(const struct stack_piece *piece, uint64_t offset, __u64 *value)
{
	if (offset > piece->size_bytes || piece->size_bytes - offset < sizeof(*value))
		return false;
	memcpy(value, piece->bytes + offset, sizeof(*value));
	return true;
}

UNWIND_INLINE bool unwind_read(const void *memory, __u64 address, __u64 *value)
{
	const struct stack_copy *copy = memory;
	uint64_t in_chunk = address % STACK_CHUNK_BYTES;

	return read_piece(&copy->inner, address - copy->start, value) ||
	       (in_chunk <= STACK_CHUNK_BYTES - sizeof(*value) &&
		read_piece(&copy->outer,
			   copy->outer_end - STACK_CHUNK_BYTES - (address - in_chunk) + in_chunk,
			   value));
}

static struct stack_copy copy_of(const struct stack_event *event)
{
	const uint8_t *bytes = (const uint8_t *)(stack_event_pcs(event) + event->user_depth);
	size_t size_bytes = (const uint8_t *)event + event->head.size_bytes - bytes;
	size_t inner_bytes = MIN(event->inner_bytes, size_bytes);

	return (struct stack_copy){ event->copy_start,
				    event->outer_end,
				    { bytes, inner_bytes },
				    { bytes + inner_bytes, size_bytes - inner_bytes } };
}

static void add_pc(struct native_stack *native, const struct pc_info *info)
{
	native->pcs[native->depth++] = info;
	if (!native->trusted_depth && info->rule.flags & RULE_DECODED)
		native->trusted_depth = native->depth;
}

static void add_unwound(struct space *space, const struct stack_event *event,
			struct native_stack *native)
{
	native->depth = native->trusted_depth = 0;
	native->result = event->result;
	for (size_t i = 0; i < event->user_depth; i++) {
		const struct pc_info *info =
			pc_lookup(space, stack_event_pcs(event)[i], i > 0, event->head.time_ns);

		if (!info) {
			native->result = UNWIND_BROKEN;
			return;
		}
		add_pc(native, info);
		/* The kernel may have gone on by the rule of the code that was there before. */
		if (event->head.time_ns < info->replaced_ns) {
			native->result = UNWIND_BROKEN;
			return;
		}
	}
}

static void add_copied(struct space *space, const struct stack_event *event,
		       struct unwind_state state, struct native_stack *native)
{
	struct stack_copy copy = copy_of(event);

	for (bool is_first = true; native->result == UNWIND_MORE; is_first = false) {
		struct pc_info *info =
			pc_lookup(space, state.pc, state.in_call, event->head.time_ns);

		if (!info || native->depth == UNWIND_MAX_FRAMES) {
			native->result = info ? UNWIND_TRUNCATED : UNWIND_BROKEN;
			return;
		}
		/* The kernel stopped at the first pc, so it lacks that rule, shared or not. */
		if (is_first || !info->is_shared)
			pc_cache_share(&space->cache, state.pc, state.in_call, info);
		add_pc(native, info);
		native->result = unwind_step(&state, &info->rule, &copy);
	}
}

static uint32_t unwind_user(struct space *space, const struct stack_event *event)
{
	struct unwind_state state = event->resume;
	struct native_stack native;

	add_unwound(space, event, &native);
	add_copied(space, event, state, &native);
	if (event->after_trap && native.result != UNWIND_COMPLETE) {
		state.pc -= BREAKPOINT_BYTES;
		add_unwound(space, event, &native);
		add_copied(space, event, state, &native);
	}
	/* If an inferred rule led nowhere, the callers that it gave are probably wrong. */
	if (native.result == UNWIND_BROKEN && native.trusted_depth)
		native.depth = native.trusted_depth;
	return native_stack_intern(space, &native, event);
}

static uint32_t user_stack(struct space *space, const struct stack_event *event)
{
	XXH128_hash_t hash;
	uint32_t *stack;

	/* In a JVM, the same pcs may by now be other methods'. */
	if (event->result == UNWIND_MORE || space->machine.hotspot_fields)
		return unwind_user(space, event);
	if (table_count(&space->cache.stacks) >= MAX_CACHED_STACKS)
		table_clear(&space->cache.stacks);
	hash = XXH3_128bits_withSeed(&event->data[event->kernel_depth],
				     event->script_depth * sizeof(struct script_frame) +
					     event->user_depth * sizeof(event->data[0]),
				     event->result | event->script_result << 8);
	stack = table_get(&space->cache.stacks, &hash, uint32_t);
	if (!*stack)
		*stack = unwind_user(space, event);
	return *stack;
}

static uint32_t kernel_frame(struct code_library *library, uint64_t pc)
{
	uint32_t *id = table_get(&library->kernel_frames, &pc, uint32_t);

	if (!*id) {
		const char *name = kallsyms_name_at(&library->kallsyms, pc) ?: "[kernel]";
		struct frame frame = { .function = dictionary_add_string(library->dictionary, name),
				       .module = dictionary_add_string(library->dictionary,
								       "[kernel]"),
				       .kind = FRAME_KERNEL };

		*id = dictionary_add_frame(library->dictionary, &frame);
	}
	return *id;
}

uint32_t unwinder_stack(struct space *space, const struct stack_event *event)
{
	uint32_t stack = user_stack(space, event);

	/* The kernel has not been given it yet, or has let it age out. */
	if (space->machine.go_layout.curg_in_m &&
	    event->resume.goroutine.status == GOROUTINE_UNSOUGHT)
		pc_cache_share_go_layout(&space->cache, space->machine.go_layout);
	for (size_t i = event->kernel_depth; i-- > 0;)
		stack = dictionary_add_stack(
			space->library->dictionary, stack,
			kernel_frame(space->library, event->data[i] - (i > 0)));
	return stack;
}
