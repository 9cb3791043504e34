/* The captures of several hosts as one report. Each host is a namespace with a name and pids of its
 * own. */
#include "support/reports.h"

#define ON_HOST \
	"unshare -upf --mount-proc sh -c 'hostname %s; exec opscope record -q -o %s.ops %s -- %s'"

static const cJSON *record_on(struct fixture *fx, const char *host, const char *options,
			      const char *command)
{
	return parse(fx, must(fx, ON_HOST "; opscope report %s.ops -f json", host, host, options,
			      command, host));
}

static double start_ns(struct fixture *fx, const cJSON *report)
{
	return strtod(must(fx, "date +%%s%%N -d %s", text(report, "session.start_time")), NULL);
}

TEST(ranks_stand_side_by_side_by_the_wall_clock)
{
	const cJSON *first = record_on(fx, "b", "--probe spin:heavy", "env RANK=1 spin 400");
	const cJSON *second = record_on(fx, "a", "--probe spin:heavy --heap off",
					"env OMPI_COMM_WORLD_RANK=0 spin 200");
	const cJSON *both = parse(fx, must(fx, "opscope report a.ops b.ops -f json"));
	double offset_ns = start_ns(fx, second) - start_ns(fx, first);

	assert_true(cJSON_IsTrue(at(both, "session.complete")));
	assert_between(number(both, "session.recordings.1.offset_ns"), offset_ns - 2000,
		       offset_ns + 2000);
	assert_int_equal(number(op(both, "heavy"), "calls"), 10);
	assert_int_equal(number(op(both, "heavy"), "total_ns"),
			 number(op(first, "heavy"), "total_ns") +
				 number(op(second, "heavy"), "total_ns"));
	assert_int_equal(number(both, "cpu.samples"),
			 number(first, "cpu.samples") + number(second, "cpu.samples"));
	assert_string_equal(
		must(fx, "opscope report a.ops b.ops --table ranks | cut -d, -f1-3 | xargs"),
		"host,rank,processes a,0,1 b,1,1\n");
	assert_int_equal(number(both, "ranks.1.on_cpu_ns"),
			 number(first, "waits.totals.on_cpu_ns"));
	assert_string_equal(text(source(both, "heap"), "status"), "partial");
	assert_contains(must(fx, "opscope report ."), "Hosts and ranks");

	must(fx, "opscope report a.ops b.ops -o t.pftrace");
	assert_string_equal(
		query_trace(fx, "t.pftrace", "select name from process where pid order by name"),
		"a rank 0 spin\nb rank 1 spin\n");
	assert_string_equal(
		query_trace(fx, "t.pftrace",
			    fixture_keep(fx, string_printf("select count(*) from slice where "
							   "category = 'operator' and ts > %.0f",
							   offset_ns))),
		"5\n");
	assert_int_equal(number(op(parse(fx, must(fx, "opscope report . -f json --from %.6f",
						  offset_ns / 1e9)),
				   "heavy"),
				"calls"),
			 5);
}

TEST(a_capture_counts_once_and_one_that_is_cut_short_is_named_so)
{
	record_on(fx, "a", "", "spin 50");
	record_on(fx, "b", "", "spin 50");
	assert_int_equal(run(fx, "cp a.ops c.ops; opscope report a.ops b.ops c.ops"), 1);
	assert_contains(fx->err, "count twice");
	assert_contains(must(fx, "truncate -s -9 b.ops; opscope report a.ops b.ops"), "cut short");
	assert_int_equal(run(fx, "opscope report a.ops absent.ops"), 1);
	assert_contains(fx->err, "absent.ops");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(ranks_stand_side_by_side_by_the_wall_clock),
		IN_FIXTURE(a_capture_counts_once_and_one_that_is_cut_short_is_named_so),
	};

	return RUN_TESTS(tests);
}
