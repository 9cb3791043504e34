/* Measures what the kernel adds to a switch of a thread that has perf events of its own. */
#pragma once

#include <stdint.h>

struct switch_costs {
	uint32_t apart_ns;    /* it takes the events off the CPU, and later puts them back */
	uint32_t handover_ns; /* the next thread has inherited the same events, so they stay */
};

/* It takes a few milliseconds. The costs are 0 if no threads can be started. */
struct switch_costs switch_costs_measure(void);
