/* The heap, against workloads with known figures and against heaptrack. */
#include <signal.h>

#include "support/reports.h"

#define CALLS (4 * 500)

TEST(every_entry_point_is_counted_at_its_site)
{
	static const struct {
		const char *site;
		int blocks;
		int bytes;
	} truth[] = {
		{ "use_malloc", 1, 100 },	  { "use_calloc", 1, 210 },
		{ "use_realloc", 2, 5050 },	  { "use_reallocarray", 1, 143 },
		{ "use_memalign", 1, 300 },	  { "use_aligned_alloc", 1, 640 },
		{ "use_posix_memalign", 1, 777 }, { "use_valloc", 1, 1234 },
		{ "use_pvalloc", 1, 4321 },
	};
	const cJSON *report = record(fx, "--heap exact -- env allocate threads");

	for (size_t i = 0; i < ARRAY_SIZE(truth); i++) {
		assert_int_equal(site_total(report, truth[i].site, "allocations"),
				 CALLS * truth[i].blocks);
		assert_int_equal(site_total(report, truth[i].site, "allocated_bytes"),
				 CALLS * truth[i].bytes);
		assert_int_equal(site_total(report, truth[i].site, "live_bytes"), 0);
	}
	assert_int_equal(site_total(report, "leak", "live_allocations"), 40);
	assert_int_equal(site_total(report, "leak", "live_bytes"), 40000);
	assert_int_equal(site_total(report, "[incomplete]", "allocations"), 0);
	assert_string_equal(text(report, "memory.heap.status"), "exact");
	assert_between(whole_stack_share(report), 0.99, 1);
	assert_contains(must(fx, "opscope report -q -f folded --metric live"),
			";use_all;leak 40000\n");
}

TEST(failures_add_nothing)
{
	const cJSON *heap = at(record(fx, "-- allocate failures"), "memory.heap");

	assert_int_equal(number(heap, "allocations"), 2);
	assert_int_equal(number(heap, "allocated_bytes"), 2010);
	assert_int_equal(number(heap, "deallocations"), 2);
	assert_int_equal(number(heap, "live_bytes"), 0);
	assert_int_equal(number(heap, "peak_bytes"), 2000);
	assert_int_equal(number(heap, "unmatched_deallocations"), 0);
}

TEST(sites_show_what_they_held_at_the_peak)
{
	const cJSON *report = record(fx, "-- allocate peak");

	assert_int_equal(number(report, "memory.heap.peak_bytes"), 5 * MIB);
	assert_int_equal(site_total(report, "hold_three", "peak_bytes"), 3 * MIB);
	assert_int_equal(site_total(report, "hold_two", "peak_bytes"), 2 * MIB);
	assert_int_equal(site_total(report, "hold_four_later", "peak_bytes"), 0);
	assert_string_equal(text(report, "memory.heap.sites.0.stack.0.function"), "hold_three");
}

/* heaptrack counts one block that is its own: the emergency pool of the C++ library that it loads.
 */
TEST(sqlite_agrees_with_heaptrack)
{
	const char *command =
		"sqlite3 :memory: 'create table t as with recursive n(i) as (select 1 union all "
		"select i + 1 from n limit 20000) select i, printf(\"%0100d\", i) s from n; "
		"create index x on t(s); select count(*), max(length(s)) from t'";
	const cJSON *report = record(fx, "--heap exact -F 2000 -- %s", command);
	double allocations, bytes;
	char *rest;

	assert_string_equal(fx->out, "20000|100\n");
	must(fx, "heaptrack -o peer %s && heaptrack_print peer.* -H sizes", command);
	allocations = strtod(
		must(fx, "awk '$1 != 72704 { n += $2; b += $1 * $2 } END { print n, b }' sizes"),
		&rest);
	bytes = strtod(rest, NULL);
	assert_true(allocations > 20000);
	assert_int_equal(number(report, "memory.heap.allocations"), allocations);
	assert_int_equal(number(report, "memory.heap.allocated_bytes"), bytes);
	assert_between(whole_stack_share(report), 0.99, 1);
}

/* With the recorder stopped, the ring is certain to overflow. */
TEST(a_flood_keeps_the_totals_exact)
{
	struct child *target = start(fx, "env PAUSE=1 allocate flood 300000"), *recorder;
	const cJSON *report, *heap;
	double unknown;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "--heap exact -p %d", target->pid);
	kill(recorder->pid, SIGSTOP);
	child_proceed(target);
	child_await(fx, target, "done");
	kill(recorder->pid, SIGCONT);
	report = stop_recording(fx, recorder);
	heap = at(report, "memory.heap");
	unknown = site_total(report, "[unknown]", "allocations");

	assert_int_equal(site_total(report, "flood", "allocations") + unknown, 300000);
	assert_int_equal(number(heap, "allocations"), 300000);
	assert_int_equal(number(heap, "allocated_bytes"), 300000 * 48);
	assert_int_equal(number(heap, "live_bytes"), 1000 * 48);
	assert_int_equal(number(heap, "net_allocations"), 1000);
	assert_int_equal(number(heap, "unmatched_deallocations"), 1);
	assert_between(unknown, 1000, 300000);
	assert_int_equal(number(source(report, "heap"), "lost_events"), unknown);
	assert_string_equal(text(heap, "status"), "partial");
	assert_string_equal(
		must(fx, "grep -c 'allocations.*\"function\":\"\\[unknown\\]\"' r.json"), "1\n");
}

TEST(the_reported_cost_is_what_the_target_lost)
{
	double lost_ns = added_cpu_ns(fx, "--heap exact", "allocate flood 50000");
	const cJSON *report = parse(fx, read_file(fx, "r.json"));

	/* No clock in a probe sees the caches that it evicts, which can double its true cost. */
	assert_between(number(source(report, "heap"), "overhead_ns") / lost_ns, 0.4, 1.5);
}

TEST(auto_takes_the_probes_off_and_says_so)
{
	double turn_ns = added_cpu_ns(fx, "--heap exact", "allocate flood 50000") / 50000;
	const cJSON *report = record(fx, "-- allocate flood 30000000");

	assert_string_equal(text(report, "memory.heap.status"), "partial");
	assert_contains(text(source(report, "heap"), "reason"), "--heap exact");
	assert_within_allowance(number(report, "memory.heap.allocations") * turn_ns);
	assert_true(number(report, "memory.heap.measured_ns") <
		    number(report, "session.duration_ns"));
}

/* Probes are most of a burst's time, so the longer one costs more than 20 ms and less than 100. */
TEST(a_large_program_has_a_smaller_allowance)
{
	assert_text(record(fx, "-- allocate burst 70"), "memory.heap.status", "exact");
	assert_text(record(fx, "-- allocate-large burst 10"), "memory.heap.status", "exact");
	assert_text(record(fx, "-- allocate-large burst 70"), "memory.heap.status", "partial");
}

TEST(off_is_null_and_not_zero)
{
	const cJSON *report = record(fx, "--heap off -- allocate peak");

	assert_true(cJSON_IsNull(at(report, "memory.heap")));
	assert_string_equal(text(source(report, "heap"), "status"), "off");
	assert_int_equal(run(fx, "opscope report -f folded --metric alloc"), 1);
	assert_contains(fx->err, "--heap off");
}

TEST(a_program_under_seccomp_survives)
{
	const cJSON *report = record(fx, "--heap exact -- sandboxed");

	assert_string_equal(fx->out, "survived\n");
	assert_int_equal(site_total(report, "confined", "allocations"), 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(every_entry_point_is_counted_at_its_site),
		IN_FIXTURE(failures_add_nothing),
		IN_FIXTURE(sites_show_what_they_held_at_the_peak),
		IN_FIXTURE(sqlite_agrees_with_heaptrack),
		IN_FIXTURE(a_flood_keeps_the_totals_exact),
		TIMING_TEST(the_reported_cost_is_what_the_target_lost),
		TIMING_TEST(auto_takes_the_probes_off_and_says_so),
		TIMING_TEST(a_large_program_has_a_smaller_allowance),
		IN_FIXTURE(off_is_null_and_not_zero),
		IN_FIXTURE(a_program_under_seccomp_survives),
	};

	return RUN_TESTS(tests);
}
