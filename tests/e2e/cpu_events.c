/* Perf events as PEBS and the counters open them, with software events in the PMU's place. */
#include <sys/wait.h>

#include "host/counter.h"
#include "sources/source.h"
#include "support/fixture.h"

#include "misses.skel.h"

static uint64_t count_of(uint32_t event)
{
	uint64_t count = 0;

	assert_int_equal(read((int)event, &count, sizeof(count)), sizeof(count));
	return count;
}

static void a_member_runs_only_while_its_leader_is_on(void **state)
{
	const struct cpu_event event = { { PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK,
					   .sample_period = NS_PER_S },
					 .cpus = "0\n",
					 .has_leader = true,
					 .leader = { PERF_TYPE_SOFTWARE,
						     .config = PERF_COUNT_SW_CPU_CLOCK } };
	struct misses_bpf *bpf = misses_bpf__open_and_load(); /* it is never made active */
	struct cpu_events events = {};
	struct error err;
	uint64_t count;

	assert_non_null(bpf);
	assert_int_equal(cpu_events_add(&events, &event, bpf->progs.on_load, "test", &err), 0);
	/* The leader, its member, and the link. */
	assert_int_equal(events.descriptors.count, 3);
	assert_int_equal(count_of(events.descriptors.items[1]), 0);
	cpu_events_switch(&events, true);
	usleep(1000);
	cpu_events_switch(&events, false);
	count = count_of(events.descriptors.items[1]);
	assert_true(count > 0);
	usleep(1000);
	assert_int_equal(count_of(events.descriptors.items[1]), count);
	cpu_events_cleanup(&events);
	misses_bpf__destroy(bpf);
}

static void a_counter_takes_in_what_its_thread_starts(void **state)
{
	struct event_counter counter = { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK };
	uint64_t rise_ns;

	assert_int_equal(event_counter_add_thread(&counter, getpid()), 0);
	if (fork() == 0) {
		while (clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) < 100 * NS_PER_MS)
			;
		_exit(0);
	}
	wait(NULL);
	assert_true(event_counter_take_delta(&counter, &rise_ns));
	assert_between((double)rise_ns, 95 * MS, 300 * MS);
	assert_true(event_counter_take_delta(&counter, &rise_ns));
	assert_between((double)rise_ns, 0, 20 * MS);
	event_counter_cleanup(&counter);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_member_runs_only_while_its_leader_is_on),
		cmocka_unit_test(a_counter_takes_in_what_its_thread_starts),
	};

	return RUN_TESTS(tests);
}
