/* The most that this machine can compute and read from memory, for the roofline. */
#pragma once

#include <stdbool.h>

/* Billions a second. */
struct peaks {
	double core_gflops;
	double core_gb;
	double all_gflops;
	double all_gb;
};

/* Each returns false if it has none. A measurement takes about 0.3 s, and is kept for next time. */
bool peaks_recall(struct peaks *peaks);
bool peaks_measure(struct peaks *peaks);
