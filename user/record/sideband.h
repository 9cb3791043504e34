/*
 * perf's side band, which says when a task maps code or begins an exec. Its events are inherited,
 * so watching a process covers the threads and children that it makes from then on.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "base/vec.h"

struct sideband_ring {
	int cpu;
	int fd;
	struct perf_event_mmap_page *page;
};

struct sideband {
	vec(struct sideband_ring) rings;
	size_t ring_bytes;
	id_vec watchers;
	bool watches_all;
};

int sideband_open(struct sideband *sideband, struct error *err);
void sideband_cleanup(struct sideband *sideband);

/* Returns 0, or the negative errno for a live thread that could not be watched. */
int sideband_watch(struct sideband *sideband, pid_t pid);

/* Where any process may become a target, and so must have been watched beforehand. */
int sideband_watch_all(struct sideband *sideband);

/* Appends what has arrived to events, each as a struct event padded to 8 bytes. */
void sideband_read(struct sideband *sideband, byte_vec *events);
