/* One perf event, counted over several threads or CPUs. */
#pragma once

#include "base/vec.h"
#include "probe/perf.h"

struct counted {
	int fd;
	uint64_t seen[3]; /* its value, and the time enabled and running */
};

/* Set its type and config. */
struct event_counter {
	uint32_t type;
	uint64_t config;
	vec(struct counted) parts;
	bool is_scaled; /* it had to share the hardware, so some of it is estimated */
};

/* Each returns 0 or a negative errno. A thread is counted with all that it goes on to start. */
int event_counter_add_thread(struct event_counter *counter, pid_t tid);
/* cgroup is a directory's descriptor, or -1 for all that runs there. */
int event_counter_add_cpu(struct event_counter *counter, int cpu, int cgroup);

/* Returns false if there was time in which it should have counted, and never did. */
bool event_counter_take_rise(struct event_counter *counter, uint64_t *rise);
void event_counter_cleanup(struct event_counter *counter);
