/* For the tests of distributed jobs. The ranks of tests/workloads/ml/ranks.py print their figures.
 */
#pragma once

#include "support/reports.h"

#define RANKS_PY ML "ranks.py "

/* What that rank printed in the last command. */
static inline double printed_by(struct fixture *fx, int rank, const char *name)
{
	return printed(fx, fixture_keep(fx, string_printf("%s_%d", name, rank)));
}

static inline const cJSON *collective_of(const cJSON *report, int rank, const char *name)
{
	const cJSON *each;

	cJSON_ArrayForEach(each, at(report, "collectives")) {
		if (number(each, "rank") == rank && strcmp(text(each, "name"), name) == 0)
			return each;
	}
	fail_msg("rank %d has no %s", rank, name);
	return NULL;
}

static inline const cJSON *assert_straggler(const cJSON *report, int rank)
{
	const cJSON *finding = row(report, "findings", "type", "straggler");

	assert_int_equal(count_rows(report, "findings", "type", "straggler"), 1);
	assert_figure(finding, "rank", rank);
	assert_text(finding, "frame.function", "preprocess");
	return finding;
}
