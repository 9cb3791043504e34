/*
 * Empties the kernel's rings and merges them by time. A thread of its own keeps emptying them
 * while the recorder is busy reading a file or attaching probes.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "events.h"
#include "record/sideband.h"

struct drain {
	int arrivals; /* readable when there is something to release */
	struct sideband *sideband;
	struct ring_buffer *ring;
	size_t max_waiting_bytes; /* past this, events stay in the ring */
	int epoll;
	int stop;
	pthread_t thread;

	atomic_bool is_wanted; /* by the recorder, which the lock alone would let starve */
	pthread_mutex_t lock;  /* over the three below, and the rings */
	byte_vec incoming;
	uint64_t watermark_ns; /* every ring has been read up to this time */
	bool is_behind;

	atomic_bool has_backlog; /* so much is waiting that other work should give way */
	byte_vec outgoing;
};

typedef void event_visitor(void *context, const struct event *event);

int drain_start(struct drain *drain, int ring_map, struct sideband *sideband,
		size_t max_waiting_bytes, struct error *err);

/* Visits waiting events in time order. Returns the time reached: now, unless it is behind. */
uint64_t drain_release(struct drain *drain, event_visitor *visit, void *context);

/* A zeroed drain is ignored. */
void drain_cleanup(struct drain *drain);
