/* Reading CPython's frames from outside: what the recorder and the kernel tell each other. */
#pragma once

#include <linux/types.h>

#define PYTHON_MAX_FRAMES 1024
#define PYTHON_MAX_THREADS 4096
#define PYTHON_MAX_NAME_BYTES 4096
#define PYTHON_MAX_LINE_TABLE_BYTES 65536
#define PYTHON_GENERATIONS 3

/* The same in every supported version. */
#define PYTHON_THREAD_NEXT 8
#define PYTHON_THREAD_INTERPRETER 16
#define PYTHON_FIRST_SHIM_OWNER 3

/* Fields of objects in a default build. python_field() finds them in any. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_TYPE_NAME 24
#define PYTHON_TYPE_FLAGS 168
#define PYTHON_OBJECT_LENGTH 16
#define PYTHON_STRING_STATE 32
#define PYTHON_BYTES_DATA 32
#define PYTHON_CODE_BYTES 144
#define PYTHON_COROUTINE_NAME 32 /* the qualified one */
#define PYTHON_TASK_COROUTINE 128
#define PYTHON_TASK_NAME 136 /* a string, or the n of "Task-n" */

#define PYTHON_TYPE_IS_STRING (1 << 28) /* among a type's flags */

/* Where one build of CPython keeps things. All but the first two are offsets, or sizes. */
struct python_layout {
	/* The address of the pointer to it. The word before that points to the newest one. */
	__u64 main_interpreter;
	__u32 minor_version;
	__u16 next_interpreter; /* which is older */
	__u16 first_thread;
	__u16 thread_id;
	__u16 top_frame;
	__u16 running_task; /* of asyncio, in a thread state; 0 before 3.14 */
	__u16 first_local;  /* in a frame */
	/*
	 * From 3.13, the collector's statistics in an interpreter, or from 3.15 the pointer to
	 * them; and in them, a word for each generation that changes when that is collected.
	 */
	__u16 gc_statistics;
	__u16 gc_counts[PYTHON_GENERATIONS];
	__u8 frame_in_cframe; /* in 3.11 and 3.12, top_frame leads to a _PyCFrame, which has it */
	__u8 header_extra;    /* by which a free-threaded build's objects are longer */
	struct {
		/* marker is is_entry in 3.11, and owner from 3.12. */
		__u8 size, previous, code, instruction, marker;
		__u8 copy_index; /* free-threaded: which copy of the bytecode it runs */
	} frame;
	struct {
		__u8 file, name, qualified_name, first_line, line_table, version, bytecode;
		__u8 copies; /* free-threaded: leads to a count, and then to each thread's */
	} code;
	__u8 ascii_data;
	__u8 unicode_data;
};

static inline __u64 python_field(const struct python_layout *layout, __u64 object, __u64 offset)
{
	return object + layout->header_extra + offset;
}

/* A string or bytes object's contents. If they could not be read in the kernel, is_copied is 0. */
struct python_text {
	__u64 address;
	__u32 size_bytes;
	__u8 character_bytes;
	__u8 is_copied;
};

/*
 * A string's state has its bytes per character in bits 2 to 4, and in bit 6 whether it is ASCII.
 * In a free-threaded build, whose header is 16 bytes longer, they are 6 bits higher.
 */
static inline struct python_text python_string_text(const struct python_layout *layout,
						    __u64 string, __u64 state, __u64 length)
{
	__u64 bits = state >> layout->header_extra / 16 * 6, width = bits >> 2 & 7;

	return (struct python_text){ string + layout->unicode_data -
					     (bits >> 6 & 1) *
						     (layout->unicode_data - layout->ascii_data),
				     length * width, width };
}

enum python_code_part {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINE_TABLE,
	PYTHON_CODE_PARTS,
};

/* The addresses of the innermost and the outermost torch.nn.Module that are being called, or 0. */
struct called_modules {
	__u64 inner;
	__u64 outer;
};
