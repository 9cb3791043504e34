/*
 * Takes a thread's Python frames. A code object is described to the recorder when it is first met,
 * since by the time the recorder looked, it could be gone, and another could have its address.
 */
#pragma once

#include "loop.h"
#include "scratch.h"

#include "python_frame.h"

_Static_assert(PYTHON_MAX_THREADS == LOOP_MAX_TURNS, "the search for a thread ends with the loop");
_Static_assert(PYTHON_MAX_FRAMES <= LOOP_MAX_TURNS, "each frame takes a turn");

struct python_walk {
	struct scratch *scratch;
	const struct python_layout *layout;
	__u64 thread_id;
	__u64 next; /* thread state, then frame */
	__u64 found;
};

#define FIELD(type, bytes, offset) (*(type *)((bytes) + (offset)))

/* With either libc, a thread's id is its thread pointer. That holds with the GIL released, too. */
static __always_inline __u64 python_top_frame(const struct python_walk *walk, __u64 thread)
{
	const struct python_layout *layout = walk->layout;
	__u64 frame;

	if (read_word(thread + layout->thread_id) != walk->thread_id)
		return 0;
	frame = read_word(thread + layout->top_frame);
	if (layout->minor_version == 11 || layout->minor_version == 12)
		return read_word(frame + layout->frame_in_cframe);
	return frame;
}

LOOP_BODY(python_try_thread, struct python_walk *walk)
{
	walk->found = walk->next ? python_top_frame(walk, walk->next) : 0;
	if (walk->found || !walk->next)
		return 1;
	walk->next = read_word(walk->next + PYTHON_THREAD_NEXT);
	return 0;
}

static __always_inline __u64 python_find_top_frame(struct python_walk *walk,
						   struct task_struct *task)
{
	struct thread_notes *notes = thread_notes(task);
	__u64 frame =
		notes && notes->python_thread ? python_top_frame(walk, notes->python_thread) : 0;

	if (frame)
		return frame;
	walk->next =
		read_word(read_word(walk->layout->main_interpreter) + walk->layout->first_thread);
	loop_run(python_try_thread, walk);
	if (notes)
		notes->python_thread = walk->next;
	return walk->found;
}

static __noinline void python_copy(struct scratch *scratch, struct python_text *text,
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

/* A string's state has its bytes per character in bits 2 to 4, and in bit 6 whether it is ASCII. */
static __always_inline void python_copy_string(struct scratch *scratch, struct python_text *text,
					       const struct python_layout *layout, __u64 string)
{
	__u64 state = read_word(string + PYTHON_STRING_STATE);

	text->character_bytes = state >> 2 & 7;
	text->size_bytes = read_word(string + PYTHON_OBJECT_LENGTH) * text->character_bytes;
	text->address = string + layout->unicode_data -
			(state >> 6 & 1) * (layout->unicode_data - layout->ascii_data);
	python_copy(scratch, text, PYTHON_MAX_NAME_BYTES);
}

/* A frame that is being pushed or popped can point at anything. */
static __always_inline bool python_is_code(const struct scratch *scratch)
{
	__u64 type_name =
		read_word(FIELD(__u64, scratch->object, PYTHON_OBJECT_TYPE) + PYTHON_TYPE_NAME);
	__u64 name = read_word(type_name);

	/* The name itself may lie on a page that the process has never touched. */
	return type_name &&
	       (!name || (name & 0xffffffffff) == ('c' | 'o' << 8 | 'd' << 16 | 'e' << 24));
}

/* The event's time is 0, so that it sorts before any stack that names the code, on any CPU. */
static __noinline void python_describe(struct scratch *stack, const struct python_layout *layout,
				       __u64 id)
{
	struct scratch *scratch = python_is_code(stack) ? scratch_claim() : NULL;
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
		(struct python_text){ line_table + PYTHON_BYTES_DATA,
				      read_word(line_table + PYTHON_OBJECT_LENGTH), 1 };
	python_copy(scratch, &event->parts[PYTHON_LINE_TABLE], PYTHON_MAX_LINE_TABLE_BYTES);
	if (scratch_send(scratch, sizeof(*event), RING_FOR_SAMPLES, false))
		bpf_map_update_elem(&shared_codes, &id, &(bool){ true }, BPF_ANY);
	scratch_release(scratch);
}

/* Returns an id for a code object. Its address would not do: the next object can reuse it. */
static __always_inline __u64 python_identify(struct scratch *scratch,
					     const struct python_layout *layout, __u64 code)
{
	__u64 name = FIELD(__u64, scratch->object, layout->code.name);
	__u64 file = FIELD(__u64, scratch->object, layout->code.file);
	__u64 id = mix(mix(stack_event_of(scratch)->head.target.space, 0), code);

	/* The frame that 3.13 puts under each __init__ has that for its file's name too. */
	if (name == file)
		return 0;
	id = mix(mix(id, read_word(name + PYTHON_STRING_HASH)), file);
	id = mix(id, FIELD(__u64, scratch->object, layout->code.line_table));
	id = mix(id, (__u64)FIELD(__u32, scratch->object, layout->code.version) << 32 |
			     FIELD(__u32, scratch->object, layout->code.first_line));
	if (!bpf_map_lookup_elem(&shared_codes, &id))
		python_describe(scratch, layout, id);
	return id;
}

LOOP_BODY(python_walk_frame, struct python_walk *walk)
{
	const struct python_layout *layout = walk->layout;
	struct scratch *scratch = walk->scratch;
	struct script_frame *frame = stack_data_end(scratch);
	__u64 code, instruction;
	__u8 marker;

	if (!frame || bpf_probe_read_user(scratch->object, layout->frame.size, (void *)walk->next))
		return 1;
	code = python_frame_code(FIELD(__u64, scratch->object, layout->frame.code));
	instruction = FIELD(__u64, scratch->object, layout->frame.instruction);
	marker = scratch->object[layout->frame.marker];
	walk->found = FIELD(__u64, scratch->object, layout->frame.previous);

	frame->code = 0;
	frame->offset_bytes = python_frame_offset_bytes(layout, instruction, code);
	frame->is_entry = python_frame_is_entry(layout, marker);
	if (python_frame_has_code(layout, frame->is_entry)) {
		if (bpf_probe_read_user(scratch->object, PYTHON_CODE_BYTES, (void *)code))
			return 1;
		frame->code = python_identify(scratch, layout, code);
	}
	scratch->used_bytes += sizeof(*frame);
	walk->next = walk->found;
	return ++stack_event_of(scratch)->script_depth == PYTHON_MAX_FRAMES || !walk->next;
}

static __always_inline void python_add_frames(struct scratch *scratch, struct task_struct *task)
{
	struct stack_event *event = stack_event_of(scratch);
	struct python_walk walk = { .scratch = scratch,
				    .layout = bpf_map_lookup_elem(&shared_pythons,
								  &event->head.target.space),
				    .thread_id = thread_pointer(task) };

	if (!walk.layout)
		return;
	walk.next = python_find_top_frame(&walk, task);
	if (walk.next)
		loop_run(python_walk_frame, &walk);
	if (walk.next)
		event->script_result =
			event->script_depth == PYTHON_MAX_FRAMES ? UNWIND_TRUNCATED : UNWIND_BROKEN;
}
