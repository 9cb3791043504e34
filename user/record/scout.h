/* Reads the files of running targets in a thread of its own, while the kernel verifies programs. */
#pragma once

#include <pthread.h>

#include "sources/source.h"

struct scout {
	struct source_context *context;
	pthread_t thread;
	pid_t pid;
};

/* Until it is cleaned up, the context's images and prefetched_candidates are its alone. */
void scout_start(struct scout *scout, struct source_context *context);
void scout_cleanup(struct scout *scout);
