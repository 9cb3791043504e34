/* When the machine's peaks are measured, and kept. Each test has an empty state directory. */
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "base/proc.h"
#include "base/state.h"
#include "support/reports.h"

#define KEPT STATE_DIRECTORY "/roofs-*"
#define MAX_TRIES 10

static void empty_the_state_directory(void)
{
	mkdir(STATE_DIRECTORY, 0755);
	assert_int_equal(unshare(CLONE_NEWNS), 0);
	assert_int_equal(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	assert_int_equal(mount("state", STATE_DIRECTORY, "tmpfs", 0, "mode=755"), 0);
}

static void keep_every_cpu_busy(struct fixture *fx)
{
	for (long i = 0; i < sysconf(_SC_NPROCESSORS_ONLN); i++)
		start(fx, "spin 20000");
}

static void assert_too_busy(struct fixture *fx, const cJSON *report)
{
	assert_true(cJSON_IsNull(at(report, "roofline")));
	assert_contains(text(report, "roofline_reason"), "busy");
	assert_contains(text(report, "roofline_reason"), "doctor --calibrate");
	assert_int_not_equal(run(fx, "ls " KEPT), 0);
}

TEST(a_busy_machine_has_no_roofs_whatever_the_first_release_kept)
{
	scoped(memory) char *model = proc_cpu_model();

	empty_the_state_directory();
	must(fx, "echo 50 10 100 20 >" STATE_DIRECTORY "/peaks-%08x-$(nproc)",
	     XXH32(model, strlen(model), 0));
	keep_every_cpu_busy(fx);
	assert_too_busy(fx, record(fx, "--heap off -- annotated"));
	assert_contains(must(fx, "opscope report"), "too busy");
	assert_int_equal(run(fx, "opscope doctor --calibrate"), 1);
	assert_contains(fx->out, "too busy");
}

/* Returns the recorder's child of that name, or 0 if the recorder reports without having had one.
 */
static pid_t await_benchmark(pid_t recorder)
{
	for (siginfo_t ended = {}; !ended.si_pid; usleep(20000)) {
		scoped(vec) id_vec family = proc_list_family(recorder);
		char name[32];

		vec_for_each(pid, &family) {
			proc_read(name, sizeof(name), "/proc/%u/comm", *pid);
			if (strcmp(name, "benchmark\n") == 0)
				return (pid_t)*pid;
		}
		assert_int_equal(waitid(P_PID, recorder, &ended, WEXITED | WNOHANG | WNOWAIT), 0);
	}
	return 0;
}

/* Records a target's work with -p, and tells the recorder to stop while the target lives on. */
static struct child *record_and_stop(struct fixture *fx)
{
	struct child *target = start(fx, "env PAUSE=1 annotated"), *recorder;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "--heap off -p %d", target->pid);
	child_proceed(target);
	child_await(fx, target, "done");
	kill(recorder->pid, SIGINT);
	return recorder;
}

TEST(beside_a_live_target_the_benchmark_is_idle_and_is_dropped_if_work_comes)
{
	struct child *recorder = NULL;
	pid_t benchmark = 0;

	empty_the_state_directory();
	for (int i = 0; !benchmark && i < MAX_TRIES; i++) {
		recorder = record_and_stop(fx);
		benchmark = await_benchmark(recorder->pid);
	}
	assert_between(benchmark, 1, INT32_MAX);
	assert_int_equal(sched_getscheduler(benchmark), SCHED_IDLE);
	keep_every_cpu_busy(fx);
	assert_int_equal(child_wait(recorder), 0);
	assert_too_busy(fx, parse(fx, read_file(fx, "r.json")));
}

TEST(a_quiet_machine_gets_roofs_by_default_and_keeps_them_for_when_it_is_busy)
{
	double gflops;

	empty_the_state_directory();
	eventually(fx, "opscope record -q --report r.json -- annotated && ls " KEPT);
	gflops = number(parse(fx, read_file(fx, "r.json")), "roofline.peak_gflops_per_s");
	assert_true(gflops > 0);
	keep_every_cpu_busy(fx);
	assert_true(number(record(fx, "--heap off -- annotated"), "roofline.peak_gflops_per_s") ==
		    gflops);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_busy_machine_has_no_roofs_whatever_the_first_release_kept),
		TIMING_TEST(
			beside_a_live_target_the_benchmark_is_idle_and_is_dropped_if_work_comes),
		IN_FIXTURE(
			a_quiet_machine_gets_roofs_by_default_and_keeps_them_for_when_it_is_busy),
	};

	return RUN_TESTS(tests);
}
