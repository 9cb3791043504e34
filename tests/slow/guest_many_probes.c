/* Probes without uprobe_multi, and their definitions. guest_trace_events.c tries each source. */
#include "support/trace_events.h"

#include <fcntl.h>
#include <signal.h>

#include "empty.skel.h"
#include "probe/keeper.h"

#define FUNCTIONS 2000
#define THREADS 2

static struct child *start_paused(struct fixture *fx, const char *program)
{
	struct child *child = start(fx, "env PAUSE=1 %s", program);

	child_await(fx, child, "ready");
	return child;
}

static void run_to_done(struct fixture *fx, struct child *child)
{
	child_proceed(child);
	child_await(fx, child, "done");
}

static long finish_and_count_breakpoints(struct fixture *fx, struct child *child)
{
	child_proceed(child);
	return strtol(child_await(fx, child, "breakpoints"), NULL, 10);
}

/* The file is deleted and has a space in its name, and a third process runs it unrecorded. */
TEST(two_thousand_functions_are_exact_in_two_processes_that_share_their_definitions)
{
	struct child *first, *second, *bystander, *recorder;
	const cJSON *report, *ops, *function;
	long breakpoints;

	must(fx, "cp \"$WORKLOADS/many-functions\" 'a program'");
	first = start_paused(fx, "'./a program'");
	second = start_paused(fx, "'./a program'");
	bystander = start_paused(fx, "'./a program'");
	must(fx, "rm 'a program'");
	recorder = start_recording(fx, ONLY_OPERATORS "--ops exact --probe 'numbered_*' -p %d,%d",
				   first->pid, second->pid);
	run_to_done(fx, first);
	run_to_done(fx, second);
	run_to_done(fx, bystander);
	assert_int_equal(finish_and_count_breakpoints(fx, bystander), 0);
	breakpoints = finish_and_count_breakpoints(fx, first);
	assert_true(breakpoints >= FUNCTIONS);
	/* The few others are in dlopen and in the recorder itself. */
	assert_in_range(defined_probes(fx), breakpoints, breakpoints + 20);
	report = stop_recording(fx, recorder);
	assert_int_equal(finish_and_count_breakpoints(fx, second), 0);
	assert_int_equal(defined_probes(fx), 0);

	ops = at(report, "ops");
	assert_int_equal(cJSON_GetArraySize(ops), FUNCTIONS);
	cJSON_ArrayForEach(function, ops) {
		long index = strtol(text(function, "name") + strlen("numbered_"), NULL, 10);

		assert_int_equal(number(function, "timed_calls"), (1 + index % 3) * THREADS * 2);
		assert_string_equal(text(function, "status"), "exact");
	}
}

TEST(a_killed_recorder_leaves_no_breakpoint_and_no_definition)
{
	struct child *target = start_paused(fx, "many-functions");
	struct child *recorder = start_recording(
		fx, ONLY_OPERATORS "--ops exact --probe 'numbered_00*' -p %d", target->pid);

	assert_true(defined_probes(fx) >= 100);
	child_stop(recorder, SIGKILL);
	eventually(fx, "! grep -q opscope_ " DEFINITIONS);
	child_proceed(target);
	assert_int_equal(finish_and_count_breakpoints(fx, target), 0);
}

/* What follows drives keepers directly, which is much quicker than a recorder under emulation. */
struct prober {
	struct keeper keeper;
	struct empty_bpf *bpf;
};

static void prober_start(struct prober *prober)
{
	struct features features = features_probe();
	struct error err;

	assert_int_equal(keeper_start(&prober->keeper, &features, &err), 0);
	assert_string_equal(prober->keeper.failure.text, "");
	prober->bpf = empty_bpf__open();
	assert_int_equal(keeper_prepare_object(&prober->keeper, prober->bpf->obj), 0);
	assert_int_equal(empty_bpf__load(prober->bpf), 0);
}

static void prober_stop(struct prober *prober)
{
	keeper_cleanup(&prober->keeper);
	empty_bpf__destroy(prober->bpf);
}

/* Probes numbered_0000 of many-functions, and then one more offset unless that is 0. */
static int prober_attach(struct fixture *fx, struct prober *prober, pid_t pid,
			 struct probe_point other)
{
	scoped(memory) char *path = concat(getenv("WORKLOADS"), "/many-functions", NULL);
	scoped(fd) int file = open(path, O_RDONLY | O_CLOEXEC);
	struct probe_point points[] = {
		{ strtoul(must(fx, "nm '%s' | grep numbered_0000", path), NULL, 16) }, other
	};

	return keeper_attach(
		&prober->keeper,
		&(struct uprobe_request){ .program = bpf_program__fd(prober->bpf->progs.on_hit),
					  .file = file,
					  .pid = pid,
					  .points = points,
					  .count = other.offset ? 2 : 1 });
}

TEST(the_next_start_removes_only_the_definitions_of_the_dead)
{
	struct child *target = start_paused(fx, "many-functions");
	struct prober living, killed;

	must(fx, "echo 'p:someone/else /bin/true:0x10' >>" DEFINITIONS);
	prober_start(&living);
	prober_start(&killed);
	assert_true(prober_attach(fx, &living, target->pid, (struct probe_point){}) > 0);
	assert_true(prober_attach(fx, &killed, target->pid, (struct probe_point){}) > 0);
	/* The kernel would let anyone remove an event that is not in use, like this one. */
	must(fx, "grep -o 'opscope_[0-9]*' " DEFINITIONS " | head -1 >living; "
		 "echo \"p:$(cat living)/e99 /bin/true:0x10\" >>" DEFINITIONS);
	kill(killed.keeper.pid, SIGKILL);
	prober_stop(&killed);
	assert_int_equal(defined_probes(fx), 3);

	/* From its own pid namespace, it sees neither keeper. */
	must(fx, "unshare --pid --fork --mount-proc opscope record -q " ONLY_OPERATORS
		 "--ops off -- true");
	assert_int_equal(run(fx, "grep opscope_ " DEFINITIONS " | grep -vf living"), 1);
	must(fx,
	     "echo \"-:$(cat living)/e99\" >>" DEFINITIONS "; echo -:someone/else >>" DEFINITIONS);
	prober_stop(&living);
	assert_int_equal(defined_probes(fx), 0);
	child_proceed(target);
	assert_int_equal(finish_and_count_breakpoints(fx, target), 0);
}

/* The kernel refuses a probe past the end of its file, and the volatile points go in last. */
TEST(a_failed_attach_leaves_nothing_behind)
{
	struct child *target = start_paused(fx, "many-functions");
	struct prober prober;

	prober_start(&prober);
	assert_int_equal(prober_attach(fx, &prober, target->pid, (struct probe_point){ 1 << 30 }),
			 -EINVAL);
	assert_int_equal(defined_probes(fx), 0);
	assert_int_equal(prober_attach(fx, &prober, target->pid,
				       (struct probe_point){ 1 << 30, .is_volatile = true }),
			 -EINVAL);
	child_proceed(target);
	assert_int_equal(finish_and_count_breakpoints(fx, target), 0);
	prober_stop(&prober);
	assert_int_equal(defined_probes(fx), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(
			two_thousand_functions_are_exact_in_two_processes_that_share_their_definitions),
		IN_FIXTURE(a_killed_recorder_leaves_no_breakpoint_and_no_definition),
		IN_FIXTURE(the_next_start_removes_only_the_definitions_of_the_dead),
		IN_FIXTURE(a_failed_attach_leaves_nothing_behind),
	};

	return use_trace_events() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
