/*
 * A guest with room for the most CPUs that QEMU emulates. Its firmware takes minutes over that
 * many, so six are plugged in. Three are started, whose numbers have gaps. It runs Linux 6.1, as
 * 6.12 does not count the empty places as possible CPUs.
 */
#include "support/reports.h"

#define IN_GUEST                                                                  \
	"GUEST_CPUS=6,maxcpus=255 GUEST_APPEND=maxcpus=1 GUEST_SCRATCH=$PWD/out " \
	"\"$OPSCOPE_TESTS\"/../tools/guest-run 6.1 "

TEST(a_program_is_recorded_whole_among_absent_and_offline_cpus)
{
	const cJSON *report;

	must(fx, IN_GUEST "sh -ec 'cd out; for cpu in 3 5; do echo 1 "
			  ">/sys/devices/system/cpu/cpu$cpu/online; done; "
			  "cat /sys/devices/system/cpu/possible /sys/devices/system/cpu/online; "
			  "opscope record -q -F 99 --heap off --report r.json --probe spin:heavy "
			  "-- taskset -c 5 spin 2000'");
	assert_contains(fx->out, "0-254\n0,3,5\n");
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
		IN_FIXTURE(a_program_is_recorded_whole_among_absent_and_offline_cpus),
	};

	return RUN_TESTS(tests);
}
