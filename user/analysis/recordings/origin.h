/* One of the recordings that a profile is made of, and what makes its records fit among the rest.
 */
#pragma once

#include "analysis/recordings/range.h"

#define MAX_ORIGINS 200
/* In a trace, each origin's pids and tids are raised by this, which is above any of Linux's. */
#define ORIGIN_PID_STEP 10000000

struct origin {
	uint64_t offset_ns; /* from the profile's start to that of the file being read */
	bool is_continued;  /* that file follows another of the same recording */
	uint32_t id;	    /* a string, like the next two */
	uint32_t host;
	uint32_t cpu_model;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t recorder_cpu_ns;
	struct range range;

	bool is_resumed; /* it begins in the middle of its recording */
	struct table baselines;
};

/* Gives it the profile's times and ids, and visits what the range keeps of it. */
void origin_pass(struct origin *origin, uint64_t index, void *context, struct record *record);
void origin_cleanup(struct origin *origin);
