/* Finds the current thread's top Python frame. It has a thread state in each interpreter it runs.
 */
#pragma once

#include "loop.h"
#include "shared.h"

#include "python_frame.h"

_Static_assert(PYTHON_MAX_THREADS == LOOP_MAX_TURNS, "the search for a thread ends with the loop");

struct python_search {
	const struct python_layout *layout;
	__u64 thread_id;
	__u64 interpreter;
	__u64 state;
};

static __always_inline __u64 python_read(const struct python_layout *layout, __u64 object,
					 __u64 offset)
{
	return read_word(python_field(layout, object, offset));
}

static __always_inline struct python_text python_read_text(const struct python_layout *layout,
							   __u64 string)
{
	return python_string_text(layout, string, python_read(layout, string, PYTHON_STRING_STATE),
				  python_read(layout, string, PYTHON_OBJECT_LENGTH));
}

/* With either libc, a thread's id is its thread pointer. That holds with the GIL released, too. */
static __always_inline __u64 python_top_frame(const struct python_layout *layout, __u64 state,
					      __u64 thread_id)
{
	__u64 frame;

	if (!state || read_word(state + layout->thread_id) != thread_id)
		return 0;
	frame = read_word(state + layout->top_frame);
	if (layout->minor_version == 11 || layout->minor_version == 12)
		return read_word(frame + layout->frame_in_cframe);
	if (python_has_base_frames(layout) && !read_word(frame + layout->frame.previous))
		return 0;
	return frame;
}

LOOP_BODY(python_try_state, struct python_search *search)
{
	const struct python_layout *layout = search->layout;

	if (python_top_frame(layout, search->state, search->thread_id))
		return 1;
	search->state = search->state ? read_word(search->state + PYTHON_THREAD_NEXT) : 0;
	if (search->state)
		return 0;
	search->interpreter = read_word(search->interpreter + layout->next_interpreter);
	if (!search->interpreter)
		return 1;
	search->state = read_word(search->interpreter + layout->first_thread);
	return 0;
}

/* The first with frames, in that interpreter or an older one. Global, to be verified once. */
__noinline __u64 python_find_state(const struct python_layout *layout, __u64 interpreter,
				   __u64 thread_id)
{
	struct python_search search = { layout, thread_id, interpreter };

	if (!layout || !interpreter)
		return 0;
	search.state = read_word(interpreter + layout->first_thread);
	loop_run(python_try_state, &search);
	return search.state;
}

/*
 * Returns the top frame, or 0. If that is a sub-interpreter's, *outer_frame is the top frame of the
 * older interpreter from which the thread entered it, if there is one.
 */
static __always_inline __u64 python_find_top_frame(const struct python_layout *layout,
						   struct task_struct *task, __u64 *outer_frame)
{
	struct thread_notes *notes = thread_notes(task);
	__u64 thread_id = thread_pointer(task), frame = 0, state, older;
	struct {
		__u64 newest, main;
	} interpreters;

	*outer_frame = 0;
	bpf_probe_read_user(&interpreters, sizeof(interpreters),
			    (void *)(layout->main_interpreter - sizeof(__u64)));
	if (notes && interpreters.newest == interpreters.main)
		frame = python_top_frame(layout, notes->python_thread, thread_id);
	if (frame)
		return frame;
	state = python_find_state(layout, interpreters.newest, thread_id);
	if (notes)
		notes->python_thread = state;
	if (!state)
		return 0;
	older = read_word(read_word(state + PYTHON_THREAD_INTERPRETER) + layout->next_interpreter);
	*outer_frame =
		python_top_frame(layout, python_find_state(layout, older, thread_id), thread_id);
	return python_top_frame(layout, state, thread_id);
}
