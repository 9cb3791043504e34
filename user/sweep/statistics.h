/* Percentiles of a sample, with their bootstrap intervals. */
#pragma once

#include "base/vec.h"

typedef vec(double) sample_vec;

struct estimate {
	double value;
	double low; /* 95% */
	double high;
};

void sample_sort(sample_vec *sample);
/* By nearest rank, of a sorted sample. An empty one gives NAN, and one value no interval. */
struct estimate sample_percentile(const sample_vec *sorted, unsigned int percent);
double sample_mean(const sample_vec *sample);
