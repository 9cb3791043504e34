/* Turns one process's EVENT_COLLECTIVEs into records of its calls, and of its waits for them. */
#pragma once

#include "runtimes/torch/c10d.h"
#include "sources/source.h"

/* A wait for a call that is older than this many has no name. */
#define RECENT_CALLS 256

struct recent_call {
	uint64_t work; /* its address, which a later call can have too */
	uint64_t group;
	uint64_t serial;
	bool is_awaited;
};

/* Set the first four members, and zero the rest. */
struct call_decoder {
	struct source *source;
	const struct process *process;
	const c10d_function_vec *functions; /* by the number in their cookies */
	uint64_t *last_group;		    /* the last id that any decoder has given out */

	bool reads_gloo_tag;
	uint32_t losses;
	struct table groups;  /* by the address of their back ends */
	struct table threads; /* by tid, while they are in a probed function */
	struct recent_call recent[RECENT_CALLS];
	size_t calls;
};

void call_decoder_add(struct call_decoder *decoder, const struct collective_event *event);
/* The recording has ended, so the waits that go on are written as far as they have come. */
void call_decoder_cut(struct call_decoder *decoder, uint64_t time_ns);
void call_decoder_cleanup(struct call_decoder *decoder);
