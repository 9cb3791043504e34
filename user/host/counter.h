/* One perf event, counted over several threads or CPUs. */
#pragma once

#include "base/vec.h"
#include "host/perf.h"

/* As read() gives them. */
struct perf_counts {
	uint64_t value, enabled_ns, running_ns;
};

struct counter_part {
	int fd;
	struct perf_counts seen;
};

/* The caller sets type and config, and zeroes the rest. */
struct event_counter {
	uint32_t type;
	uint64_t config;
	vec(struct counter_part) parts;
	bool is_scaled; /* it had to share the hardware, so some of it is estimated */
};

#define HARDWARE_EVENTS 5

extern const struct hardware_event {
	const char *name;
	struct event_counter counter;
} hardware_events[HARDWARE_EVENTS];

/* Returns 0 or a negative errno. A thread is counted with all that it goes on to start. */
int event_counter_add_thread(struct event_counter *counter, pid_t tid);
/* On every CPU or on none: a cgroup's directory, or NULL for all that runs. */
void event_counter_add_cpus(struct event_counter *counter, const char *cgroup);

/* Returns false if there was time in which it should have counted, and never did. */
bool event_counter_take_delta(struct event_counter *counter, uint64_t *rise);
void event_counter_cleanup(struct event_counter *counter);
