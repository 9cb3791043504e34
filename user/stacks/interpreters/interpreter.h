/*
 * What the recorder needs of an interpreter, to show its script's frames among the native ones.
 * To add one:
 *
 * 1. Write a walker in bpf/, as python_frames.h is. It looks up the space in a map of its own,
 *    adds struct script_frames to the stack event, and describes each piece of code in an event.
 * 2. Define a struct interpreter in a file here, and list it in interpreters.c. Its `read_frames`
 *    does the walker's job from outside, for threads that are blocked.
 * 3. Say what its frames mean in NAME_rules.c (runtimes/rules.h).
 */
#pragma once

#include "capture/dictionary.h"
#include "events.h"
#include "stacks/elf/image.h"

/* An interpreter as one image has it. It is the first member of the interpreter's own struct. */
struct interpreter_file {
	const struct interpreter *interpreter;
	bool is_whole_image; /* the image is the interpreter, and not a program that embeds it */
	char *problem;	     /* a sentence on why its frames cannot be read, or NULL */
};

struct script_thread {
	/* In a sub-interpreter, and in the interpreter that called that. Either may be 0. */
	uint64_t top_frames[2];
	uint64_t state; /* the interpreter's own record of the thread */
	bool holds_gil;
};

typedef vec(struct script_frame) script_frame_vec;

/* A coroutine that an event loop has been given, and that is suspended. */
struct script_task {
	uint32_t name;		 /* a string */
	script_frame_vec frames; /* the innermost first */
};

typedef vec(struct script_task) script_task_vec;

/* For reading a process's scripts from outside. All that it holds is untrusted. */
struct script_reader {
	const struct interpreter_file *file;
	uint64_t load_bias;
	void *state;
	struct dictionary *dictionary;
	int memory; /* its /proc/PID/mem */
	pid_t pid;
	uint32_t space;
	struct table threads; /* struct script_thread, by thread pointer */
};

/*
 * No hook may be NULL. All are called on the recorder's main thread, and may read the image or the
 * process but not wait for it. `state` lasts for the recording, and starts zeroed.
 */
struct interpreter {
	const char *name;
	const char *map_name; /* the walker's BPF map, whose keys are the ids of spaces */
	enum event_type event_type;
	size_t state_bytes;

	/* Returns a new file, or NULL. It is called once for each image, so it must be quick. */
	struct interpreter_file *(*detect)(struct image *image);
	void (*free_file)(struct interpreter_file *file);
	/* Whether an address is in the evaluation loop, each call of which runs script frames. */
	bool (*is_eval_loop)(const struct interpreter_file *file, const struct image *image,
			     uint64_t address, const char *function);
	/* Whether a function only serves to run scripts, so that reports can fold it away. */
	bool (*is_internal)(const struct interpreter_file *file, const char *function);

	/*
	 * Tells the walker of a space that has mapped or inherited a file without a problem. It can
	 * be called again for the same space. Returns false if the map is full.
	 */
	bool (*attach)(const struct interpreter_file *file, uint64_t load_bias, int map,
		       uint32_t space);
	/* Takes an event of event_type. It comes before any stack that needs it. */
	void (*consume)(void *state, struct dictionary *dictionary, const struct event *event);
	/* Returns a frame of the dictionary, or 0 if the code was never described. */
	uint32_t (*name_frame)(const void *state, struct dictionary *dictionary,
			       const struct script_frame *frame);
	/* Fills the reader's threads. */
	void (*list_threads)(struct script_reader *reader);
	/* Does from outside what the walker and `consume` do. The innermost frame comes first. */
	enum unwind_result (*read_frames)(struct script_reader *reader,
					  const struct script_thread *thread,
					  script_frame_vec *frames);
	/* Appends the thread's tasks. The caller frees their frames. */
	void (*list_tasks)(struct script_reader *reader, const struct script_thread *thread,
			   script_task_vec *tasks);
	/* Drops what it knows of a space that has ended, attached or not. */
	void (*forget_space)(void *state, uint32_t space);
	void (*free_state)(void *state);
};
