/* Which standstills are hangs. Each job that is none differs in one thing from one that is. */
#include "support/synthetic.h"

#define END_MS 5000
#define ON_QUEUE "main@/app/a.py:3;Condition.wait@/usr/lib/python3/threading.py:9;futex@libc.so.6"
#define IN_JOIN "main@/app/a.py:4;Thread.join@/usr/lib/python3/threading.py:20;futex@libc.so.6"
#define IN_BARRIER                                                \
	"main@/app/a.py:5;barrier@/x-packages/torch/distributed/" \
	"distributed_c10d.py:7;futex@libc.so.6"
#define ASLEEP "nap@/app/a.py:8;clock_nanosleep@libc.so.6"
#define WORKING "work@/app/a.py:9"
#define LOCKING(line) "save@/app/a.py:" #line ";pthread_mutex_lock@libc.so.6"

static struct synth *begin_stuck(struct fixture *fx, const char *stack)
{
	struct synth *s = synth_begin(fx);

	synth_block(s, 0, END_MS, WAIT_LOCK, stack);
	return s;
}

static int hangs(struct synth *s)
{
	return count_rows(synth_report(s, END_MS), "findings", "type", "hang");
}

/* Returns the RECORD_STATE. */
static struct record *add_waiter(struct synth *s, uint32_t tid, enum wait_reason reason,
				 const char *stack)
{
	synth_thread(s, tid, "other");
	return synth_block(s, 0, END_MS, reason, stack) - 1;
}

static void add_ticker(struct synth *s, double work_ms)
{
	synth_thread(s, 101, "ticker");
	for (int at_ms = 0; at_ms < END_MS; at_ms += 500) {
		synth_run(s, at_ms, at_ms + work_ms, WORKING);
		synth_block(s, at_ms + work_ms, at_ms + 500, WAIT_SLEEP, ASLEEP);
	}
}

TEST(a_heartbeat_is_no_progress_and_work_is)
{
	struct synth *s = begin_stuck(fx, ON_QUEUE);

	add_ticker(s, 0.2);
	assert_int_equal(hangs(s), 1);
	s = begin_stuck(fx, ON_QUEUE);
	add_ticker(s, 20);
	assert_int_equal(hangs(s), 0);
}

TEST(a_join_is_a_hang_only_with_a_thread_that_is_stuck)
{
	struct synth *s = begin_stuck(fx, IN_JOIN);

	add_ticker(s, 0.2);
	assert_int_equal(hangs(s), 0);
	s = begin_stuck(fx, IN_JOIN);
	add_waiter(s, 101, WAIT_LOCK, ON_QUEUE);
	assert_int_equal(hangs(s), 2);
}

TEST(a_sleeper_or_a_server_excuses_a_queue_and_not_a_deadlock)
{
	for (int is_server = 0; is_server < 2; is_server++) {
		for (int has_deadlock = 0; has_deadlock < 2; has_deadlock++) {
			struct synth *s = begin_stuck(fx, has_deadlock ? LOCKING(11) : ON_QUEUE);

			add_waiter(s, 101, WAIT_LOCK, LOCKING(12));
			if (is_server)
				add_waiter(s, 102, WAIT_NETWORK, "accept@libc.so.6")->state.party =
					PARTY_CLIENT;
			else
				add_waiter(s, 102, WAIT_SLEEP, ASLEEP);
			assert_int_equal(hangs(s), 2 * has_deadlock);
		}
	}
}

TEST(ranks_that_wait_for_one_that_serves_are_not_hung)
{
	for (int serves = 0; serves < 2; serves++) {
		struct synth *s = synth_begin(fx);

		synth_block(s, 0, END_MS, WAIT_SLEEP, ASLEEP);
		synth_process(s, 0, 200, "worker")->identity.rank = 1;
		synth_block(s, 0, END_MS, WAIT_LOCK, ON_QUEUE);
		add_waiter(s, 201, WAIT_OTHER,
			   serves ? "serve@/app/a.py:30;poll@libc.so.6"
				  : "gloo::Loop::run@libgloo.so;epoll_wait@libc.so.6")
			->state.party = PARTY_CLIENT;
		synth_process(s, 0, 300, "worker")->identity.rank = 2;
		synth_block(s, 0, END_MS, WAIT_LOCK, IN_BARRIER);
		assert_int_equal(hangs(s), serves ? 0 : 2);
	}
}

static struct synth *begin_pausing(struct fixture *fx, double pause_ms, double work_until_ms)
{
	struct synth *s = synth_begin(fx);

	synth_block(s, 0, pause_ms, WAIT_LOCK, ON_QUEUE);
	synth_run(s, pause_ms, work_until_ms, WORKING);
	synth_block(s, work_until_ms, END_MS, WAIT_LOCK, ON_QUEUE);
	return s;
}

TEST(a_pause_that_ended_or_is_short_or_is_usual_is_no_hang)
{
	const cJSON *report = synth_report(begin_pausing(fx, 100, 3000), END_MS);

	assert_figure(row(report, "findings", "type", "hang"), "max_gain_ns", 2000 * MS);
	assert_int_equal(hangs(begin_pausing(fx, 100, 4500)), 0);
	assert_int_equal(hangs(begin_pausing(fx, 1500, 3000)), 0);
	assert_int_equal(hangs(begin_pausing(fx, 4000, 4999)), 0);
	assert_no_finding(json_of(fx, "report --to 3s"), "hang");
}

TEST(hosts_that_stop_recording_at_different_times_are_judged_together)
{
	for (int sleeps = 0; sleeps < 2; sleeps++) {
		struct synth *s = begin_stuck(fx, IN_BARRIER);

		synth_save(s, END_MS, "first");
		s = synth_begin(fx);
		s->host = "second";
		synth_block(s, 0, 3000, sleeps ? WAIT_SLEEP : WAIT_LOCK,
			    sleeps ? ASLEEP : ON_QUEUE);
		synth_save(s, 3000, "second");
		assert_int_equal(
			count_rows(json_of(fx, "report first second"), "findings", "type", "hang"),
			sleeps ? 0 : 2);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_heartbeat_is_no_progress_and_work_is),
		IN_FIXTURE(a_join_is_a_hang_only_with_a_thread_that_is_stuck),
		IN_FIXTURE(a_sleeper_or_a_server_excuses_a_queue_and_not_a_deadlock),
		IN_FIXTURE(ranks_that_wait_for_one_that_serves_are_not_hung),
		IN_FIXTURE(a_pause_that_ended_or_is_short_or_is_usual_is_no_hang),
		IN_FIXTURE(hosts_that_stop_recording_at_different_times_are_judged_together),
	};

	return RUN_TESTS(tests);
}
