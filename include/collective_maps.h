/* What the probes on PyTorch's collectives are told, and what they send. */
#pragma once

#include "events.h"

#define GROUP_NAME_BYTES 48 /* a name is a small number, or a hash of 40 digits */
#define TENSOR_TYPES 64
#define UNKNOWN_BYTES (~0ULL)

/* What a probed function does. */
enum collective_role {
	ROLE_CALLS,	    /* begins a collective, and returns its c10d::Work */
	ROLE_FINDS_BACKEND, /* each of those calls it, to get its group's back end */
	ROLE_MAKES_BACKEND,
	ROLE_AWAITS_WORK,
	ROLE_AWAITS_BUCKETS, /* DistributedDataParallel, at the end of a backward pass */
};

/* How a call is given the tensors that this rank puts in. */
enum collective_input {
	INPUT_UNKNOWN,
	INPUT_NONE,
	INPUT_TENSOR,	 /* by reference */
	INPUT_ARRAY,	 /* a pointer, and a count in the next argument */
	INPUT_ARRAY_AT,	 /* a reference to those two */
	INPUT_VECTOR_AT, /* a reference to a std::vector */
	INPUT_VECTORS_AT /* the same, of one vector of tensors */
};

union collective_cookie {
	struct {
		__u16 layout;
		__u16 function; /* a number that the recorder has given it */
		__u8 role;
		__u8 input;
		__u8 argument; /* that has the input */
	};
	__u64 bits;
};

_Static_assert(sizeof(union collective_cookie) == sizeof(__u64), "a cookie is one word");

/* Where one process's build of PyTorch keeps things, in bytes. 0 is unknown. */
struct collective_offsets {
	/* In a c10::TensorImpl. */
	__u16 tensor_storage;
	__u16 tensor_dimensions;
	/* In a c10d::Backend. Its size follows its rank. */
	__u16 rank;
	__u16 group_name;
	__u16 gloo_tag;
};

/* A probed function has been entered, or is about to return. */
struct collective_event {
	struct event head;
	__u64 frame;
	__u64 object; /* the Work or the Backend that it is given or returns */
	__u64 bytes;  /* at the entry of a call; or UNKNOWN_BYTES */
	__u32 losses; /* how many events of any process had been lost before this one */
	__u32 cost_ns;
	__u16 function;
	__u8 role;
	__u8 is_exit;
	/* The rest is sent only for ROLE_FINDS_BACKEND. */
	__u32 gloo_tag; /* means nothing for another back end */
	__s32 rank;
	__s32 size;
	__u64 class_name; /* its address */
	char group_name[GROUP_NAME_BYTES];
};
