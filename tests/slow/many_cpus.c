/*
 * A guest with the most CPUs that QEMU emulates. It boots on one, as each that runs slows the rest,
 * and then starts two more, so that most are offline and the numbers of the others have gaps.
 */
#include "support/reports.h"

#define IN_GUEST                                                        \
	"GUEST_CPUS=255 GUEST_APPEND=maxcpus=1 GUEST_SCRATCH=$PWD/out " \
	"\"$OPSCOPE_TESTS\"/../tools/guest-run 6.12 "

TEST(a_program_on_the_last_of_255_cpus_is_recorded_whole)
{
	const cJSON *report;

	must(fx, IN_GUEST "sh -ec 'cd out; for cpu in 130 254; do echo 1 "
			  ">/sys/devices/system/cpu/cpu$cpu/online; done; "
			  "cat /sys/devices/system/cpu/online; "
			  "opscope record -q -F 99 --heap off --report r.json --probe spin:heavy "
			  "-- taskset -c 254 spin 2000'");
	assert_contains(fx->out, "0,130,254\n");
	report = parse(fx, read_file(fx, "out/r.json"));
	assert_int_equal(number(report, "quality.lost_events"), 0);
	assert_int_equal(number(op(report, "heavy"), "calls"), 5);
	assert_true(stack_share(fx, "out/opscope.ops", "_start;*;main;*heavy*") > 0.3);
	assert_string_equal(text(source(report, "processes"), "status"), "exact");
	assert_true(number(report, "waits.totals.on_cpu_ns") > 1000 * MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_program_on_the_last_of_255_cpus_is_recorded_whole),
	};

	return RUN_TESTS(tests);
}
