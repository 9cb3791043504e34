/* The I/O source's map. */
#pragma once

#include "file_type.h"

#define IO_MAX_FILES 32768
#define IO_PATH_BYTES 512

enum io_operation {
	IO_READ,
	IO_WRITE,
	IO_SYNC,
	IO_MAJOR_FAULT,
	IO_OPERATIONS,
};

/* A key with only a process collects the files that found the map full. */
struct file_key {
	__u64 inode;
	__u64 file_system;
	__u64 process;
	/* An inode's number is used again once its file has gone. */
	__u32 generation;
	__u32 name_hash;
};

_Static_assert(sizeof(struct file_key) == 32, "padding would be hashed with the key");

struct io_totals {
	__u64 calls;
	__u64 errors;
	__u64 bytes;
	__u64 total_ns;
	__u64 max_ns;
};

struct socket_address {
	__u8 address[16];
	__u16 port;
};

struct file_name {
	__u32 type;	/* enum file_type */
	__u32 is_whole; /* the path reaches the root */
	union {
		char parts[IO_PATH_BYTES]; /* each ends with a NUL, from the file up to the root */
		struct {
			__u16 family;
			__u16 protocol;
			struct socket_address local;
			struct socket_address peer;
		} socket;
	};
};

struct file_stats {
	struct io_totals totals[IO_OPERATIONS];
	struct file_name name;
};
