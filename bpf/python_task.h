/* Names the asyncio task that a thread is running. It may be gone by the time the recorder looks.
 */
#pragma once

#include "python_threads.h"

static __always_inline bool python_is_string(const struct python_layout *layout, __u64 object)
{
	return python_read(layout, python_read(layout, object, PYTHON_OBJECT_TYPE),
			   PYTHON_TYPE_FLAGS) &
	       PYTHON_TYPE_IS_STRING;
}

/*
 * A task that the program did not name goes by its coroutine's name. Call it after the thread's
 * frames have been taken. Global, to be verified once.
 */
__noinline int python_name_task(struct task_name *task_name, __u32 space)
{
	const struct python_layout *layout = bpf_map_lookup_elem(&shared_pythons, &space);
	struct thread_notes *notes;
	struct python_text text;
	__u64 task, name, size_bytes;

	if (!task_name || !layout || !layout->running_task)
		return 0;
	notes = thread_notes(bpf_get_current_task_btf());
	task = notes && notes->python_thread
		       ? read_word(notes->python_thread + layout->running_task)
		       : 0;
	if (!task)
		return 0;
	name = python_read(layout, task, PYTHON_TASK_NAME);
	if (!python_is_string(layout, name))
		name = python_read(layout, python_read(layout, task, PYTHON_TASK_COROUTINE),
				   PYTHON_COROUTINE_NAME);
	if (!python_is_string(layout, name))
		return 0;
	text = python_read_text(layout, name);
	size_bytes = text.size_bytes;
	barrier_var(size_bytes);
	if (size_bytes > sizeof(task_name->text))
		size_bytes = sizeof(task_name->text);
	task_name->character_bytes = text.character_bytes;
	if (!bpf_probe_read_user(task_name->text, size_bytes, (void *)text.address))
		task_name->size_bytes = size_bytes;
	return 0;
}
