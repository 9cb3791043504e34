/* Times loops of arithmetic and of memory traffic, on one CPU and on all, in short rounds. */
#pragma once

#include <stddef.h>

#include "capture/peak_kind.h"

/* A figure is 0 if other work took the CPUs in every round of it, or this CPU has no loop for it.
 */
struct benchmark {
	struct throughput core;
	struct throughput all;
};

/* The CPUs that this process may run on. */
int benchmark_cpu_count(void);

/* How much memory it takes: several times the largest cache. */
size_t benchmark_memory_bytes(void);

/* Call it in a child process: it exits if it cannot get its memory or its threads. */
struct benchmark benchmark_run(void);
