/* Each format, read by a parser that is not ours. */
#include "support/reports.h"

TEST(perfetto_has_operators_samples_states_and_counters)
{
	const cJSON *report =
		record(fx, "--probe work --probe heavy --report t.pftrace -- spin 400");
	double heavy_ns = number(op(report, "heavy"), "total_ns");

	assert_string_equal(
		query_trace(fx, "t.pftrace",
			    "select s.name, depth, count(*), t.name from slice s join thread_track "
			    "k on track_id = k.id "
			    "join thread t using (utid) where category = 'operator' group by 1, 2"),
		"heavy|1|5|spin\nwork|0|1|spin\n");
	assert_between(
		strtod(query_trace(
			       fx, "t.pftrace",
			       "select sum(s.dur) from slice s join slice p on s.parent_id = p.id "
			       "where s.category = 'sample' and s.name = 'heavy' and p.name = "
			       "'work'"),
		       NULL),
		250 * MS, heavy_ns * 1.1);
	/* The end of an exit is in the totals and not in the timeline, so this stops before it. */
	report = record(fx, "-d 300ms --report t.pftrace -- spin 600");
	assert_between(strtod(query_trace(fx, "t.pftrace",
					  "select sum(dur) from slice where name = 'Running'"),
			      NULL) /
			       number(report, "waits.threads.0.on_cpu_ns"),
		       0.999, 1.001);
	record(fx, "--report t.pftrace -- allocate peak");
	assert_string_equal(query_trace(fx, "t.pftrace",
					"select max(value) from counter join counter_track k on "
					"track_id = k.id where name = 'Heap'"),
			    "5242880\n");
	assert_contains(
		query_trace(fx, "t.pftrace", "select name from slice where category is null"),
		"cost: about");
}

TEST(a_huge_timeline_is_bounded_and_says_what_it_left_out)
{
	const cJSON *report = record(fx, "--ops exact --probe ops::tiny --probe ops::slow --report "
					 "t.pftrace -- calls tiny 500000");

	assert_int_equal(number(op(report, "ops::tiny"), "calls"), 500000);
	assert_between(strtod(must(fx, "stat -c %%s t.pftrace"), NULL), 1000, 64 * MIB);
	assert_contains(
		query_trace(fx, "t.pftrace", "select name from slice where category is null"),
		"the totals have them");
	assert_string_equal(query_trace(fx, "t.pftrace",
					"select count(*) from slice where category = 'operator' "
					"and name = 'ops::slow'"),
			    "10\n");
}

TEST(names_stay_text)
{
	const cJSON *report =
		record(fx, "--report r.txt --report r.folded --report t.pftrace -- names");

	row(report, "waits.threads", "name", "split-in-two--\xef\xbf\xbd");
	row(report, "waits.threads", "name", "byte\xef\xbf\xbd");
	row(report, "waits.threads", "name", "\"q\\\n<b>\033[2J");
	assert_string_equal(text(report, "cpu.functions.0.function"), "semi;colon <b> \033[31m");
	must(fx,
	     "/usr/bin/python3 -c 'import json; json.load(open(\"r.json\", encoding=\"utf-8\"))'");
	must(fx, "iconv -f utf-8 r.txt r.folded && ! grep -a '[[:cntrl:]]' r.txt r.folded");
	must(fx, "! grep -av ' [0-9][0-9]*$' r.folded && grep -a ';semi:colon <b> ' r.folded");
	assert_contains(query_trace(fx, "t.pftrace", "select name from thread"),
			"byte\xef\xbf\xbd\n");
}

TEST(reports_need_no_binaries_and_take_top_and_pid)
{
	const cJSON *report = record(
		fx, "-- sh -c 'cp \"$WORKLOADS/spin\" gone; ./gone 200; rm gone; calls spin'");
	double pid = number(row(report, "processes", "name", "gone"), "pid");

	report = parse(fx, must(fx, "opscope report -f json --top 2 --pid %.0f", pid));
	assert_int_equal(cJSON_GetArraySize(at(report, "processes")), 1);
	assert_int_equal(cJSON_GetArraySize(at(report, "cpu.functions")), 2);
	assert_string_equal(text(report, "cpu.functions.0.function"), "heavy");
	assert_int_equal(run(fx, "opscope report >/dev/full"), 1);
	assert_contains(fx->err, "No space left");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(perfetto_has_operators_samples_states_and_counters),
		IN_FIXTURE(a_huge_timeline_is_bounded_and_says_what_it_left_out),
		IN_FIXTURE(names_stay_text),
		IN_FIXTURE(reports_need_no_binaries_and_take_top_and_pid),
	};

	return RUN_TESTS(tests);
}
