#include "sweep/statistics.h"

#include <math.h>

#define TAIL 0.025

static int compare_values(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

void sample_sort(sample_vec *sample)
{
	vec_sort(sample, compare_values);
}

/* The chance that a resample's value of this rank is among the sample's `first` smallest. */
static double chance_within(size_t count, size_t rank, size_t first)
{
	double n = (double)count, p = (double)first / n, chance = 0;

	for (size_t i = rank; first < count && i <= count; i++) {
		double k = (double)i;

		chance += exp(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + k * log(p) +
			      (n - k) * log1p(-p));
	}
	return first < count ? chance : 1;
}

static double bootstrap_quantile(const sample_vec *sorted, size_t rank, double chance)
{
	size_t low = 1;

	for (size_t high = sorted->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (chance_within(sorted->count, rank, middle) < chance)
			low = middle + 1;
		else
			high = middle;
	}
	return sorted->items[low - 1];
}

/* The interval is that of all possible resamples, worked out and not drawn, so it never varies. */
struct estimate sample_percentile(const sample_vec *sorted, unsigned int percent)
{
	size_t rank = MAX(howmany(sorted->count * percent, 100), 1);

	if (sorted->count < 2)
		return (struct estimate){ sorted->count ? sorted->items[0] : NAN, NAN, NAN };
	return (struct estimate){ sorted->items[rank - 1], bootstrap_quantile(sorted, rank, TAIL),
				  bootstrap_quantile(sorted, rank, 1 - TAIL) };
}

double sample_mean(const sample_vec *sample)
{
	double sum = 0;

	vec_for_each(value, sample)
		sum += *value;
	return sum / (double)sample->count;
}
