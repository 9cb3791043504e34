/* Leaks, patterns, fragmentation and the use of blocks: each planted, and absent from a healthy
 * twin. */
#include "support/reports.h"

#define STEP_BYTES (64 << 10)

static int growing_leaks(const cJSON *report)
{
	return count_rows(report, "memory.heap.leaks", "kind", "growing") +
	       count_rows(report, "memory.resident.leaks", "kind", "growing");
}

static const cJSON *pattern(const cJSON *report, const char *type)
{
	return find_row(report, "memory.patterns", "type", type);
}

TEST(a_leak_is_growing_though_it_is_released_at_exit)
{
	const cJSON *report = record(fx, "--heap exact -- env STEPS=300 memory leak"),
		    *leak = at(report, "memory.heap.leaks.0");
	double seconds = number(report, "session.duration_ns") / 1e9;

	assert_int_equal(growing_leaks(report), 1);
	assert_string_equal(text(leak, "stack.0.function"), "keep_block");
	assert_int_equal(number(leak, "allocations"), 300);
	assert_int_equal(number(leak, "bytes"), 300 * STEP_BYTES);
	assert_between(number(leak, "bytes_per_s") * seconds / number(leak, "bytes"), 0.8, 1.4);
	assert_between(number(leak, "age_ns") / 1e9 / seconds, 0.35, 0.6);
	assert_int_equal(number(report, "memory.heap.leaks_by_type.0.bytes"), 300 * STEP_BYTES);
	assert_non_null(pattern(report, "steady_growth"));
	assert_string_equal(text(assert_first_finding(report, "leak"), "frame.function"),
			    "keep_block");
	assert_contains(must(fx, "opscope report"), "Growing leak (heap): 18.8 MiB");
	assert_int_equal(stack_total(record(fx, "-- memory resize"), "memory.heap.leaks",
				     "grow_block", "bytes"),
			 200 * STEP_BYTES);
}

TEST(start_up_and_bounded_caches_are_no_leaks)
{
	for (const char *const *mode = (const char *[]){ "leak healthy", "start-up", NULL }; *mode;
	     mode++) {
		const cJSON *report = record(fx, "--heap exact -- env STEPS=400 memory %s", *mode);

		assert_int_equal(growing_leaks(report), 0);
		assert_null(pattern(report, "steady_growth"));
		assert_no_finding(report, "leak");
	}
}

TEST(steady_growth_opens_an_epoch_that_names_the_site)
{
	const cJSON *report = record(fx, "-- env STEPS=700 NOISE=150 memory leak"), *point;
	const cJSON *timeline = at(report, "memory.heap.timeline");
	int gaps = 0;

	assert_int_equal(cJSON_GetArraySize(at(report, "memory.heap.epochs")), 2);
	assert_string_equal(text(report, "memory.heap.status"), "partial");
	assert_int_equal(growing_leaks(report), 1);
	assert_string_equal(text(report, "memory.heap.leaks.0.stack.0.function"), "keep_block");
	cJSON_ArrayForEach(point, timeline) {
		gaps += cJSON_IsNull(at(point, "bytes"));
	}
	assert_int_equal(gaps, 1);
}

TEST(a_leak_past_every_allocator_is_named_by_first_touch)
{
	const cJSON *report = record(fx, "-- env STEPS=400 memory unmapped");

	assert_int_equal(growing_leaks(report), 1);
	assert_between(stack_total(report, "memory.resident.leaks", "keep_mapping", "bytes") / 400 /
			       STEP_BYTES,
		       0.9, 1.1);
	assert_string_equal(text(report, "memory.resident.attribution"), "first_touch");
}

TEST(unmapped_and_moved_pages_are_retired)
{
	const cJSON *report = record(fx, "-- memory remap");

	assert_between(stack_total(report, "memory.resident.sites", "touch_pages", "peak_bytes"),
		       62 * MIB, 66 * MIB);
	assert_between(stack_total(report, "memory.resident.sites", "touch_pages", "live_bytes"),
		       14 * MIB, 18 * MIB);
	assert_between(stack_total(report, "memory.resident.sites", "populate", "live_bytes"),
		       15 * MIB, 17 * MIB);
	assert_int_equal(growing_leaks(report), 0);
	assert_between(
		stack_share(fx, "--pool resident --metric peak", "*;main;remap;touch_pages*"), 0.95,
		1);
}

TEST(suppressions_work_as_people_save_them)
{
	static const char *const files[] = {
		"leak:leak_array\\n", "\\xef\\xbb\\xbf# known\\r\\n\\r\\n  Leak : ^leak_*y$ \\r\\n",
		"leak:none\\rleak:workloads/new.cc"
	};

	record(fx, "-- new");
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		const cJSON *report = parse(
			fx, must(fx, "printf '%s' >s; opscope report -f json --suppressions s",
				 files[i]));

		assert_int_equal(stack_total(report, "memory.heap.leaks", "leak_array", "bytes"),
				 0);
		assert_between(number(report, "memory.heap.suppressed_leaks.bytes"), 10 * MIB,
			       10 * MIB + 8192);
	}
	must(fx, "echo 'leak:^array' >s");
	assert_int_equal(stack_total(record(fx, "--suppressions s -- new"), "memory.heap.leaks",
				     "leak_array", "bytes"),
			 10 * MIB);
	assert_int_equal(run(fx, "printf '\\r\\nrace:x\\r\\n' >s; opscope report --suppressions s"),
			 2);
	assert_contains(fx->err, "s:2: not a suppression");
	assert_int_equal(
		run(fx, "echo leak:x | iconv -t UTF-16 >s; opscope report --suppressions s"), 2);
	assert_contains(fx->err, "UTF-8");
}

static double fragmentation(struct fixture *fx, const char *command, const char *method)
{
	const cJSON *report = record(fx, "%s", command),
		    *found = at(report, "memory.fragmentation");

	if (strstr(command, "healthy"))
		assert_no_finding(report, "fragmentation");
	else
		assert_first_finding(report, "fragmentation");
	assert_string_equal(text(found, "method"), method);
	assert_between(number(found, "ratio") + number(found, "efficiency"), 0.999, 1.001);
	return number(found, "ratio");
}

TEST(fragmentation_shows_with_probes_and_without)
{
	assert_between(fragmentation(fx, "--heap exact -- memory fragment", "traced_blocks"), 0.88,
		       0.92);
	assert_between(
		fragmentation(fx, "--heap exact -- memory fragment healthy", "traced_blocks"), 0,
		0.1);
	assert_between(fragmentation(fx, "-- memory fragment", "glibc_chunks"), 0.88, 0.92);
	assert_between(fragmentation(fx, "-- memory threaded", "glibc_chunks"), 0.88, 0.92);
	assert_between(fragmentation(fx, "-- env SIZE=100 MIB=10 memory fragment", "glibc_chunks"),
		       0.88, 0.92);
	assert_between(fragmentation(fx, "-- memory fragment healthy", "glibc_chunks"), 0, 0.1);
	assert_between(fragmentation(fx,
				     "--heap exact --budget 30 -- env LD_PRELOAD=libjemalloc.so.2 "
				     "memory fragment",
				     "traced_blocks"),
		       0.7, 0.92);
	assert_contains(text(record(fx, "-- sleep 0.2"), "memory.fragmentation.reason"),
			"less than 4 MiB");
}

TEST(churn_shows_with_its_lifetimes)
{
	const cJSON *report = record(fx, "--heap exact -- memory churn"),
		    *churn = row(report, "memory.patterns", "type", "churn");

	assert_string_equal(text(churn, "stack.0.function"), "churn");
	assert_int_equal(number(churn, "allocations"), 20000);
	assert_between(number(churn, "mean_lifetime_ns"), 1, MS);
	assert_between(number(churn, "lifetimes.1.allocations") +
			       number(churn, "lifetimes.2.allocations"),
		       19000, 20000);
	/* So few blocks cost the program under a millisecond. */
	assert_no_finding(report, "churn");
	assert_first_finding(record(fx, "-- env BLOCKS=40000000 memory churn"), "churn");
	report = record(fx, "--heap exact -- memory churn healthy");
	assert_null(pattern(report, "churn"));
	assert_no_finding(report, "churn");
}

TEST(a_spike_shows_with_who_made_it)
{
	const cJSON *report = record(fx, "-- memory spike"),
		    *spike = row(report, "memory.patterns", "pool", "heap");

	assert_int_equal(count_rows(report, "memory.patterns", "type", "spike"), 2);
	assert_int_equal(number(spike, "bytes"), 64 * MIB);
	assert_int_equal(number(spike, "base_bytes"), 8 * MIB);
	assert_string_equal(text(spike, "stack.0.function"), "take_extra");
	assert_int_equal(number(pattern(report, "large_allocation"), "bytes"), 64 * MIB);
	assert_int_equal(number(report, "memory.heap.by_size.4.peak_bytes"), 8 * MIB);
	assert_int_equal(number(report, "memory.heap.by_size.5.allocated_bytes"), 64 * MIB);
	assert_string_equal(text(assert_first_finding(report, "spike"), "frame.function"),
			    "take_extra");
	report = record(fx, "--large 0.1G -- memory spike healthy");
	assert_no_finding(report, "spike");
	assert_int_equal(cJSON_GetArraySize(at(report, "memory.patterns")), 0);
}

static double usage(const cJSON *report, const char *maker, const char *field)
{
	return stack_total(report, "memory.heap.usage", maker, field);
}

TEST(hot_cold_and_untouched_buffers_are_told_apart)
{
	const cJSON *report = record(fx, "-- memory buffers");
	double end_ns = number(report, "session.duration_ns");

	assert_int_equal(usage(report, "make_hot", "touched_bytes"), 32 * MIB);
	assert_int_equal(usage(report, "make_cold", "touched_bytes"), 32 * MIB);
	assert_int_equal(usage(report, "make_untouched", "touched_bytes"), 0);
	assert_int_equal(usage(report, "make_untouched", "access_count"), 0);
	assert_between(usage(report, "make_hot", "heat"), 0.7, 1);
	assert_between(usage(report, "make_cold", "heat"), 0, 0.05);
	assert_between(usage(report, "make_hot", "last_accessed_ns"), end_ns - 200 * MS, end_ns);
	assert_between(usage(report, "make_cold", "last_accessed_ns"), 1, end_ns - 700 * MS);
	assert_true(cJSON_IsNull(at(report, "memory.heap.usage.0.bytes_read")));
	assert_string_equal(text(report, "memory.heap.usage.0.evidence.touched_bytes.0"),
			    "page_residency");
	assert_contains(must(fx, "opscope report"), "Never touched: 32.0 MiB");
	assert_int_equal(number(assert_first_finding(report, "unused_memory"), "max_gain_bytes"),
			 32 * MIB);
	report = record(fx, "-- memory buffers healthy");
	assert_no_finding(report, "unused_memory");
	assert_between(usage(report, "make_cold", "heat"), 0.2, 0.45);
	assert_between(usage(report, "make_untouched", "heat"), 0.2, 0.45);
	assert_int_equal(usage(report, "make_untouched", "touched_bytes"), 32 * MIB);
}

static const cJSON *collect_garbage(struct fixture *fx, const char *python, const char *mode,
				    double *truth)
{
	struct child *target = start(fx, "%s \"$OPSCOPE_TESTS/workloads/garbage.py\" %s", python,
				     mode),
		     *recorder;
	const cJSON *report;
	char *rest;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "--heap off --report t.pftrace -p %d", target->pid);
	child_proceed(target);
	rest = (char *)child_await(fx, target, "");
	for (int i = 0; i < 4; i++)
		truth[i] = strtod(rest, &rest);
	assert_int_equal(child_wait(recorder), 0);
	report = parse(fx, read_file(fx, "r.json"));
	if (*mode)
		assert_no_finding(report, "gc_pressure");
	else if (starts_with(python, "/usr/bin"))
		assert_first_finding(report, "gc_pressure");
	return at(report, "memory.gc");
}

/* Debian's Python has USDT sites and no symbols, and the others have it the other way round. */
TEST(collections_are_those_that_python_saw)
{
	scoped(memory) char *pythons =
		xstrdup(must(fx, "echo -n /usr/bin/python3; shopt -s nullglob; printf ' %%s' "
				 "\"$OPSCOPE_CACHE\"/python-3.{[9],1[0-9]}/bin/python"));
	double truth[4] = {};

	for (char *rest = pythons, *python; (python = strsep(&rest, " ")) && *python;) {
		const cJSON *gc = collect_garbage(fx, python, "", truth),
			    *generations = at(gc, "generations");

		print_message("%s\n", python);
		for (int i = 0; i < 3; i++)
			assert_int_equal(number(cJSON_GetArrayItem(generations, i), "collections"),
					 truth[i]);
		assert_between(number(gc, "pause_ns") / truth[3], 0.75, 1.2);
		assert_between(number(gc, "time_share"), 0.05, 1);
	}
	assert_int_equal(strtod(query_trace(fx, "t.pftrace",
					    "select count(*) from slice where category = 'gc'"),
				NULL),
			 truth[0] + truth[1] + truth[2]);
	assert_int_equal(
		number(collect_garbage(fx, "/usr/bin/python3", "healthy", truth), "collections"),
		0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(a_leak_is_growing_though_it_is_released_at_exit),
		IN_FIXTURE(start_up_and_bounded_caches_are_no_leaks),
		IN_FIXTURE(steady_growth_opens_an_epoch_that_names_the_site),
		IN_FIXTURE(a_leak_past_every_allocator_is_named_by_first_touch),
		IN_FIXTURE(unmapped_and_moved_pages_are_retired),
		IN_FIXTURE(suppressions_work_as_people_save_them),
		IN_FIXTURE(fragmentation_shows_with_probes_and_without),
		TIMING_TEST(churn_shows_with_its_lifetimes),
		IN_FIXTURE(a_spike_shows_with_who_made_it),
		TIMING_TEST(hot_cold_and_untouched_buffers_are_told_apart),
		TIMING_TEST(collections_are_those_that_python_saw),
	};

	return RUN_TESTS(tests);
}
