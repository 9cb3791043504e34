/* Percentiles, against a bootstrap that is really drawn. */
#include "sweep/statistics.h"

#include <math.h>

#include "support/fixture.h"

#define COUNT 40
#define RESAMPLES 20000

static void the_interval_is_that_of_drawn_resamples(void **state)
{
	static const unsigned int percents[] = { 50, 90, 99 };
	unsigned short seed[] = { 1, 2, 3 };
	sample_vec sample = {}, drawn = {}, estimates = {};

	for (int i = 1; i <= COUNT; i++)
		vec_push(&sample, i);
	for (size_t i = 0; i < ARRAY_SIZE(percents); i++) {
		struct estimate estimate = sample_percentile(&sample, percents[i]);
		size_t rank = (size_t)ceil(COUNT * percents[i] / 100.0);

		for (estimates.count = 0; estimates.count < RESAMPLES;) {
			for (drawn.count = 0; drawn.count < COUNT;)
				vec_push(&drawn, floor(erand48(seed) * COUNT) + 1);
			sample_sort(&drawn);
			vec_push(&estimates, drawn.items[rank - 1]);
		}
		sample_sort(&estimates);
		assert_int_equal(estimate.value, rank);
		assert_int_equal(estimate.low, estimates.items[RESAMPLES / 40]);
		assert_int_equal(estimate.high, estimates.items[RESAMPLES - RESAMPLES / 40]);
	}
	sample.count = 1;
	assert_true(isnan(sample_percentile(&sample, 50).low));
	sample.count = 0;
	assert_true(isnan(sample_percentile(&sample, 50).value));
	vec_free(&sample);
	vec_free(&drawn);
	vec_free(&estimates);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		the_interval_is_that_of_drawn_resamples) };

	return RUN_TESTS(tests);
}
