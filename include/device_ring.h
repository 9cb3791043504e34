/*
 * The ring by which the library of --device-time tells the recorder what a GPU did. It is a sealed
 * memfd that the library makes and keeps open. Any thread of the target may add slots, and one
 * recorder takes them. The target can write anything here, so the recorder trusts none of it.
 *
 * A recorder asks by locking the file and raising `requests`. The library stops once the lock is
 * gone, which the kernel sees to however the recorder ends, or once `is_wanted` is cleared.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define DEVICE_LIBRARY "device-time"
#define DEVICE_LIBRARY_VARIABLE "CUDA_INJECTION64_PATH"
/* The pid of a recorder that has launched the process, which is then worth waiting for. */
#define DEVICE_RECORDER_VARIABLE "OPSCOPE_RECORDER"
/* A change to any layout here takes a new number. */
#define DEVICE_RING_NAME "opscope-device-ring-1"
#define DEVICE_RING_SLOTS (1 << 19)
#define DEVICE_NAMES (1 << 14)
#define DEVICE_NAME_BYTES 8192 /* longer ones are cut */

enum device_state {
	DEVICE_IDLE,
	DEVICE_TIMING,
	DEVICE_NO_CUPTI,
	DEVICE_CUPTI_TAKEN,  /* by another profiler */
	DEVICE_CUPTI_FAILED, /* `failure` has its code */
};

/* What a call asks for, and what a GPU does. The numbers are in captures, like those below. */
enum gpu_work {
	GPU_KERNEL,
	GPU_COPY,
	GPU_SET,
	GPU_GRAPH, /* only a call, like the next */
	GPU_WAIT,
	GPU_WORKS,
};

enum gpu_flag {
	GPU_IS_PAGEABLE = 1 << 0, /* a copy to or from memory that is not pinned */
	GPU_IS_SKIPPED = 1 << 1,  /* a call that sampling passed over, so that it has no stack */
};

enum device_slot_type {
	SLOT_CALL,
	SLOT_ACTIVITY,
	SLOT_NAME,
	SLOT_GRAPH,
	SLOT_DEVICE,
};

/* Times are CLOCK_MONOTONIC. A name is an index, which holds until a SLOT_NAME gives it anew. */
struct device_slot {
	_Atomic uint32_t turn; /* its position plus one, once it is filled */
	uint8_t type;
	uint8_t work;
	uint16_t name;
	union {
		struct {
			uint64_t start_ns;
			uint64_t end_ns;
			uint32_t correlation;
			uint32_t tid; /* in the target's pid namespace */
			uint8_t flags;
		} call;
		struct {
			uint64_t start_ns; /* both are 0 if it had not ended when timing did */
			uint64_t end_ns;
			uint64_t graph_node;
			uint64_t bytes;
			uint32_t correlation;
			uint32_t device;
			uint32_t stream;
			uint8_t flags;
			uint8_t direction; /* CUPTI's number for it */
		} activity;
		char text[56]; /* a name goes on in the next slots, up to a NUL */
		struct {
			uint32_t id;
			uint32_t original; /* that it was cloned or instantiated from */
		} graph;
		struct {
			uint32_t id;
			int32_t multiprocessors;
			int32_t clock_khz;
			int32_t memory_clock_khz;
			int32_t bus_bits;
			int32_t major;
			int32_t minor;
		} device;
	};
};

_Static_assert(sizeof(struct device_slot) == 64, "a slot is a cache line");

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each writer has its own cache lines */
struct device_ring {
	/* The recorder writes these. */
	_Atomic uint32_t requests; /* a futex */
	_Atomic uint32_t is_wanted;
	_Atomic uint64_t stack_quota_ns; /* the time between stacks, or 0 for one at every call */
	_Atomic uint64_t tail;

	/* The library writes the rest. */
	_Alignas(64) _Atomic uint64_t head;
	_Atomic uint64_t dropped; /* slots that found the ring full, and records that CUPTI lost */
	_Alignas(64) _Atomic uint32_t answers; /* `requests`, once `state` is the answer to them */
	_Atomic uint32_t state;
	_Atomic uint32_t failure;
	_Atomic uint32_t was_asked_in_time; /* before the process could launch anything */
	uint32_t pid;			    /* in the target's pid namespace */

	_Alignas(64) struct device_slot slots[DEVICE_RING_SLOTS];
};
