/* Strings, frames and stacks, each stored once and known by a number. 0 always means none. */
#pragma once

#include "base/table.h"
#include "base/vec.h"

#define STRING_MAX_BYTES 16384

enum frame_kind {
	FRAME_NATIVE,
	FRAME_KERNEL,
	FRAME_GAP, /* stands for frames that could not be recovered */
	FRAME_PYTHON,
	FRAME_INTERPRETER, /* native code that is only there to run Python's */
};

/* The names of gaps. */
#define FRAME_INCOMPLETE "[incomplete]"
#define FRAME_TRUNCATED "[truncated]"
#define FRAME_UNKNOWN "[unknown]"

/* The module of the frame that names a block of the custom pool. */
#define CUSTOM_BLOCK_MODULE "[custom]"

struct frame {
	uint32_t function;
	uint32_t module;
	uint32_t file;
	uint32_t line;
	uint32_t kind;
};

/* Stacks form a tree: a stack is its innermost frame and the stack of its caller. */
struct stack_node {
	uint32_t caller;
	uint32_t frame;
};

/* What runtimes/rules.c has found out about a frame so far. */
struct frame_marks {
	uint64_t tested;
	uint64_t found;
};

typedef vec(struct frame_marks) frame_marks_vec;

struct dictionary {
	vec(const char *) strings;
	vec(struct frame) frames;
	vec(struct stack_node) stacks;
	struct table string_ids;
	struct table frame_ids;
	id_vec stack_slots;
	id_vec spare_strings;
	size_t transient_strings;
	frame_marks_vec frame_marks; /* a cache, which fills even through a pointer to const */
};

void dictionary_init(struct dictionary *dictionary);
void dictionary_cleanup(struct dictionary *dictionary);

/* Any bytes will do: what is stored is valid UTF-8, cut at about STRING_MAX_BYTES. */
uint32_t dictionary_add_bytes(struct dictionary *dictionary, const char *bytes, size_t size_bytes);
uint32_t dictionary_add_string(struct dictionary *dictionary, const char *text);
/* For names that come and go without end, such as commands. The id lasts while it is in use. */
uint32_t dictionary_add_transient(struct dictionary *dictionary, const char *text);
/* Drops the transient strings that have 0, or nothing, at their ids in uses. */
void dictionary_sweep(struct dictionary *dictionary, const id_vec *uses);
uint32_t dictionary_add_frame(struct dictionary *dictionary, const struct frame *frame);
uint32_t dictionary_add_stack(struct dictionary *dictionary, uint32_t caller, uint32_t frame);

/* Returns the stack that is only a gap of this name. */
uint32_t dictionary_add_gap(struct dictionary *dictionary, const char *name);

static inline const char *dictionary_string(const struct dictionary *dictionary, uint32_t id)
{
	return dictionary->strings.items[id];
}

static inline const struct frame *dictionary_top(const struct dictionary *dictionary,
						 uint32_t stack)
{
	return &dictionary->frames.items[dictionary->stacks.items[stack].frame];
}

static inline uint32_t dictionary_caller(const struct dictionary *dictionary, uint32_t stack)
{
	return dictionary->stacks.items[stack].caller;
}

/*
 * A value for each stack, which follows from its caller's value and its innermost frame, and is
 * worked out once. Zeroed, it knows none. The empty stack's value is 0.
 */
struct stack_memo {
	vec(uint64_t) values; /* each plus one, so that 0 is unknown */
	id_vec pending;
};

typedef uint64_t stack_step(void *context, uint64_t callers_value, uint32_t frame);

uint64_t stack_memo_get(struct stack_memo *memo, const struct dictionary *dictionary,
			uint32_t stack, stack_step *step, void *context);
void stack_memo_cleanup(struct stack_memo *memo);

/* Replaces the contents of frames with the ids of the stack's, outermost first. */
void dictionary_list_frames(const struct dictionary *dictionary, uint32_t stack, id_vec *frames);
