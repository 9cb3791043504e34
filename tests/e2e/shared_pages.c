/* A page that targets share counts once, against the kernel's proportional set sizes. */
#include "support/reports.h"

/* Only polling is under test, and the other sources are slow to load. */
#define LEAN "--without cpu,stacks,ops,heap,tensor,custom,gc,io,gpu,cuda,sched "
/* The kernel's figure lacks the part of libc that bystanders map. */
#define LIBC_BYTES (3 * MIB)

static double peak_bytes(const cJSON *report)
{
	return number(report, "memory.resident.peak_bytes");
}

static void assert_near(double bytes, double true_bytes)
{
	assert_between(bytes, true_bytes * 0.97, true_bytes * 1.03 + LIBC_BYTES);
}

static void assert_peak_is_the_kernels(struct fixture *fx, const char *arguments)
{
	const cJSON *report = record(fx, LEAN "-- sharing %s", arguments);

	assert_near(peak_bytes(report), printed(fx, "bytes"));
}

TEST(idle_forks_make_no_spike_and_trip_no_gate)
{
	const cJSON *report = record(fx, "-- env REST_MS=700 HOLD_MS=250 sharing forked 8 256");

	assert_near(peak_bytes(report), printed(fx, "bytes"));
	assert_string_equal(text(report, "memory.resident.status"), "estimated");
	assert_no_finding(report, "spike");
	assert_null(find_row(report, "memory.patterns", "type", "spike"));
	must(fx, "opscope report --max-memory 300M");
	assert_int_equal(run(fx, "opscope report --max-memory 240M"), 3);
	/* A worker has all of its pages, when it is looked at alone. */
	assert_near(number(report, "processes.1.peak_rss_bytes"), 256 * MIB);
	assert_near(number(parse(fx, must(fx, "opscope report -f json --pid %.0f",
					  number(report, "processes.1.pid"))),
			   "memory.resident.live_bytes"),
		    256 * MIB);
}

TEST(pages_that_forks_have_copied_count_for_each)
{
	assert_peak_is_the_kernels(fx, "written 4 128");
}

TEST(sixty_four_forks_count_once)
{
	assert_peak_is_the_kernels(fx, "forked 64 96");
}

TEST(a_vfork_adds_nothing)
{
	assert_peak_is_the_kernels(fx, "vforked 2 64");
}

TEST(a_file_that_unrelated_targets_map_counts_once)
{
	assert_peak_is_the_kernels(fx, "mapped 4 128");
}

TEST(files_that_differ_add_up)
{
	assert_peak_is_the_kernels(fx, "separate 3 48");
}

TEST(pages_stay_counted_when_their_first_owner_exits)
{
	const cJSON *report =
		record(fx, LEAN "-- sh -c 'HOLD_MS=400 sharing orphaned 3 128; sleep 0.2'");

	assert_near(peak_bytes(report), printed(fx, "bytes"));
	assert_near(number(report, "memory.resident.live_bytes"), printed(fx, "bytes"));
}

TEST(going_through_shared_memory_is_no_growth_and_a_forks_own_is)
{
	const cJSON *report = record(fx, LEAN "-- env HOLD_MS=0 sharing scanned 2 64");

	assert_near(peak_bytes(report), printed(fx, "bytes"));
	assert_int_equal(count_rows(report, "memory.patterns", "type", "steady_growth"), 0);
	assert_int_equal(cJSON_GetArraySize(at(report, "memory.resident.leaks")), 0);
	report = record(fx, LEAN "-- env HOLD_MS=0 sharing leaked 2 64");
	assert_between(count_rows(report, "memory.patterns", "type", "steady_growth"), 2, 2);
}

TEST(forks_from_before_the_recording_count_once)
{
	struct child *target = start(fx, "env PAUSE=1 sharing written 4 128");
	double true_bytes = strtod(child_await(fx, target, "bytes="), NULL);

	assert_near(peak_bytes(record(fx, LEAN "-d 400ms -p %d", target->pid)), true_bytes);
}

TEST(a_bystanders_use_of_a_page_takes_nothing_away)
{
	struct child *readers[3];

	must(fx, "head -c 64M /dev/urandom >weights");
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		readers[i] = start(fx, "sharing reader weights");
		child_await(fx, readers[i], "ready");
	}
	assert_near(peak_bytes(record(fx, LEAN "-d 200ms -p %d", readers[0]->pid)), 64 * MIB);
	assert_near(
		peak_bytes(record(fx, LEAN "-d 200ms -p %d,%d", readers[0]->pid, readers[1]->pid)),
		64 * MIB);
}

/* Those that need a survey to finish while their pages are held depend on time. */
int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(idle_forks_make_no_spike_and_trip_no_gate),
		TIMING_TEST(pages_that_forks_have_copied_count_for_each),
		IN_FIXTURE(sixty_four_forks_count_once),
		IN_FIXTURE(a_vfork_adds_nothing),
		IN_FIXTURE(a_file_that_unrelated_targets_map_counts_once),
		TIMING_TEST(files_that_differ_add_up),
		IN_FIXTURE(pages_stay_counted_when_their_first_owner_exits),
		TIMING_TEST(going_through_shared_memory_is_no_growth_and_a_forks_own_is),
		TIMING_TEST(forks_from_before_the_recording_count_once),
		IN_FIXTURE(a_bystanders_use_of_a_page_takes_nothing_away),
	};

	return RUN_TESTS(tests);
}
