/* opscope does not keep a target's files or mounts in use once the target has done with them. */
#include "support/reports.h"

#define MOUNT_SMALL_DISK "mkdir -p disk && mount -t tmpfs -o size=16m none disk"
#define HOLDERS_OF "find /proc/%d/fd $(pgrep -P %d | sed 's|.*|/proc/&/fd|') -lname '*%s*' 2>&-"

/* Python takes 7 MB, so the disk has room for two copies and not for three. */
static const char build_and_test[] = MOUNT_SMALL_DISK
	" && for i in 1 2 3 4; do cp /usr/bin/python3.11 disk/p && disk/p -S -c "
	"\"sum(range(8000000))\" && rm disk/p || exit; done && umount disk && echo unmounted";

TEST(a_loop_of_deleted_programs_does_not_fill_the_disk)
{
	must(fx, "unshare -m opscope record -q -- sh -c '%s'", build_and_test);
	assert_string_equal(fx->out, "unmounted\n");
	record(fx, "-- unshare -m sh -c '%s'", build_and_test);
	assert_string_equal(fx->out, "unmounted\n");
}

TEST(a_mount_with_a_probed_program_and_its_debug_file_unmounts_at_once)
{
	const cJSON *report =
		record(fx, "--probe heavy -- unshare -m sh -ec '" MOUNT_SMALL_DISK "; cd disk; "
			   "objcopy --only-keep-debug \"$WORKLOADS/spin\" spin.debug; objcopy -S "
			   "--add-gnu-debuglink=spin.debug \"$WORKLOADS/spin\" spin; cd ..; "
			   "disk/spin 200; umount disk'");

	assert_true(number(op(report, "heavy"), "calls") > 0);
}

static void await_release(struct fixture *fx, const struct child *recorder, const char *name)
{
	eventually(fx, "test -z \"$(" HOLDERS_OF ")\"", recorder->pid, recorder->pid, name);
	eventually(fx, "test -z \"$(/usr/sbin/bpftool link | grep -F '%s')\"", name);
}

TEST(a_file_is_let_go_after_dlclose_and_after_an_exec)
{
	struct child *target, *recorder;

	must(fx, "cp \"$WORKLOADS/libtorch_cpu.so\" .; cp /usr/bin/python3.11 own-python");
	target =
		start(fx, "./own-python -uc 'import ctypes, _ctypes, os; "
			  "plugin = ctypes.CDLL(\"./libtorch_cpu.so\"); input(\"loaded\\n\"); "
			  "_ctypes.dlclose(plugin._handle); input(); os.execlp(\"cat\", \"cat\")'");
	child_await(fx, target, "loaded");
	recorder = start_recording(fx, "-p %d", target->pid);
	assert_contains(
		must(fx, HOLDERS_OF " || true", recorder->pid, recorder->pid, "libtorch_cpu"),
		"/fd/");
	child_proceed(target);
	await_release(fx, recorder, "libtorch_cpu");
	assert_contains(must(fx, HOLDERS_OF " || true", recorder->pid, recorder->pid, "own-python"),
			"/fd/");
	child_proceed(target);
	await_release(fx, recorder, "own-python");
	stop_recording(fx, recorder);
}

TEST(a_program_that_is_run_again_or_replaced_keeps_its_own_names)
{
	const cJSON *report =
		record(fx, "-- sh -c 'cp \"$WORKLOADS/spin\" p; ./p 100; sleep 0.1; ./p 100; rm p; "
			   "sleep 0.1; cp \"$WORKLOADS/stacks\" p; ./p fork'");

	assert_between(whole_stack_share(report), 0.99, 1);
	assert_true(stack_weight(fx, "", "*;main;work;heavy*") > 100000);
	assert_true(stack_weight(fx, "", "*;main;forker;*") > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_loop_of_deleted_programs_does_not_fill_the_disk),
		IN_FIXTURE(a_mount_with_a_probed_program_and_its_debug_file_unmounts_at_once),
		IN_FIXTURE(a_file_is_let_go_after_dlclose_and_after_an_exec),
		IN_FIXTURE(a_program_that_is_run_again_or_replaced_keeps_its_own_names),
	};

	return RUN_TESTS(tests);
}
