/* Whether a job's threads wait for a CPU because it has too few. */
#pragma once

#include "analysis/path/history.h"

/*
 * Of the time in which some thread on that host waited for a CPU, the share in which the job was
 * using about as many CPUs as it ever did, or had more threads ready than that. In the rest, the
 * scheduler had put a thread behind the one that woke it, though another CPU was free, and fewer
 * threads or more CPUs would not help. It is NAN if no thread was seen to wait while another ran.
 */
double crowding_share(const struct histories *histories, uint32_t origin, uint64_t duration_ns);
/* How many CPUs the threads of that recording have used at once, and at least 1. */
uint32_t crowding_cpus(const struct histories *histories, uint32_t origin, uint64_t duration_ns);
