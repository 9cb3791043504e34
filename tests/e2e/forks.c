/* Memory that no one process's resident size shows: pages that forks copy, and shared memory. */
#include "support/reports.h"

#define JOB "--heap off -- /usr/bin/python3 \"$OPSCOPE_TESTS/workloads/forks.py\" "

TEST(pages_that_workers_copy_are_put_at_the_line_that_reads_them)
{
	const cJSON *report = record(fx, JOB "reads");
	const cJSON *finding = row(report, "findings", "type", "copy_on_write");

	assert_between(number(finding, "max_gain_bytes") / printed(fx, "growth"), 0.95, 1.05);
	assert_text(finding, "frame.function", "reads.<locals>.read_records");
	assert_figure(finding, "evidence.processes", 2);
	assert_true(number(report, "memory.copy_on_write.0.pid") !=
		    number(report, "memory.copy_on_write.1.pid"));
}

TEST(pages_that_are_only_read_or_are_new_are_no_copies)
{
	static const char *const twins[] = { "reads_bytes", "allocates" };

	for (size_t i = 0; i < ARRAY_SIZE(twins); i++) {
		const cJSON *report = record(fx, JOB "%s", twins[i]);

		assert_no_finding(report, "copy_on_write");
		/* The interpreter's own objects are copied in any fork. */
		assert_between(list_total(report, "memory.copy_on_write", "bytes"), 0, 8 * MIB);
	}
}

TEST(shared_memory_that_is_kept_untouched_is_counted)
{
	const cJSON *report = record(fx, JOB "keeps_shared");

	assert_figure(report, "memory.shared_memory.0.bytes", 120 * MIB);
	assert_figure(report, "memory.shared_memory.0.untouched_bytes", 120 * MIB);
	assert_between(number(report, "memory.resident.peak_bytes"), 1, 30 * MIB);
}

TEST(shared_memory_that_is_touched_later_counts_once)
{
	const cJSON *report = record(fx, JOB "touches_shared");

	assert_figure(report, "memory.shared_memory.0.bytes", 120 * MIB);
	assert_between(number(report, "memory.shared_memory.0.untouched_bytes") / MIB, 60, 61);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(pages_that_workers_copy_are_put_at_the_line_that_reads_them),
		IN_FIXTURE(pages_that_are_only_read_or_are_new_are_no_copies),
		IN_FIXTURE(shared_memory_that_is_kept_untouched_is_counted),
		IN_FIXTURE(shared_memory_that_is_touched_later_counts_once),
	};

	return RUN_TESTS(tests);
}
