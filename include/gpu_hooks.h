/* Single probes whose arguments the recorder reads, mostly with a stack. */
#pragma once

#include "events.h"

#define HOOK_ARGUMENTS 5
#define TORCH_DEVICE_CUDA 1 /* the low byte of a c10::Device, whose next is its index */

enum hook_kind {
	HOOK_GPU_CALL,	    /* (correlation id, how many calls it stands for), at a USDT site */
	HOOK_GPU_NODE,	    /* (id), likewise */
	HOOK_TENSOR,	    /* (address, bytes or minus them, allocated, reserved, device) */
	HOOK_OUT_OF_MEMORY, /* (bytes, allocated, reserved, device) */
};

union hook_cookie {
	struct {
		__u16 layout;
		__u8 kind;
	};
	__u64 bits;
};

/* One that is longer than this is a struct stack_event too. */
struct hook_event {
	struct event head;
	__u64 kind;
	__u64 arguments[HOOK_ARGUMENTS];
};

_Static_assert(sizeof(struct hook_event) <= __builtin_offsetof(struct stack_event, kernel_depth),
	       "the arguments lie in the union of a stack's event");
