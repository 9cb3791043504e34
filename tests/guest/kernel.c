/* What needs a kernel with kprobes, cgroup limits and GPU drivers. */
#include <signal.h>

#include "support/reports.h"

#define ioctls(report, wanted) row(report, "gpu.ioctls", "name", wanted)
/* Each source that takes stacks is slow to verify here. */
#define LEAN "--without cpu,pages,tensor,custom,heap,ops,gc,io "
#define SHORT "/sys/fs/cgroup/short"
#define LIMITED "/sys/fs/cgroup/limited"

static void assert_planted(struct fixture *fx, const cJSON *report, const char *hooks)
{
	const char *const functions[] = { "for_sleep", "for_lock", "for_pipe", "for_network",
					  "for_child" };
	const cJSON *main_thread = at(report, "waits.threads.0");

	assert_string_equal(text(report, "session.config.scheduler"), hooks);
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		assert_between(
			waited(report, functions[i], functions[i] + strlen("for_"), "total_ns") /
				printed(fx, functions[i]),
			0.95, 1.05);
	assert_int_equal(stack_total(report, "waits.sites", "for_sleep", "count"), 5);
	assert_between(list_total(main_thread, "runqueue_latency", "count") /
			       number(main_thread, "switches"),
		       0.9, 1.1);
	assert_between(list_total(report, "waits.wakers", "count"), 15, 40);
}

TEST(kprobes_and_tracepoints_agree_on_one_run)
{
	struct child *target = start(fx, "env PAUSE=1 WAIT_MS=200 blocking >out"), *recorders[2];
	const char *const hooks[] = { "kprobes", "tracepoints" };
	const char *const fields[] = { "switches", "preemptions", "migrations" };
	const cJSON *reports[2];

	eventually(fx, "grep ready out");
	for (int i = 0; i < 2; i++) {
		recorders[i] = start(
			fx, "opscope record -q " LEAN "--gpu off --scheduler %s -o %d.ops -p %d",
			hooks[i], i, target->pid);
		eventually(fx, "test -e %d.ops", i);
	}
	child_proceed(target);
	/* Two recorders end at different moments, so the target must not be running, or exiting. */
	eventually(fx, "grep done out && grep 'State:.S' /proc/%d/status", target->pid);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(child_stop(recorders[i], SIGINT), 0);
		reports[i] = parse(fx, must(fx, "opscope report %d.ops -f json", i));
		must(fx, "cat out");
		assert_planted(fx, reports[i], hooks[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		assert_between(number(at(reports[0], "waits.totals"), fields[i]) -
				       number(at(reports[1], "waits.totals"), fields[i]),
			       -1, 1);
	for (const char *const *name = (const char *[]){ "for_sleep", "for_lock", "for_pipe",
							 "for_network", "for_child", NULL };
	     *name; name++)
		assert_between(stack_total(reports[0], "waits.sites", *name, "total_ns") /
				       stack_total(reports[1], "waits.sites", *name, "total_ns"),
			       0.95, 1.05);
	assert_between(number(reports[0], "waits.totals.on_cpu_ns") /
			       number(reports[1], "waits.totals.on_cpu_ns"),
		       0.8, 1.25);
}

TEST(throttled_time_is_the_cgroups_and_the_threads)
{
	const cJSON *report;
	double throttled_ns;

	must(fx, "echo +cpu >/sys/fs/cgroup/cgroup.subtree_control; mkdir -p " LIMITED
		 "/job; echo 20000 100000 >" LIMITED "/cpu.max");
	report = record(fx, LEAN "--gpu off -- sh -c 'echo $$ >" LIMITED
				 "/job/cgroup.procs; exec taskset -c 1 spin 500'");
	must(fx, "sed -n 's/ /=/p' " LIMITED "/cpu.stat");
	throttled_ns = number(row(report, "waits.throttling", "cgroup", LIMITED), "throttled_ns");
	assert_between(throttled_ns / (printed(fx, "throttled_usec") * 1e3), 0.9, 1.001);
	assert_between(throttled_ns / number(report, "waits.totals.runqueue_ns"), 0.75, 1.25);
	assert_first_finding(report, "throttled");
	assert_no_finding(report, "memory_pressure");
}

TEST(a_limit_that_cannot_be_seen_is_not_called_absent)
{
	struct child *target = start(fx, "cat");

	must(fx,
	     "mkdir /sys/fs/cgroup/own; echo $$ >/sys/fs/cgroup/own/cgroup.procs; /usr/bin/unshare "
	     "-C "
	     "opscope record -q " LEAN "--gpu off --report r.json -d 300ms -p %d",
	     target->pid);
	assert_contains(text(source(parse(fx, read_file(fx, "r.json")), "throttling"), "reason"),
			"cgroup namespace");
	child_stop(target, SIGTERM);
}

TEST(a_cgroup_short_of_memory_stalls)
{
	struct child *recorder;
	const cJSON *report;

	must(fx, "echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir " SHORT
		 "; echo 20M >" SHORT "/memory.high");
	recorder = start_recording(fx, LEAN "--gpu off --cgroup " SHORT);
	run(fx, "echo $$ >" SHORT "/cgroup.procs; exec timeout 3 memory spike");
	report = stop_recording(fx, recorder);
	assert_string_equal(text(report, "pressure.of"), SHORT);
	assert_first_finding(report, "memory_pressure");
	assert_no_finding(report, "throttled");
}

TEST(buffers_and_fences_on_real_drm_devices)
{
	const cJSON *report =
		record(fx, LEAN "--report r.pftrace -- drm $(for device in 'devices/*/vgem' "
				"'bus/pci/drivers/virtio-pci/*'; do echo /dev/dri/$(basename "
				"/sys/$device/drm/card*); done)");

	assert_string_equal(text(report, "gpu.driver_status"), "exact");
	assert_int_equal(number(ioctls(report, "MODE_CREATE_DUMB"), "calls"), 25);
	assert_int_equal(number(ioctls(report, "MODE_MAP_DUMB"), "calls"), 20);
	assert_int_equal(
		stack_total(ioctls(report, "MODE_MAP_DUMB"), "sites", "draw_frame", "calls"), 20);
	assert_int_equal(number(ioctls(report, "VGEM_FENCE_SIGNAL"), "calls"), 4);
	assert_int_equal(number(ioctls(report, "VIRTGPU_RESOURCE_CREATE"), "calls"), 1);
	assert_int_equal(number(ioctls(report, "0x0000649f"), "errors"), 1);
	assert_int_equal(list_total(report, "gpu.ioctls", "calls"),
			 25 + 20 + 22 + 4 + 4 + 1 + 1 + 1 + 1);
	assert_int_equal(number(report, "memory.device.allocated_bytes"), printed(fx, "allocated"));
	assert_int_equal(cJSON_GetArraySize(at(report, "memory.device.leaks")), 1);
	assert_int_equal(stack_total(report, "memory.device.leaks", "leak_texture", "bytes"),
			 printed(fx, "leaked"));

	assert_int_equal(number(report, "gpu.jobs.0.count"), 4);
	assert_between(number(report, "gpu.jobs.0.total_ns"), 400 * MS, 900 * MS);
	assert_int_equal(number(report, "gpu.fence_waits.0.count"), 2);
	assert_between(number(row(report, "waits.reasons", "reason", "gpu"), "total_ns"), 350 * MS,
		       900 * MS);
	must(fx, "grep -a 'job card' r.pftrace && grep -a 'fence wait' r.pftrace");
}

TEST(nvidias_and_kfds_ioctls_on_devices_of_their_numbers)
{
	const cJSON *report;

	start(fx, "devices");
	eventually(fx, "ls /dev/nvidiactl /dev/nvidia-uvm /dev/kfd");
	report = record(fx, LEAN "--without sched -- nvidia");
	assert_int_equal(number(ioctls(report, "RM_ALLOC"), "calls"), 5);
	assert_int_equal(number(ioctls(report, "RM_ALLOC"), "errors"), 1);
	assert_int_equal(number(ioctls(report, "RM_CONTROL"), "calls"), 100);
	assert_string_equal(text(ioctls(report, "0xc0204699"), "device"), "nvidiactl");
	assert_string_equal(text(ioctls(report, "UVM_CREATE_EXTERNAL_RANGE"), "device"),
			    "nvidia-uvm");
	assert_int_equal(number(report, "memory.device.allocated_bytes"),
			 (64 + 16 + 8 + 4 + 1) * MIB);
	assert_int_equal(number(report, "memory.device.live_bytes"), (8 + 1) * MIB);
	assert_int_equal(stack_total(report, "memory.device.leaks", "allocate_from_heap", "bytes"),
			 8 * MIB);
	assert_int_equal(number(report, "memory.pinned.live_bytes"), 2 * MIB);
}

/* Only the second cgroup of that name can reach its limit. Each pause lets the meters be read. */
TEST(a_cgroup_that_is_made_again_is_metered_again)
{
	const cJSON *report;

	must(fx, "echo +cpu >/sys/fs/cgroup/cgroup.subtree_control");
	report = record(fx, LEAN "--gpu off -- sh -c 'cd /sys/fs/cgroup; "
				 "enter() { mkdir again; echo $1 100000 >again/cpu.max; "
				 "echo $$ >again/cgroup.procs; sleep 1; }; "
				 "enter 9000000; echo $$ >cgroup.procs; rmdir again; sleep 2; "
				 "enter 20000; spin 500; sleep 1'");
	must(fx, "sed -n 's/ /=/p' /sys/fs/cgroup/again/cpu.stat");
	assert_between(number(row(report, "waits.throttling", "cgroup", "/sys/fs/cgroup/again"),
			      "throttled_ns") /
			       (printed(fx, "throttled_usec") * 1e3),
		       0.9, 1.001);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(kprobes_and_tracepoints_agree_on_one_run),
		TIMING_TEST(throttled_time_is_the_cgroups_and_the_threads),
		IN_FIXTURE(a_limit_that_cannot_be_seen_is_not_called_absent),
		IN_FIXTURE(a_cgroup_short_of_memory_stalls),
		TIMING_TEST(buffers_and_fences_on_real_drm_devices),
		IN_FIXTURE(nvidias_and_kfds_ioctls_on_devices_of_their_numbers),
		IN_FIXTURE(a_cgroup_that_is_made_again_is_metered_again),
	};

	return is_in_guest() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
