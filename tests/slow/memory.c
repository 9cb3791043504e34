/* Who holds the memory in jobs on PyTorch and Arrow, against what each job measures itself. */
#include "support/holders.h"

#define TORCH PYTHON ML "memory_causes.py "
#define SMALL "/usr/bin/python3 \"$OPSCOPE_TESTS/workloads/holders.py\" "
#define SCIENCE "\"$OPSCOPE_CACHE/science/bin/python\" "
#define ARROW SCIENCE "\"$OPSCOPE_TESTS/workloads/forks.py\" arrow"

TEST(batches_that_are_kept_hold_their_shared_memory)
{
	const cJSON *report = record(fx, "-- " TORCH "kept_batches");
	const cJSON *finding = row(report, "findings", "type", "leak");

	assert_between(number(report, "memory.shared_memory.0.bytes") / printed(fx, "shared"), 0.9,
		       1.01);
	assert_text(finding, "holder", "__main__.kept_batches.<locals>.kept");
	assert_int_equal(count_rows(report, "findings", "type", "leak"), 1);
	assert_no_finding(report, "io_bound");
}

TEST(the_summary_has_the_largest_holders_at_the_peak)
{
	const cJSON *report = record(fx, "-- " TORCH "peak");
	const char *summary;

	assert_between(number(holder_named(fx, report, "peak.<locals>.index"), "bytes") /
			       printed(fx, "index"),
		       0.99, 1.01);
	assert_between(number(holder_named(fx, report, "peak.<locals>.features"), "bytes") / MIB,
		       150, 151);
	assert_between(number(holder_named(fx, report, "peak.<locals>.outputs"), "bytes") / MIB,
		       100, 101);
	assert_between(number(holder_named(fx, report, "peak.<locals>.sample"), "bytes") / MIB, 1,
		       3);
	summary = must(fx, "opscope report");
	assert_contains(summary, "<locals>.index");
	assert_contains(summary, "<locals>.features");
	assert_contains(summary, "<locals>.outputs");
}

TEST(five_leaks_have_their_holders_and_rates_launched_and_attached)
{
	static const struct {
		const char *job, *holder;
	} leaks[] = {
		{ SMALL "leak global", "__main__.LOG" },
		{ SMALL "leak local", "__main__.leak.<locals>.history" },
		{ SMALL "leak attribute", "__main__.service.cache.entries" },
		{ TORCH "leak_floats", "__main__.HISTORY" },
		{ TORCH "leak_tensors", "__main__.HISTORY" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(leaks); i++) {
		const cJSON *report = record(fx, "-- %s", leaks[i].job);
		struct child *target, *recorder;
		double rate;

		check_leaking_holder(report, leaks[i].holder, printed(fx, "rate"));
		target = start(fx, "%s", leaks[i].job);
		child_await(fx, target, "ready");
		recorder = start_recording(fx, "-p %d", target->pid);
		rate = strtod(child_await(fx, target, "rate="), NULL);
		assert_int_equal(child_wait(recorder), 0);
		check_leaking_holder(parse(fx, read_file(fx, "r.json")), leaks[i].holder, rate);
	}
}

TEST(a_web_servers_leak_has_its_holder)
{
	struct child *server = start(fx, SCIENCE ML "science_causes.py serve"), *recorder;
	long port = strtol(child_await(fx, server, "port "), NULL, 10);

	eventually(fx, "curl -sf http://127.0.0.1:%ld/leaky", port);
	recorder = start_recording(fx, "-p %d", server->pid);
	must(fx, "curl -sf 'http://127.0.0.1:%ld/leaky?[1-600]'", port);
	assert_text(row(stop_recording(fx, recorder), "findings", "type", "leak"), "holder",
		    "__main__.HISTORY");
}

TEST(arrows_own_allocators_are_part_of_the_heap)
{
	static const char *const pools[] = { "mimalloc", "jemalloc" };

	for (size_t i = 0; i < ARRAY_SIZE(pools); i++) {
		const cJSON *report = record(
			fx, "--heap exact -- env ARROW_DEFAULT_MEMORY_POOL=%s " ARROW, pools[i]);

		assert_between(site_total(report, "arrow.<locals>.keep_batch", "peak_bytes") /
				       printed(fx, "held"),
			       0.98, 1.01);
		assert_text(row(report, "findings", "type", "leak"), "frame.function",
			    "arrow.<locals>.keep_batch");
	}
	assert_text(source(record(fx, "--heap sampled -- " ARROW), "heap"), "status", "partial");
}

TEST(a_census_is_taken_as_a_short_attachment_ends)
{
	struct child *target = start(fx, SMALL "many 2000000");

	child_await(fx, target, "ready");
	holder_named(fx, record(fx, "-d 300ms -p %d", target->pid), "LOG");
}

TEST(the_agents_save_has_a_census)
{
	struct child *target = start(fx, SMALL "many 2000000");
	struct child *agent;

	child_await(fx, target, "ready");
	agent = start(fx, "opscope agent -p %d --listen 0 -o captures --period 1s 2>&1",
		      target->pid);
	child_await(fx, agent, "opscope: recording into");
	/* By then the census that follows an attachment is in an earlier capture. */
	eventually(fx, "test $(ls captures/*.ops | wc -l) -ge 4");
	kill(agent->pid, SIGUSR1);
	eventually(fx, "grep __main__.LOG captures/saved-*/report.txt");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(batches_that_are_kept_hold_their_shared_memory),
		IN_FIXTURE(the_summary_has_the_largest_holders_at_the_peak),
		TIMING_TEST(five_leaks_have_their_holders_and_rates_launched_and_attached),
		IN_FIXTURE(a_web_servers_leak_has_its_holder),
		IN_FIXTURE(arrows_own_allocators_are_part_of_the_heap),
		IN_FIXTURE(a_census_is_taken_as_a_short_attachment_ends),
		IN_FIXTURE(the_agents_save_has_a_census),
	};

	return RUN_TESTS(tests);
}
