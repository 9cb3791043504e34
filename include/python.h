/* Reading CPython's frames from outside: what the recorder and the kernel tell each other. */
#pragma once

#include <linux/types.h>

#define PYTHON_MAX_FRAMES 1024
#define PYTHON_MAX_THREADS 4096
#define PYTHON_MAX_NAME_BYTES 4096
#define PYTHON_MAX_LINE_TABLE_BYTES 65536

/* The same in every supported version. */
#define PYTHON_THREAD_NEXT 8
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_TYPE_NAME 24
#define PYTHON_OBJECT_LENGTH 16
#define PYTHON_STRING_HASH 24
#define PYTHON_STRING_STATE 32
#define PYTHON_BYTES_DATA 32
#define PYTHON_CODE_BYTES 144
#define PYTHON_FIRST_SHIM_OWNER 3

/* Where one build of CPython keeps things. All but the first two are offsets, or sizes. */
struct python_layout {
	__u64 main_interpreter; /* the address of the pointer to it */
	__u32 minor_version;
	__u16 first_thread;
	__u16 thread_id;
	__u16 top_frame;
	__u8 frame_in_cframe; /* in 3.11 and 3.12, top_frame leads to a _PyCFrame, which has it */
	struct {
		/* marker is is_entry in 3.11, and owner from 3.12. */
		__u8 size, previous, code, instruction, marker;
	} frame;
	struct {
		__u8 file, name, qualified_name, first_line, line_table, version, bytecode;
	} code;
	__u8 ascii_data;
	__u8 unicode_data;
};

/* A string or bytes object's contents. If they could not be read in the kernel, is_copied is 0. */
struct python_text {
	__u64 address;
	__u32 size_bytes;
	__u8 character_bytes;
	__u8 is_copied;
};

enum python_code_part {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINE_TABLE,
	PYTHON_CODE_PARTS,
};
