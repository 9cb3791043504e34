/* Whether a job's threads wait for a CPU because it has too few. */
#pragma once

#include "analysis/path/history.h"

struct crowding {
	uint32_t cpus; /* how many the threads have used at once, and at least 1 */
	/*
	 * Of the time in which some thread waited for a CPU, the share in which the job was using
	 * about that many, or had more threads ready than that. In the rest, the scheduler had put
	 * a thread behind the one that woke it, though another CPU was free, and fewer threads or
	 * more CPUs would not help. It is NAN if no thread was seen to wait while another ran.
	 */
	double share;
};

/* Among the threads of one recording. */
struct crowding crowding_of(const struct histories *histories, uint32_t origin,
			    uint64_t duration_ns);
