/*
 * The most that this machine can compute and move through memory, for the roofline. The peaks are
 * kept in the state directory, and are the best of the measurements that nothing disturbed.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "host/benchmark.h"

/* Even a quiet machine can have neighbours that it cannot see, so it is measured 3 times. */
#define PEAKS_WANTED_MEASUREMENTS 3

struct peaks {
	struct throughput core;
	struct throughput all;
	unsigned int measurements; /* 0 if the peaks are unknown */
};

struct peaks peaks_recall(void);

/*
 * Measures the machine at idle priority, adds that to the peaks, and keeps them for next time. It
 * takes under a second on a quiet machine. On a busy one it fails, and changes nothing. With no
 * place to keep them, it returns -EROFS, and the peaks have been added to all the same.
 */
int peaks_measure(struct peaks *peaks, struct error *err);
