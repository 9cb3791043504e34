/* Without uprobe_multi, every source that uses probes gives what it gives with it. */
#include "support/trace_events.h"

#include <signal.h>

#define CUDA_DRIVER "\"$OPSCOPE_CACHE/cuda-driver/cuda-compat/libcuda.so.1\""
#define CUDA_RUNTIME "$(ldd \"$WORKLOADS/kernels-shared\" | awk '/libcudart/ { print $3 }')"
#define ONLY_HEAP "--ops off --without gc,cuda " FEW_SOURCES
#define HIDING_TRACEFS "umount /sys/kernel/tracing; umount -l /sys/kernel/debug; "

TEST(pytorchs_operators_are_as_torch_profiler_has_them)
{
	const cJSON *report, *peers, *peer;
	int compared = 0;

	alarm(3600); /* importing PyTorch alone takes minutes */
	report = record_loop(fx, ONLY_OPERATORS "--ops all",
			     PYTHON ML "small_layers.py --torch-profiler peer.json");
	peers = at(parse(fx, read_file(fx, "peer.json")), "ops");
	cJSON_ArrayForEach(peer, peers) {
		if (!strstr(peer->string, "aten::") && !strstr(peer->string, "evaluate_function"))
			continue;
		assert_exact_calls(report, peer->string, (long)number(peer, "calls"));
		if (number(peer, "flops"))
			assert_int_equal(number(op(report, peer->string), "flops"),
					 number(peer, "flops"));
		compared++;
	}
	assert_true(compared >= 20);
	assert_int_equal(cJSON_GetArraySize(at(report, "ops")), compared);
}

static double failed_calls(const cJSON *report, const char *list, const char *name)
{
	return number(row(report, list, "name", name), "errors");
}

TEST(nvidias_own_driver_and_runtime_get_all_their_probes)
{
	struct child *target, *recorder;
	long in_driver, in_runtime;
	const cJSON *report;
	char *rest;

	if (run(fx, "test -e " CUDA_DRIVER) != 0)
		skip_because("NVIDIA's driver library is not installed; that needs micromamba");
	target = start(fx,
		       "/usr/bin/python3 -SE \"$OPSCOPE_TESTS/workloads/real_cuda.py\" " CUDA_DRIVER
		       " " CUDA_RUNTIME);
	child_await(fx, target, "ready");
	recorder = start_recording(
		fx, "--gpu exact --heap off --ops off --without gc " FEW_SOURCES "-p %d",
		target->pid);
	child_proceed(target);
	in_driver = strtol(child_await(fx, target, "breakpoints"), &rest, 10);
	in_runtime = strtol(rest, NULL, 10);
	print_message("%ld breakpoints in libcuda, and %ld in libcudart\n", in_driver, in_runtime);
	/* These libraries have 67 and 44 functions to probe, each at its entry and its exits. */
	assert_true(in_driver >= 2 * 60L && in_runtime >= 2 * 40L);
	/* Two more may be the recorder's, in itself. */
	assert_in_range(defined_probes(fx), in_driver + in_runtime, in_driver + in_runtime + 2);
	report = stop_recording(fx, recorder);
	assert_string_equal(text(source(report, "cuda"), "status"), "exact");
	assert_int_equal(failed_calls(report, "gpu.memory_calls", "cuMemAlloc_v2"), 7);
	assert_int_equal(failed_calls(report, "gpu.syncs", "cuStreamSynchronize"), 5);
	assert_int_equal(failed_calls(report, "gpu.memory_calls", "cudaMalloc"), 3);
	assert_int_equal(failed_calls(report, "gpu.syncs", "cudaDeviceSynchronize"), 2);
}

TEST(launches_are_counted_through_the_doubles)
{
	const cJSON *report =
		record(fx, "--gpu exact --heap off --ops off --without gc " FEW_SOURCES
			   "-- kernels-shared-double");

	assert_string_equal(text(report, "gpu.cuda_status"), "exact");
	assert_int_equal(number(row(report, "gpu.kernels", "name", "scale"), "launches"), 100);
	assert_int_equal(number(report, "memory.device.live_bytes"), 3 * MIB);
}

/* Under emulation a probe costs so much that even the long function would not fit the budget. */
TEST(probes_come_off_short_functions_and_a_step_misses_no_call)
{
	const cJSON *report = record(fx, ONLY_OPERATORS "--budget 30 --probe ops::brief "
							"--step ops::slow -- calls paced 400");

	assert_exact_calls(report, "ops::slow", 400);
	assert_between(number(op(report, "ops::brief"), "counted_calls"), 100, 28000);
	assert_string_equal(text(op(report, "ops::brief"), "status"), "estimated");
	assert_between(number(op(report, "ops::brief"), "calls"), 38000, 42000);
}

TEST(semaphores_rise_while_recording_and_fall_after_a_kill)
{
	const cJSON *report = record(fx, ONLY_OPERATORS "--ops exact -- annotated");
	struct child *target = start(fx, "env PAUSE=1 annotated");

	assert_exact_calls(report, "load", 200);
	assert_int_equal(number(op(report, "compute"), "flops"), 200 * 2e6);
	child_await(fx, target, "ready");
	child_stop(start_recording(fx, ONLY_OPERATORS "-p %d", target->pid), SIGKILL);
	eventually(fx, "! grep -q opscope_ " DEFINITIONS);
	child_proceed(target);
	child_proceed(target);
	assert_string_equal(child_await(fx, target, "evaluated"), " 0\n");
}

TEST(a_library_is_probed_before_it_is_mapped_and_after_an_exec)
{
	assert_exact_calls(record(fx, ONLY_OPERATORS
				  "--ops exact "
				  "--probe \"$WORKLOADS/plugin-a.so:spin_in_*\" -- "
				  "env load-plugin 1 \"$WORKLOADS\"/plugin-{a,b,a}.so"),
			   "spin_in_a", 2);
}

TEST(the_heap_is_exact_or_sampled_in_every_process)
{
	const cJSON *report = record(fx, ONLY_HEAP "--heap exact -- counted");

	assert_string_equal(text(report, "memory.heap.status"), "exact");
	assert_int_equal(site_total(report, "count_blocks", "allocations"), 4000);
	assert_int_equal(site_total(report, "count_blocks", "live_bytes"), 0);
	/* The sampler takes every block that is this large. */
	report = record(fx,
			ONLY_HEAP "--heap sampled -- sh -c 'allocate peak; allocate peak; true'");
	assert_between(site_total(report, "hold_four_later", "allocated_bytes"), 7 * MIB, 9 * MIB);
}

TEST(collections_are_those_that_python_counted)
{
	const cJSON *report = record(
		fx, "--heap off --ops off --without cuda " FEW_SOURCES "-- /usr/bin/python3 -SEc "
		    "'import gc, os; [gc.collect() for _ in range(9)]; "
		    "print(\"full=%%d\" %% gc.get_stats()[2][\"collections\"], flush=True); "
		    "os._exit(0)'");

	assert_int_equal(number(report, "memory.gc.generations.2.collections"),
			 printed(fx, "full"));
}

/* Runs the recorder in a mount namespace of its own, whose mounts must stay as they are. */
static const cJSON *record_after(struct fixture *fx, const char *preparation, const char *wrapper)
{
	must(fx,
	     "unshare --mount bash -ec '%s cat /proc/mounts >before; %s opscope record -q --report "
	     "r.json " ONLY_OPERATORS "--ops exact --probe numbered_0002 -- many-functions; "
	     "cmp before /proc/mounts'",
	     preparation, wrapper);
	assert_int_equal(defined_probes(fx), 0);
	return parse(fx, read_file(fx, "r.json"));
}

TEST(tracefs_need_not_be_mounted_or_writable)
{
	assert_exact_calls(record_after(fx, HIDING_TRACEFS, ""), "numbered_0002", 6);
	assert_exact_calls(record_after(fx, "mount -o remount,bind,ro /sys/kernel/tracing;", ""),
			   "numbered_0002", 6);
}

TEST(where_it_cannot_be_mounted_the_sources_say_so)
{
	const cJSON *report;

	/* At Debian's own level, perf events would need the capability that mounting does. */
	must(fx, "echo 2 >/proc/sys/kernel/perf_event_paranoid");
	report = record_after(fx, HIDING_TRACEFS, "setpriv --bounding-set -sys_admin");
	assert_string_equal(text(source(report, "ops"), "status"), "unavailable");
	assert_contains(text(source(report, "ops"), "reason"), "tracefs, which cannot be mounted");
}

TEST(definitions_that_nothing_uses_go_while_the_recording_lasts)
{
	struct child *target = start(fx, "env PAUSE=1 many-functions"), *recorder;
	struct child *other = start(fx, "env PAUSE=1 spin 1");

	child_await(fx, target, "ready");
	recorder = start_recording(fx, ONLY_OPERATORS "--probe 'numbered_00*' -p %d,%d",
				   target->pid, other->pid);
	assert_true(defined_probes(fx) >= 100);
	child_stop(target, SIGTERM);
	eventually(fx, "test $(grep -c opscope_ " DEFINITIONS ") -lt 20");
	assert_int_equal(kill(recorder->pid, 0), 0);
	stop_recording(fx, recorder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(nvidias_own_driver_and_runtime_get_all_their_probes),
		TIMING_TEST(probes_come_off_short_functions_and_a_step_misses_no_call),
		IN_FIXTURE(semaphores_rise_while_recording_and_fall_after_a_kill),
		IN_FIXTURE(the_heap_is_exact_or_sampled_in_every_process),
		IN_FIXTURE(tracefs_need_not_be_mounted_or_writable),
		IN_FIXTURE(where_it_cannot_be_mounted_the_sources_say_so),
		IN_FIXTURE(collections_are_those_that_python_counted),
		IN_FIXTURE(a_library_is_probed_before_it_is_mapped_and_after_an_exec),
		IN_FIXTURE(launches_are_counted_through_the_doubles),
		IN_FIXTURE(definitions_that_nothing_uses_go_while_the_recording_lasts),
		IN_FIXTURE(pytorchs_operators_are_as_torch_profiler_has_them),
	};

	return use_trace_events() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
