/* What the GPU's programs send. They only copy arguments, which the recorder interprets. */
#pragma once

#include "events.h"

/* It ended at head.time_ns. */
struct call_event {
	struct event head;
	__u64 start_ns;
	__s64 result;
	__u64 period; /* how many calls the stack sent just before stands for; 0 if none */
};

#define IOCTL_NUMBERS 256
#define IOCTL_BYTES_BEFORE 32
#define IOCTL_BYTES_AFTER 96
/* In NVIDIA's RM_ALLOC: the pointer to its parameters, and in those of memory, the size. */
#define NVIDIA_PARAMETERS 16
#define NVIDIA_PARAMETERS_SIZE 64

struct device_file {
	__u64 id; /* of the open file */
	__u32 fd;
	__u32 driver; /* enum gpu_driver */
	__u32 major;
	__u32 minor;
};

struct ioctl_event {
	struct call_event call;
	struct device_file file;
	__u32 command;
	__u32 is_within_cuda; /* made by CUDA's allocator, whose own call counts the memory */
	__u64 nvidia_size_bytes;
	__u8 before[IOCTL_BYTES_BEFORE]; /* the start of its argument, or zeros */
	__u8 after[IOCTL_BYTES_AFTER];
};

struct device_closed_event {
	struct event head;
	__u64 file;
};

enum fence_span {
	FENCE_WAITED,
	FENCE_JOB,    /* from its making until it was signalled */
	FENCE_QUEUED, /* the same, until the GPU scheduler sent the job on */
};

struct fence_event {
	struct call_event call;
	struct device_file file; /* of the ioctl that made or awaited the fence, or zeros */
	__u64 span;
};

#define CUDA_ARGUMENTS 6
#define CUDA_NAME_BYTES 4096

_Static_assert(CUDA_ARGUMENTS == ARGUMENT_REGISTERS, "later arguments are read from the stack");

/* A call within another of its layer is not counted. */
enum cuda_layer {
	LAYER_API, /* the runtime's, and the driver's */
	LAYER_LIBRARY,
	LAYER_LOOKUP,
	CUDA_LAYERS,
};

enum cuda_flag {
	CUDA_WAITS = 1 << 0,
	CUDA_ALLOCATES = 1 << 1,
	CUDA_HAS_STACK = 1 << 2,
	CUDA_IS_HOT = 1 << 3, /* the governor takes these off first */
};

/* Arguments are numbered from 1, and 0 is none. */
union cuda_cookie {
	struct {
		__u16 layout;
		__u8 entry; /* in the recorder's table */
		__u8 layer : 4;
		__u8 flags : 4;
		__u8 out : 4;	 /* the argument that points to a word that the call fills */
		__u8 name : 4;	 /* the argument that points to text */
		__u8 kernel;	 /* the argument that is the GPU kernel */
		__u8 extra;	 /* one that points to more words, or is the first, on the stack */
		__u8 extra_word; /* how many words to skip where it points */
	};
	__u64 bits;
};

_Static_assert(sizeof(union cuda_cookie) == sizeof(__u64), "a cookie is one word");

struct cuda_arguments {
	__u64 in[CUDA_ARGUMENTS];
	__u64 out;
	__u64 extra[2];
};

struct cuda_event {
	struct call_event call;
	__u64 entry;
	struct cuda_arguments arguments;
	char name[];
};
