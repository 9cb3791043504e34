/* What a sweep says beside its figures: why scaling stops, a failed profile, and the logs. */
#include "support/reports.h"

#define SWEEP "opscope sweep --idle 0 --warmup 0 "

static const cJSON *cells(struct fixture *fx)
{
	return at(parse(fx, read_file(fx, "opscope-sweep/manifest.json")), "cells");
}

/* 300 ms of the job are in the part that is named, and 150 are shared among the CPUs. */
static void check_culprit(struct fixture *fx, const char *arguments, const char *kind,
			  const char *comment)
{
	const char *line = must(
		fx,
		"grep -n '%s' \"$OPSCOPE_TESTS/workloads/amdahl.c\" | cut -d: -f1 | tr -d '\\n'",
		comment);
	const char *said = must(
		fx, "rm -rf opscope-sweep; " SWEEP "--cpus 1,2 --repeat 3 -- amdahl {cpus} %s 150",
		arguments);
	const cJSON *part = at(cells(fx), "1.path.0");

	assert_between(number(part, "ms_per_request"), 285, 330);
	assert_between(number(cells(fx), "1.latency_p50_ms"), 375, 430);
	assert_text(part, "kind", kind);
	assert_contains(text(part, "line"), fixture_keep(fx, concat("amdahl.c:", line, NULL)));
	assert_contains(said, "Scaling stops at cpus=1");
	assert_contains(said,
			fixture_keep(fx, concat(" is ", kind, " at ", text(part, "line"), NULL)));
	assert_contains(read_file(fx, "opscope-sweep/path.csv"), text(part, "line"));
	assert_contains(
		must(fx, "node \"$OPSCOPE_TESTS/support/browse.js\" "
			 "file://$PWD/opscope-sweep/report.html '$$(\"#remarks\")[0].textContent'"),
		text(part, "line"));
}

TEST(the_part_that_does_not_shrink_is_named)
{
	check_culprit(fx, "300 0", "cpu", "dec %0");
	check_culprit(fx, "0 300", "sleep", "the sleeping line");
}

TEST(a_job_that_scales_is_not_said_to_stop)
{
	const char *said = must(fx, SWEEP "--cpus 1,2 --repeat 3 -- amdahl {cpus} 10 0 500");

	assert_between(number(cells(fx), "1.latency_p50_ms") /
			       number(cells(fx), "0.latency_p50_ms"),
		       0.45, 0.65);
	assert_null(strstr(said, "Scaling stops"));
}

TEST(a_failed_profiled_run_is_shown_and_has_no_finding)
{
	const char *said = must(fx, SWEEP "--repeat 1 -- sh -c 'spin 200; ! test -e ran || { echo "
					  "again; exit 7; }; touch ran'");

	assert_contains(said, "its profiled run failed: exit status 7: again");
	assert_text(cells(fx), "0.status", "ok");
	assert_text(cells(fx), "0.profile_status", "failed");
	assert_null(cJSON_GetObjectItem(at(cells(fx), "0"), "finding"));
	assert_null(cJSON_GetObjectItem(at(cells(fx), "0"), "path"));
}

TEST(a_long_log_keeps_its_ends)
{
	const long end_bytes = 2 << 20;

	must(fx, SWEEP "--no-profile --repeat 1 --timeout 20s -- sh -c 'seq 3000000; until [ $(du "
		       "-kL /dev/stderr | cut -f1) -lt 5000 ]; do sleep 0.05; done'");
	assert_text(cells(fx), "0.status", "ok");
	must(fx,
	     "seq 3000000 >whole; { head -c %1$ld whole; printf '\\n[opscope left out %%d bytes "
	     "here]\\n' "
	     "$(($(wc -c <whole) - 2 * %1$ld)); tail -c %1$ld whole; } | cmp - "
	     "opscope-sweep/cells/1.log",
	     end_bytes);
	must(fx, "opscope sweep --audit opscope-sweep");
}

TEST(an_unfinished_sweep_gives_no_verdict)
{
	/* The second cell keeps a copy of the results as they are after the first. */
	must(fx,
	     SWEEP "--no-profile --cpus 1 --size 1,2 --repeat 1 --slo 1m -- sh -c 'rm -rf early; "
		   "cp -r opscope-sweep early # {size}'");
	assert_contains(read_file(fx, "early/report.html"), "1 of 2 cells have run");
	assert_null(strstr(read_file(fx, "early/report.html"), "within 60000 ms"));
	assert_contains(read_file(fx, "opscope-sweep/report.html"), "within 60000 ms");
	assert_null(strstr(read_file(fx, "opscope-sweep/report.html"), "cells have run"));
}

TEST(a_capture_that_is_cut_short_gives_no_path)
{
	/* The recorder is the workload's sibling. It is killed once its capture can be read. */
	must(fx,
	     "echo 'recorder=$(pgrep -P $PPID -f \"^opscope record\") || exit 0; until opscope "
	     "report opscope-sweep/cells/1.ops; do sleep 0.1; done; kill -KILL $recorder' >job.sh");
	assert_contains(must(fx, SWEEP "--repeat 1 -- sh job.sh"), "could not be profiled");
	assert_text(cells(fx), "0.profile_status", "failed");
	assert_null(cJSON_GetObjectItem(at(cells(fx), "0"), "path"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(the_part_that_does_not_shrink_is_named),
		TIMING_TEST(a_job_that_scales_is_not_said_to_stop),
		IN_FIXTURE(a_failed_profiled_run_is_shown_and_has_no_finding),
		IN_FIXTURE(a_long_log_keeps_its_ends),
		IN_FIXTURE(an_unfinished_sweep_gives_no_verdict),
		IN_FIXTURE(a_capture_that_is_cut_short_gives_no_path),
	};

	return RUN_TESTS(tests);
}
