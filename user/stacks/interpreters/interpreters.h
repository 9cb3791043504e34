/* The list of interpreters, and their state in one recording. */
#pragma once

#include "stacks/interpreters/interpreter.h"

#define INTERPRETER_COUNT 1

extern const struct interpreter *const all_interpreters[INTERPRETER_COUNT];

/* Zeroed, it is ready, but for maps. */
struct interpreters {
	int maps[INTERPRETER_COUNT]; /* descriptors of each one's map_name */
	void *states[INTERPRETER_COUNT];
	struct table files; /* a struct interpreter_file * or NULL, by image */
};

/* The interpreter that one address space runs. */
struct interpreter_instance {
	const struct interpreter_file *file; /* NULL if it has none whose frames can be read */
	uint64_t load_bias;
};

/* NULL if the image holds no interpreter. */
const struct interpreter_file *interpreters_detect(struct interpreters *interpreters,
						   struct image *image);

/* Returns false if the kernel has no room for another space. */
bool interpreters_attach(const struct interpreters *interpreters,
			 struct interpreter_instance instance, uint32_t space);
void interpreters_detach(struct interpreters *interpreters, struct interpreter_instance instance,
			 uint32_t space);

/* Returns false if the event is no interpreter's. */
bool interpreters_consume(struct interpreters *interpreters, struct dictionary *dictionary,
			  const struct event *event);

/* Returns a frame of the dictionary, or 0 if it cannot be named. */
uint32_t interpreters_name_frame(struct interpreters *interpreters,
				 struct interpreter_instance instance,
				 struct dictionary *dictionary, const struct script_frame *frame);

/* Sets the reader's state and threads, if it has a file. */
void interpreters_list_threads(struct interpreters *interpreters, struct script_reader *reader);

void interpreters_cleanup(struct interpreters *interpreters);
