#include "stacks/interpreters/interpreters.h"

#include <bpf/bpf.h>

#include "stacks/interpreters/cpython.h"

const struct interpreter *const all_interpreters[INTERPRETER_COUNT] = { &cpython_interpreter };

static size_t index_of(const struct interpreter_file *file)
{
	for (size_t i = 0; i < INTERPRETER_COUNT; i++) {
		if (all_interpreters[i] == file->interpreter)
			return i;
	}
	abort(); /* every file comes from the detect of one of them */
}

static void *state_of(struct interpreters *interpreters, size_t index)
{
	if (!interpreters->states[index])
		interpreters->states[index] = xcalloc(1, all_interpreters[index]->state_bytes);
	return interpreters->states[index];
}

const struct interpreter_file *interpreters_detect(struct interpreters *interpreters,
						   struct image *image)
{
	struct interpreter_file **file = table_find(&interpreters->files, &image);

	if (file)
		return *file;
	file = table_get(&interpreters->files, &image, struct interpreter_file *);
	for (size_t i = 0; i < INTERPRETER_COUNT && !*file; i++)
		*file = all_interpreters[i]->detect(image);
	return *file;
}

bool interpreters_attach(const struct interpreters *interpreters,
			 struct interpreter_instance instance, uint32_t space)
{
	return instance.file->interpreter->attach(instance.file, instance.load_bias,
						  interpreters->maps[index_of(instance.file)],
						  space);
}

void interpreters_detach(struct interpreters *interpreters, struct interpreter_instance instance,
			 uint32_t space)
{
	if (instance.file)
		bpf_map_delete_elem(interpreters->maps[index_of(instance.file)], &space);
	for (size_t i = 0; i < INTERPRETER_COUNT; i++) {
		if (interpreters->states[i])
			all_interpreters[i]->forget_space(interpreters->states[i], space);
	}
}

bool interpreters_consume(struct interpreters *interpreters, struct dictionary *dictionary,
			  const struct event *event)
{
	for (size_t i = 0; i < INTERPRETER_COUNT; i++) {
		if (event->type == all_interpreters[i]->event_type) {
			all_interpreters[i]->consume(state_of(interpreters, i), dictionary, event);
			return true;
		}
	}
	return false;
}

uint32_t interpreters_name_frame(struct interpreters *interpreters,
				 struct interpreter_instance instance,
				 struct dictionary *dictionary, const struct script_frame *frame)
{
	if (!instance.file)
		return 0;
	return instance.file->interpreter->name_frame(
		state_of(interpreters, index_of(instance.file)), dictionary, frame);
}

void interpreters_list_threads(struct interpreters *interpreters, struct script_reader *reader)
{
	if (!reader->file)
		return;
	reader->state = state_of(interpreters, index_of(reader->file));
	reader->file->interpreter->list_threads(reader);
}

void interpreters_cleanup(struct interpreters *interpreters)
{
	table_for_each(void, value, &interpreters->files) {
		struct interpreter_file *file = *(struct interpreter_file **)value;

		if (file)
			file->interpreter->free_file(file);
	}
	table_clear(&interpreters->files);
	for (size_t i = 0; i < INTERPRETER_COUNT; i++) {
		if (interpreters->states[i])
			all_interpreters[i]->free_state(interpreters->states[i]);
		free(interpreters->states[i]);
		interpreters->states[i] = NULL;
	}
}
