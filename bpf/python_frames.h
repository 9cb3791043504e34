/*
 * Takes a thread's Python frames. A code object is described to the recorder when it is first met,
 * since by the time the recorder looked, it could be gone, and another could have its address.
 */
#pragma once

#include "python_modules.h"
#include "scratch.h"

_Static_assert(PYTHON_MAX_FRAMES <= LOOP_MAX_TURNS, "each frame takes a turn");

struct python_walk {
	struct scratch *scratch;
	const struct python_layout *layout;
	__u64 frame;
};

#define FIELD(type, bytes, offset) (*(type *)((bytes) + (offset)))

static __always_inline void python_copy(struct scratch *scratch, struct python_text *text,
					__u64 max_bytes)
{
	__u64 used_bytes = *(volatile __u64 *)&scratch->used_bytes, size_bytes = text->size_bytes;

	barrier_var(size_bytes);
	text->is_copied = size_bytes <= max_bytes && used_bytes <= 2 * PYTHON_MAX_NAME_BYTES &&
			  !bpf_probe_read_user(((struct python_code_event *)scratch->bytes)->data +
						       used_bytes,
					       size_bytes, (void *)text->address);
	scratch->used_bytes += text->is_copied * size_bytes;
}

static __always_inline void python_copy_string(struct scratch *scratch, struct python_text *text,
					       const struct python_layout *layout, __u64 string)
{
	*text = python_read_text(layout, string);
	python_copy(scratch, text, PYTHON_MAX_NAME_BYTES);
}

/* A frame that is being pushed or popped can point at anything. */
static __always_inline bool python_is_code(const struct scratch *scratch,
					   const struct python_layout *layout)
{
	__u8 type_field = python_field(layout, 0, PYTHON_OBJECT_TYPE);
	__u64 type_name =
		python_read(layout, FIELD(__u64, scratch->object, type_field), PYTHON_TYPE_NAME);
	__u64 name = read_word(type_name);

	/* The name itself may lie on a page that the process has never touched. */
	return type_name &&
	       (!name || (name & 0xffffffffff) == ('c' | 'o' << 8 | 'd' << 16 | 'e' << 24));
}

/* The event's time is 0, so that it sorts before any stack that names the code, on any CPU. */
static __noinline void python_describe(struct scratch *stack, const struct python_layout *layout,
				       __u64 id)
{
	struct scratch *scratch = python_is_code(stack, layout) ? scratch_claim() : NULL;
	__u64 line_table = FIELD(__u64, stack->object, layout->code.line_table);
	struct python_code_event *event;

	if (!scratch)
		return;
	event = (void *)scratch->bytes;
	event->head = stack_event_of(stack)->head;
	event->head.type = EVENT_PYTHON_CODE;
	event->head.time_ns = 0;
	event->id = id;
	event->first_line = FIELD(__s32, stack->object, layout->code.first_line);
	event->minor_version = layout->minor_version;
	scratch->used_bytes = 0;
	python_copy_string(scratch, &event->parts[PYTHON_NAME], layout,
			   FIELD(__u64, stack->object, layout->code.qualified_name));
	python_copy_string(scratch, &event->parts[PYTHON_FILE], layout,
			   FIELD(__u64, stack->object, layout->code.file));
	event->parts[PYTHON_LINE_TABLE] =
		(struct python_text){ python_field(layout, line_table, PYTHON_BYTES_DATA),
				      python_read(layout, line_table, PYTHON_OBJECT_LENGTH), 1 };
	python_copy(scratch, &event->parts[PYTHON_LINE_TABLE], PYTHON_MAX_LINE_TABLE_BYTES);
	if (scratch_send(scratch, sizeof(*event), RING_FOR_SAMPLES, false))
		bpf_map_update_elem(&shared_codes, &id, &(bool){ true }, BPF_ANY);
	scratch_release(scratch);
}

/* Returns an id for a code object. Its address would not do: the next object can reuse it. */
static __always_inline __u64 python_identify(const struct python_walk *walk, __u64 code)
{
	const struct python_layout *layout = walk->layout;
	struct scratch *scratch = walk->scratch;
	__u64 name = FIELD(__u64, scratch->object, layout->code.name);
	__u64 file = FIELD(__u64, scratch->object, layout->code.file);
	__u64 id = mix(mix(stack_event_of(scratch)->head.target.space, 0), code);
	struct {
		__u64 length, hash;
	} string;

	/* The frame that 3.13 puts under each __init__ has that for its file's name too. */
	if (name == file)
		return 0;
	bpf_probe_read_user(&string, sizeof(string),
			    (void *)python_field(layout, name, PYTHON_OBJECT_LENGTH));
	if (python_is_module_call(layout, name, string.length))
		python_note_module(layout, walk->frame, &stack_event_of(scratch)->modules);
	id = mix(mix(id, string.hash), file);
	id = mix(id, FIELD(__u64, scratch->object, layout->code.line_table));
	id = mix(id, (__u64)FIELD(__u32, scratch->object, layout->code.version) << 32 |
			     FIELD(__u32, scratch->object, layout->code.first_line));
	if (!bpf_map_lookup_elem(&shared_codes, &id))
		python_describe(scratch, layout, id);
	return id;
}

/* Of the frame that is in scratch->object. Not inlined, as the BPF stack is nearly full here. */
static __noinline __s32 python_offset_bytes(const struct python_walk *walk, __u64 code)
{
	const struct python_layout *layout = walk->layout;
	const __u8 *object = walk->scratch->object;
	__u64 bytecode = code + layout->code.bytecode;
	__u32 index = FIELD(__u32, object, layout->frame.copy_index);

	if (layout->header_extra && index)
		bytecode = read_word(
			python_bytecode_slot(read_word(code + layout->code.copies), index));
	return python_frame_offset_bytes(layout, FIELD(__u64, object, layout->frame.instruction),
					 bytecode);
}

/* Returns false if it cannot be read. */
static __always_inline bool python_add_frame(const struct python_walk *walk)
{
	const struct python_layout *layout = walk->layout;
	struct scratch *scratch = walk->scratch;
	struct script_frame *frame = stack_data_end(scratch);
	__u64 code = python_frame_reference(FIELD(__u64, scratch->object, layout->frame.code));
	__u8 code_bytes = python_field(layout, 0, PYTHON_CODE_BYTES);

	if (!frame)
		return false;
	frame->code = 0;
	frame->offset_bytes = 0;
	frame->is_entry = python_frame_is_entry(layout, scratch->object[layout->frame.marker]);
	if (python_frame_has_code(layout, frame->is_entry)) {
		frame->offset_bytes = python_offset_bytes(walk, code);
		if (bpf_probe_read_user(scratch->object, code_bytes, (void *)code))
			return false;
		frame->code = python_identify(walk, code);
	}
	scratch->used_bytes += sizeof(*frame);
	stack_event_of(scratch)->script_depth++;
	return true;
}

LOOP_BODY(python_walk_frame, struct python_walk *walk)
{
	const struct python_layout *layout = walk->layout;
	struct scratch *scratch = walk->scratch;
	__u64 previous;

	if (bpf_probe_read_user(scratch->object, layout->frame.size, (void *)walk->frame))
		return 1;
	previous = FIELD(__u64, scratch->object, layout->frame.previous);
	if ((previous || !python_has_base_frames(layout)) && !python_add_frame(walk))
		return 1;
	walk->frame = previous;
	if (!previous) {
		walk->frame = scratch->outer_frame;
		scratch->outer_frame = 0;
	}
	return stack_event_of(scratch)->script_depth == PYTHON_MAX_FRAMES || !walk->frame;
}

static __always_inline void python_add_frames(struct scratch *scratch, struct task_struct *task)
{
	struct stack_event *event = stack_event_of(scratch);
	struct python_walk walk = { scratch, bpf_map_lookup_elem(&shared_pythons,
								 &event->head.target.space) };

	if (!walk.layout)
		return;
	walk.frame = python_find_top_frame(walk.layout, task, &scratch->outer_frame);
	if (walk.frame)
		loop_run(python_walk_frame, &walk);
	if (walk.frame)
		event->script_result =
			event->script_depth == PYTHON_MAX_FRAMES ? UNWIND_TRUNCATED : UNWIND_BROKEN;
}
