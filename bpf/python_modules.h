/*
 * Which of PyTorch's modules a thread is in. Each call of one has a frame of
 * Module._wrapped_call_impl, whose first local is the module. In _call_impl that is a cell.
 */
#pragma once

#include "python_threads.h"

#define MODULE_CALL "_wrapped_call_impl"
/* An operator that is further than this from any module's call is taken to be in none. */
#define MAX_FRAMES_IN_MODULE 24

/* Not inlined, as the BPF stack is nearly full where stacks are taken. */
static __noinline bool python_is_module_call(const struct python_layout *layout, __u64 name,
					     __u64 name_length)
{
	__u64 text[2];

	return name_length == sizeof(MODULE_CALL) - 1 &&
	       !bpf_probe_read_user(text, sizeof(text), (void *)(name + layout->ascii_data)) &&
	       text[0] == ((const __u64 *)MODULE_CALL)[0] &&
	       text[1] == ((const __u64 *)MODULE_CALL)[1];
}

static __always_inline void python_note_module(const struct python_layout *layout, __u64 frame,
					       struct called_modules *modules)
{
	modules->outer = python_frame_reference(read_word(frame + layout->first_local));
	modules->inner = modules->inner ?: modules->outer;
}

/* For a probe that takes no stack. Each read costs about 0.1 us, so it makes one for each frame. */
struct module_finder {
	struct called_modules found;
	__u64 call_code;     /* the address of that method's code, once it has been met */
	__u8 frame[256 + 8]; /* a copy, in which any 8-bit offset is safe */
};

struct module_search {
	const struct python_layout *layout;
	struct module_finder *finder;
	__u64 frame;
	__u64 wants_outer;
};

LOOP_BODY(python_try_frame, struct module_search *search)
{
	const struct python_layout *layout = search->layout;
	struct module_finder *finder = search->finder;
	__u64 code, name;

	if (bpf_probe_read_user(finder->frame, layout->frame.size, (void *)search->frame))
		return 1;
	code = python_frame_reference(*(__u64 *)&finder->frame[layout->frame.code]);
	name = finder->call_code || !code ? 0 : read_word(code + layout->code.name);
	/* An entry frame has None for its code, so there the name is any number. */
	if (name > host.page_bytes &&
	    python_is_module_call(layout, name, python_read(layout, name, PYTHON_OBJECT_LENGTH)))
		finder->call_code = code;
	if (code && code == finder->call_code)
		python_note_module(layout, search->frame, &finder->found);
	search->frame = *(__u64 *)&finder->frame[layout->frame.previous];
	if (!search->frame || *index >= PYTHON_MAX_FRAMES)
		return 1;
	return !search->wants_outer && (finder->found.inner || *index >= MAX_FRAMES_IN_MODULE);
}

/* The finder is one thread's, and must be in a map. Global, to be verified once. */
__noinline int python_find_modules(struct module_finder *finder, __u32 space, __u64 wants_outer)
{
	struct module_search search = { bpf_map_lookup_elem(&shared_pythons, &space), finder,
					.wants_outer = wants_outer };
	__u64 outer_frame;

	if (!finder)
		return 0;
	finder->found = (struct called_modules){};
	if (!search.layout)
		return 0;
	search.frame =
		python_find_top_frame(search.layout, bpf_get_current_task_btf(), &outer_frame);
	if (search.frame)
		loop_run(python_try_frame, &search);
	return 0;
}
