/*
 * Which of PyTorch's modules a thread is in. Each call of one has a frame of
 * Module._wrapped_call_impl, whose first local is the module. In _call_impl that is a cell.
 */
#pragma once

#include "python_threads.h"

#define MODULE_CALL "_wrapped_call_impl"
/* An operator that is further than this from any module's call is taken to be in none. */
#define MAX_FRAMES_IN_MODULE 24

static __noinline void python_note_module(const struct python_layout *layout, __u64 frame,
					  __u64 name, __u64 name_length,
					  struct called_modules *modules)
{
	__u64 text[2];

	if (name_length != sizeof(MODULE_CALL) - 1 ||
	    bpf_probe_read_user(text, sizeof(text), (void *)(name + layout->ascii_data)) ||
	    text[0] != ((const __u64 *)MODULE_CALL)[0] ||
	    text[1] != ((const __u64 *)MODULE_CALL)[1])
		return;
	modules->outer = python_frame_reference(read_word(frame + layout->first_local));
	modules->inner = modules->inner ?: modules->outer;
}

struct module_search {
	const struct python_layout *layout;
	struct called_modules *modules;
	__u64 frame;
	__u64 wants_outer;
};

LOOP_BODY(python_try_frame, struct module_search *search)
{
	const struct python_layout *layout = search->layout;
	__u64 code = python_frame_reference(read_word(search->frame + layout->frame.code));
	__u64 name = code ? read_word(code + layout->code.name) : 0;

	/* An entry frame has None for its code, so there the name is any number. */
	if (name > host.page_bytes)
		python_note_module(layout, search->frame, name,
				   python_read(layout, name, PYTHON_OBJECT_LENGTH),
				   search->modules);
	search->frame = read_word(search->frame + layout->frame.previous);
	if (!search->frame || *index >= PYTHON_MAX_FRAMES)
		return 1;
	return !search->wants_outer && (search->modules->inner || *index >= MAX_FRAMES_IN_MODULE);
}

/* For a probe that takes no stack. `modules` must be in a map. Global, to be verified once. */
__noinline int python_find_modules(struct called_modules *modules, __u32 space, __u64 wants_outer)
{
	struct module_search search = { bpf_map_lookup_elem(&shared_pythons, &space), modules,
					.wants_outer = wants_outer };
	__u64 outer_frame;

	if (!modules)
		return 0;
	*modules = (struct called_modules){};
	if (!search.layout)
		return 0;
	search.frame =
		python_find_top_frame(search.layout, bpf_get_current_task_btf(), &outer_frame);
	if (search.frame)
		loop_run(python_try_frame, &search);
	return 0;
}
