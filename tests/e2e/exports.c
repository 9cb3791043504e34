/* The other formats against the JSON, each read by a parser that is not ours; ranges; and diff. */
#include "support/reports.h"

#define CSV_SUM                                                                             \
	"/usr/bin/python3 -c 'import csv, sys; print(sum(int(row[sys.argv[1]]) for row in " \
	"csv.DictReader(sys.stdin, strict=True)))' "

static double pprof_total(struct fixture *fx, const char *options, const char *unit)
{
	return strtod(must(fx,
			   "opscope report %s -o p.pb.gz; go tool pprof -top -unit=%s p.pb.gz | "
			   "sed -n 's/.* of \\([0-9]*\\).* total$/\\1/p'",
			   options, unit),
		      NULL);
}

TEST(pprof_csv_and_chrome_have_the_totals_of_the_json)
{
	const cJSON *report =
		record(fx, "--heap exact --probe 'for_*' --report r.trace.json -- blocking");

	assert_int_equal(pprof_total(fx, "", "ns"), number(report, "cpu.sampled_ns"));
	assert_int_equal(pprof_total(fx, "--metric wait", "ns"),
			 list_total(report, "waits.sites", "total_ns"));
	assert_int_equal(pprof_total(fx, "--metric alloc", "B"),
			 number(report, "memory.heap.allocated_bytes"));
	assert_contains(must(fx, "go tool pprof -traces -lines p.pb.gz"), "blocking.c:");

	assert_int_equal(
		strtod(must(fx, "opscope report --table functions | " CSV_SUM "self_ns"), NULL),
		number(report, "cpu.sampled_ns"));
	assert_int_equal(
		strtod(must(fx, "opscope report --table Waits | " CSV_SUM "total_ns"), NULL),
		list_total(report, "waits.sites", "total_ns"));
	assert_int_equal(strtod(must(fx, "opscope report -f csv | " CSV_SUM "self_ns"), NULL),
			 list_total(report, "ops", "self_ns"));
	assert_int_equal(
		strtod(must(fx, "opscope report --table files | " CSV_SUM "written_bytes"), NULL),
		list_total(report, "io.files", "write.bytes"));

	must(fx, "/usr/bin/python3 -m json.tool r.trace.json");
	assert_between(strtod(query_trace(fx, "r.trace.json",
					  "select sum(dur) from slice where name = 'Blocked'"),
			      NULL) /
			       number(report, "waits.totals.blocked_ns"),
		       0.9999, 1.0001);
	assert_int_equal(strtod(query_trace(fx, "r.trace.json", "select count(*) from flow"), NULL),
			 list_total(report, "waits.wakers", "count"));
	assert_int_equal(strtod(query_trace(fx, "r.trace.json",
					    "select sum(extract_arg(arg_set_id, 'args.bytes')) "
					    "from slice where name = 'allocate heap'"),
				NULL),
			 number(report, "memory.heap.allocated_bytes"));
	assert_contains(
		must(fx, "opscope report -f markdown --title 'My run' | cmark-gfm -e table"),
		"<h1>opscope: My run</h1>");
	assert_contains(fx->out, "<td><code>for_sleep</code></td>");
}

TEST(names_are_no_markup_and_no_formulas)
{
	record(fx, "-- sh -c 'for name in \"=1+1\" \"a|b\\`c\" \"[x](y) @me *z*\"; do cp "
		   "\"$WORKLOADS/names\" \"$name\"; \"./$name\"; done'");
	assert_contains(must(fx, "opscope report --table threads"), "\n'=1+1,");
	assert_contains(fx->out, "\n\"\"\"q");
	must(fx,
	     "for table in threads functions findings processes; do opscope report --table $table "
	     ">t.csv; ! grep -a '[[:cntrl:]]' t.csv && iconv -f utf-8 t.csv || exit; done");
	assert_contains(must(fx, "opscope report -f markdown --top 50 --title '<b>[x](y) *z* "
				 "http://a.b' | cmark-gfm --unsafe -e table -e autolink"),
			"<code>a|b`c</code>");
	assert_true(!strstr(fx->out, "<b>") && !strstr(fx->out, "<a ") && !strstr(fx->out, "<em>"));
	assert_null(
		strchr(must(fx, "opscope report -o p.pb.gz; go tool pprof -top p.pb.gz"), '\033'));
	must(fx, "opscope report -f chrome | /usr/bin/python3 -m json.tool");
}

TEST(a_range_is_like_a_shorter_recording)
{
	const cJSON *whole = record(fx, "--heap exact -- planted phases");
	double middle_ns = number(op(whole, "early"), "total_ns");
	const cJSON *first =
		parse(fx, must(fx, "opscope report -f json --to %.0fms", middle_ns * 0.6 / MS));
	const cJSON *rest =
		parse(fx, must(fx, "opscope report -f json --from %.0fms", middle_ns * 0.6 / MS));
	const cJSON *last = parse(
		fx, must(fx, "opscope report -f json --from %.0fms --to 1h", middle_ns * 1.4 / MS));

	assert_null(find_row(first, "ops", "name", "late"));
	assert_null(find_row(first, "cpu.functions", "function", "late"));
	assert_null(find_row(last, "ops", "name", "early"));
	assert_null(find_row(last, "cpu.functions", "function", "early"));
	assert_between(number(op(first, "early"), "calls") + number(op(rest, "early"), "calls"), 99,
		       101);
	assert_string_equal(text(op(first, "early"), "status"), "estimated");
	assert_between(number(op(last, "late"), "min_ns"), 9 * MS,
		       number(op(last, "late"), "p50_ns"));
	assert_int_equal(number(first, "cpu.samples") + number(rest, "cpu.samples"),
			 number(whole, "cpu.samples"));
	assert_int_equal(number(first, "memory.heap.allocations") +
				 number(rest, "memory.heap.allocations"),
			 200);
	assert_int_equal(number(first, "session.duration_ns") + number(rest, "session.duration_ns"),
			 number(whole, "session.duration_ns"));
	assert_between(number(last, "waits.totals.on_cpu_ns") / number(last, "session.duration_ns"),
		       0.7, 1.01);
	assert_int_equal(run(fx, "opscope report --from 1m"), 1);
	assert_contains(fx->err, "is only");
	assert_int_equal(run(fx, "opscope report --from 2s --to 1s"), 2);
}

TEST(diff_is_by_step_and_has_gates)
{
	const cJSON *diff;

	record(fx, "-o short.ops --step heavy -- spin 250");
	record(fx, "-o long.ops --step heavy -- spin 500");
	diff = parse(fx, must(fx, "opscope diff short.ops long.ops -f json"));
	assert_true(cJSON_IsTrue(at(diff, "per_step")));
	assert_between(number(diff, "time_change_share"), 0.6, 1.4);
	assert_between(number(row(diff, "ops", "name", "heavy"), "change_ns"), 25 * MS, 55 * MS);
	assert_string_equal(text(diff, "functions.0.name"), "heavy");
	assert_int_equal(run(fx, "opscope diff short.ops long.ops --max-regression 20%%"), 3);
	assert_contains(fx->out, "A step's time changed by +");
	must(fx, "opscope diff long.ops short.ops --max-regression 20 --max-memory-regression 50 "
		 "-f markdown | cmark-gfm -e table | grep '<table>'");
	must(fx, "opscope diff short.ops long.ops -f folded | grep -E ';heavy [0-9]+ [0-9]+$'");

	record(fx, "--ops off -- planted large");
	diff = parse(fx, must(fx, "opscope diff short.ops opscope.ops -f json"));
	assert_true(cJSON_IsFalse(at(diff, "per_step")));
	assert_int_equal(number(row(diff, "memory", "name", "heap peak in large"), "change_bytes"),
			 256 * MIB);
	assert_true(cJSON_IsNull(at(row(diff, "ops", "name", "heavy"), "after_ns")));
	assert_int_equal(
		run(fx,
		    "opscope diff short.ops opscope.ops --max-memory-regression 50 --table memory"),
		3);
	assert_int_equal(run(fx, "opscope diff short.ops"), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(pprof_csv_and_chrome_have_the_totals_of_the_json),
		IN_FIXTURE(names_are_no_markup_and_no_formulas),
		TIMING_TEST(a_range_is_like_a_shorter_recording),
		TIMING_TEST(diff_is_by_step_and_has_gates),
	};

	return RUN_TESTS(tests);
}
