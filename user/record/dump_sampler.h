/* One CPU sample of each of some threads. That is the only whole stack of one that keeps running.
 */
#pragma once

#include "sources/waits/snapshots.h"

struct wanted_sample {
	struct thread_id id;
	struct space *space;	   /* its id is set if it is 0 */
	struct stack_event *event; /* NULL if the thread did not run in time. The caller frees it */
};

typedef vec(struct wanted_sample) wanted_sample_vec;

/* If the kernel refuses, it takes none. */
void dump_sampler_run(wanted_sample_vec *wanted, const struct features *features,
		      struct kernel_types *types);
