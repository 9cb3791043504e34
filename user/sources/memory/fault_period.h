/*
 * How many minor page faults pass for each one that runs our program. Running it at every fault
 * slows a program that does little else by a quarter, so in a lasting flood most are only counted.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What it costs for perf to count a fault. Running the program costs as much as this many more. */
#define FAULT_COUNT_NS 85
#define COUNTS_PER_FAULT_RUN 4
/* A prime does not keep step with a loop. */
#define FLOOD_FAULT_PERIOD 13

/* Zeroed, it has seen no flood. */
struct fault_period {
	double excess_ns; /* what running at every fault would have cost, beyond its share */
	bool is_flooded;
};

/* What has happened since the last call. */
struct fault_news {
	uint64_t elapsed_ns;
	uint64_t cost_ns;
	bool had_huge_page;
};

uint32_t fault_period_next(struct fault_period *period, struct fault_news news,
			   double budget_percent);
