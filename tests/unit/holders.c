/* Which of Python's names are shown as holders, and which of those are called leaks. */
#include "support/synthetic.h"

#define END_MS 8000
#define CENSUSES 4
#define FIRST_MS 1000
#define GAP_MS 2000

/* Its size in MiB at each census, with 0 for one that does not list it. */
struct planted_name {
	const char *name;
	const char *parent;
	double mib[CENSUSES];
};

#define NAMES(...) ((const struct planted_name[]){ __VA_ARGS__, {} })

static void add_census(struct synth *s, int index, const struct planted_name *names)
{
	double at_ms = FIRST_MS + index * GAP_MS, total_mib = 0;

	for (const struct planted_name *each = names; each->name; each++)
		total_mib += strcmp(each->parent, "app") == 0 ? each->mib[index] : 0;
	synth_add(
		s, at_ms, RECORD_CENSUS,
		.census = { .bytes = (uint64_t)(total_mib * MIB), .anonymous_bytes = 200UL * MIB });
	synth_add(s, at_ms, RECORD_HOLDER,
		  .holder = { synth_string(s, "app"), .bytes = (uint64_t)(total_mib * MIB) });
	for (; names->name; names++) {
		if (names->mib[index])
			synth_add(s, at_ms, RECORD_HOLDER,
				  .holder = { synth_string(s, names->name),
					      synth_string(s, names->parent),
					      synth_string(s, "list"),
					      .bytes = (uint64_t)(names->mib[index] * MIB) });
	}
}

/* Resident memory rises by that many MiB a second. */
static void add_process(struct synth *s, double mib_per_s, const struct planted_name *names)
{
	synth_run(s, 0, END_MS, "main@/app/app.py:3");
	for (int at_ms = 0; at_ms <= END_MS; at_ms += 50)
		synth_resident(s, at_ms, (uint64_t)((200 + mib_per_s * at_ms / 1000) * MIB));
	for (int i = 0; i < CENSUSES; i++)
		add_census(s, i, names);
}

static struct synth *begin_job(struct fixture *fx, double mib_per_s,
			       const struct planted_name *names)
{
	struct synth *s = synth_begin(fx);

	synth_source(s, "objects", STATUS_ESTIMATED, "read while the program ran");
	add_process(s, mib_per_s, names);
	return s;
}

static const cJSON *report_of(struct fixture *fx, double mib_per_s,
			      const struct planted_name *names)
{
	return synth_report(begin_job(fx, mib_per_s, names), END_MS);
}

static void grow_pool(struct synth *s, enum pool_kind pool, double mib_per_s, const char *stack)
{
	for (int at_ms = 5; at_ms < END_MS; at_ms += 10)
		synth_allocate(s, at_ms, SYNTH_NEVER_FREED, pool, (uint64_t)(mib_per_s * MIB / 100),
			       stack);
}

static const struct planted_name growing_log[] = { { "app.log", "app", { 5, 15, 25, 35 } }, {} };

TEST(a_name_gives_way_to_the_attribute_that_has_most_of_it)
{
	const cJSON *report =
		report_of(fx, 0,
			  NAMES({ "app.server", "app", { 100, 100, 100, 100 } },
				{ "app.pair", "app", { 50, 50, 50, 50 } },
				{ "app.server.cache", "app.server", { 70, 70, 70, 70 } },
				{ "app.server.log", "app.server", { 20, 20, 20, 20 } },
				{ "app.pair.left", "app.pair", { 25, 25, 25, 25 } },
				{ "app.pair.right", "app.pair", { 24, 24, 24, 24 } }));

	assert_string_equal(must(fx, "opscope report --table holders | cut -d, -f1 | xargs"),
			    "name app.server.cache app.pair app.server.log\n");
	assert_figure(report, "memory.python.holders.0.bytes", 70 * MIB);
	assert_figure(report, "memory.python.holders.0.bytes_per_s", 0);
	assert_figure(report, "memory.python.censuses.0.unreached_bytes", 50 * MIB);
	assert_no_finding(report, "leak");
}

TEST(a_leak_is_the_attribute_that_grows_and_not_the_largest)
{
	const cJSON *report =
		report_of(fx, 5,
			  NAMES({ "app.server", "app", { 105, 115, 125, 135 } },
				{ "app.server.model", "app.server", { 99, 99, 99, 99 } },
				{ "app.server.log", "app.server", { 5, 15, 25, 35 } }));
	const cJSON *finding = row(report, "findings", "type", "leak");

	assert_int_equal(count_rows(report, "findings", "type", "leak"), 1);
	assert_text(finding, "holder", "app.server.log");
	assert_figure(finding, "evidence.bytes_per_s", 5 * MIB);
	assert_figure(finding, "max_gain_bytes", 40 * MIB);
	assert_contains(text(finding, "summary"), "at 7.00 s held 35.0 MiB");
	assert_figure(finding, "pid", 100);
	assert_unknown(finding, "frame");
}

TEST(what_has_filled_or_swings_or_appears_whole_is_no_leak)
{
	const cJSON *report = report_of(fx, 5,
					NAMES({ "app.filled", "app", { 5, 15, 20, 20 } },
					      { "app.swings", "app", { 9, 5, 3, 12 } },
					      { "app.renamed", "app", { 0, 0, 0, 40 } },
					      { "app.by_chance", "app", { 0, 0, 2, 4 } }));

	assert_no_finding(report, "leak");
	assert_unknown(row(report, "memory.python.holders", "name", "app.renamed"), "bytes_per_s");
}

TEST(growth_in_memory_that_is_reused_is_no_leak)
{
	const cJSON *report = report_of(fx, 0, growing_log);

	assert_figure(report, "memory.python.holders.0.bytes_per_s", 5 * MIB);
	assert_no_finding(report, "leak");
}

TEST(a_name_that_shrinks_has_a_negative_rate)
{
	const cJSON *report = report_of(fx, 0,
					NAMES({ "app.done", "app", { 10, 30, 50, 70 } },
					      { "app.queue", "app", { 50, 40, 30, 20 } }));

	assert_figure(report, "memory.python.holders.1.bytes_per_s", -5 * MIB);
	assert_contains(must(fx, "opscope report"), "-5.00 MiB");
}

TEST(a_last_census_that_meets_the_release_is_left_out)
{
	const cJSON *report = report_of(fx, 5, NAMES({ "app.log", "app", { 5, 15, 25, 1 } }));

	assert_figure(row(report, "findings", "type", "leak"), "max_gain_bytes", 40 * MIB);
}

TEST(a_holder_replaces_a_first_touch_and_a_small_traced_leak)
{
	struct synth *s = begin_job(fx, 5, growing_log);
	const cJSON *report;

	grow_pool(s, POOL_HEAP, 0.5, "main@/app/app.py:9;realloc@libc.so.6");
	report = synth_report(s, END_MS);
	assert_int_equal(count_rows(report, "findings", "type", "leak"), 1);
	assert_text(row(report, "findings", "type", "leak"), "place", "app.log");
	s = begin_job(fx, 5, growing_log);
	grow_pool(s, POOL_RESIDENT, 5, "main@/app/app.py:5");
	report = synth_report(s, END_MS);
	assert_int_equal(count_rows(report, "findings", "type", "leak"), 1);
	assert_length(report, "memory.resident.leaks", 0);
}

TEST(a_pool_that_grows_as_fast_says_which_line_makes_it)
{
	struct synth *s = begin_job(fx, 5, growing_log);
	const cJSON *report;

	grow_pool(s, POOL_TENSOR, 4, "main@/app/app.py:9");
	report = synth_report(s, END_MS);
	assert_int_equal(count_rows(report, "findings", "type", "leak"), 1);
	assert_text(row(report, "findings", "type", "leak"), "place",
		    "app.log, made at main (app.py:9)");
}

TEST(a_holder_does_not_hide_a_native_leak)
{
	struct synth *s = begin_job(fx, 15, growing_log);

	grow_pool(s, POOL_HEAP, 10, "main@/app/app.py:9;decode@libcodec.so");
	assert_int_equal(count_rows(synth_report(s, END_MS), "findings", "type", "leak"), 2);
}

TEST(a_suppression_matches_a_holder_by_its_name_or_its_stack)
{
	struct synth *s = begin_job(fx, 5, growing_log);

	grow_pool(s, POOL_RESIDENT, 5, "audit@/app/app.py:5");
	synth_save(s, END_MS, "opscope.ops");
	must(fx, "echo leak:app.log >name; echo leak:audit >stack; echo leak:other >neither");
	assert_no_finding(json_of(fx, "report --suppressions name"), "leak");
	assert_no_finding(json_of(fx, "report --suppressions stack"), "leak");
	assert_text(row(json_of(fx, "report --suppressions neither"), "findings", "type", "leak"),
		    "holder", "app.log");
}

TEST(a_name_that_leaks_in_every_rank_is_one_finding_with_its_line)
{
	struct synth *s = begin_job(fx, 5, growing_log);
	const cJSON *report, *finding;

	grow_pool(s, POOL_TENSOR, 5, "main@/app/app.py:9");
	for (uint32_t rank = 1; rank < 8; rank++) {
		synth_process(s, 0, 200 + rank, "app");
		add_process(s, 5, growing_log);
		grow_pool(s, POOL_TENSOR, 5, "main@/app/app.py:9");
	}
	report = synth_report(s, END_MS);
	assert_int_equal(count_rows(report, "findings", "type", "leak"), 1);
	finding = row(report, "findings", "type", "leak");
	assert_text(finding, "place", "app.log, made at main (app.py:9)");
	assert_figure(finding, "evidence.bytes_per_s", 8 * 5 * MIB);
	assert_figure(finding, "max_gain_bytes", 8 * 40 * MIB);
}

TEST(suppressed_holders_leave_room_for_the_next)
{
	report_of(fx, 35,
		  NAMES({ "app.cache1", "app", { 10, 30, 50, 70 } },
			{ "app.cache2", "app", { 10, 30, 50, 70 } },
			{ "app.cache3", "app", { 10, 30, 50, 70 } },
			{ "app.log", "app", { 5, 15, 25, 35 } }));
	must(fx, "echo leak:app.cache >caches");
	assert_text(row(json_of(fx, "report --suppressions caches"), "findings", "type", "leak"),
		    "holder", "app.log");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_name_gives_way_to_the_attribute_that_has_most_of_it),
		IN_FIXTURE(a_leak_is_the_attribute_that_grows_and_not_the_largest),
		IN_FIXTURE(what_has_filled_or_swings_or_appears_whole_is_no_leak),
		IN_FIXTURE(growth_in_memory_that_is_reused_is_no_leak),
		IN_FIXTURE(a_name_that_shrinks_has_a_negative_rate),
		IN_FIXTURE(a_last_census_that_meets_the_release_is_left_out),
		IN_FIXTURE(a_holder_replaces_a_first_touch_and_a_small_traced_leak),
		IN_FIXTURE(a_pool_that_grows_as_fast_says_which_line_makes_it),
		IN_FIXTURE(a_holder_does_not_hide_a_native_leak),
		IN_FIXTURE(a_suppression_matches_a_holder_by_its_name_or_its_stack),
		IN_FIXTURE(a_name_that_leaks_in_every_rank_is_one_finding_with_its_line),
		IN_FIXTURE(suppressed_holders_leave_room_for_the_next),
	};

	return RUN_TESTS(tests);
}
