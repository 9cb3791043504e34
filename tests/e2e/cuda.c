/* CUDA, with programs that nvcc has built, on doubles of its libraries and on a GPU if there is
 * one. */
#include "support/reports.h"

#define DOUBLES "\"$WORKLOADS/doubles\""
#define OPTIONS "--gpu exact --heap off "
#define kernel(report, wanted) row(report, "gpu.kernels", "name", wanted)
#define copies(report, wanted) row(report, "gpu.copies", "direction", wanted)

static void assert_launches(const cJSON *report, const char *field)
{
	assert_int_equal(number(kernel(report, "scale"), field), 100);
	assert_int_equal(number(kernel(report, "fill<float>"), field), 7);
	assert_int_equal(number(kernel(report, "plain"), field), 1);
	assert_int_equal(cJSON_GetArraySize(at(report, "gpu.kernels")), 3);
}

static void assert_exact(const cJSON *report)
{
	assert_launches(report, "launches");
	assert_true(cJSON_IsNull(at(kernel(report, "scale"), "device_ns")));
	assert_int_equal(stack_total(kernel(report, "scale"), "sites", "main", "calls"), 100);
	assert_int_equal(number(copies(report, "host_to_device"), "calls"), 3);
	assert_int_equal(number(copies(report, "host_to_device"), "bytes"), 3 * MIB);
	assert_int_equal(number(copies(report, "host_to_device"), "by_size.0.from_bytes"), MIB);
	assert_int_equal(number(copies(report, "device_to_host"), "bytes"), 4000);
	assert_int_equal(number(row(report, "gpu.syncs", "name", "cudaDeviceSynchronize"), "calls"),
			 5);
	assert_int_equal(number(row(report, "gpu.memory_calls", "name", "cudaMalloc"), "errors"),
			 1);
	assert_int_equal(number(row(report, "gpu.memory_calls", "name", "cudaMalloc"), "bytes"),
			 11 * MIB);
	assert_int_equal(stack_total(report, "memory.device.leaks", "leak_workspace", "bytes"),
			 3 * MIB);
}

static void assert_exact_on_the_doubles(const cJSON *report)
{
	assert_exact(report);
	assert_string_equal(text(report, "gpu.cuda_status"), "exact");
	assert_int_equal(number(report, "memory.device.allocated_bytes"), 11 * MIB);
	assert_int_equal(number(report, "memory.device.live_bytes"), 3 * MIB);
	assert_int_equal(number(report, "memory.pinned.peak_bytes"), MIB);
	assert_int_equal(number(report, "memory.pinned.live_bytes"), 0);
	assert_between(number(report, "gpu.sync_ns"), 100 * MS, 200 * MS);
	assert_between(number(row(report, "waits.reasons", "reason", "gpu"), "total_ns"), 100 * MS,
		       number(report, "gpu.sync_ns"));
}

TEST(a_static_and_a_shared_runtime_count_each_call_once)
{
	assert_exact_on_the_doubles(record(fx, OPTIONS "-- kernels-static-double"));
	assert_exact_on_the_doubles(record(fx, OPTIONS "-- kernels-shared-double"));
	must(fx, "opscope report | grep -E ' 100 .* launch +scale$'");
}

TEST(each_launch_is_a_slice_of_the_trace)
{
	record(fx, OPTIONS "--report r.pftrace -- kernels-shared-double");
	assert_string_equal(query_trace(fx, "r.pftrace",
					"select count(*) from slice where name = 'launch scale'"),
			    "100\n");
}

TEST(nvidias_own_runtime_fails_without_a_gpu_and_every_failure_is_named)
{
	const char *const programs[] = { "kernels-static", "kernels-shared" };

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		const cJSON *report =
			parse(fx, must(fx,
				       "CUDA_VISIBLE_DEVICES= opscope record -q " OPTIONS
				       "-- %s >&2; opscope report -f json",
				       programs[i]));

		assert_launches(report, "errors");
		assert_int_equal(number(kernel(report, "scale"), "launches"), 0);
		assert_int_equal(number(copies(report, "host_to_device"), "errors"), 3);
		assert_int_equal(number(copies(report, "host_to_device"), "bytes"), 0);
	}
}

TEST(on_a_real_gpu)
{
	const char *const programs[] = { "kernels-static", "kernels-shared" };

	if (run(fx, ": </dev/nvidiactl") != 0)
		skip_because("there is no NVIDIA GPU");
	if (run(fx, "nvidia-smi --query-gpu=driver_version --format=csv,noheader") == 0 &&
	    strtol(fx->out, NULL, 10) < 580)
		skip_because("the workloads need CUDA 13, which is NVIDIA's driver 580 or later");
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		const cJSON *report = record(fx, OPTIONS "-- %s", programs[i]);

		assert_exact(report);
		assert_between(number(row(report, "gpu.ioctls", "name", "RM_ALLOC"), "calls"), 10,
			       1e5);
		/* Beside the workload's 11 MiB is the context's own, which is under 2 GiB. */
		assert_between(number(report, "memory.device.peak_bytes"), 11 * MIB, 2048.0 * MIB);
		assert_between(number(report, "energy.gpu.0.mean_watts"), 1, 2000);
	}
}

TEST(kernels_are_named_after_a_late_attach_and_a_flood_is_governed)
{
	struct child *target = start(fx, "env PAUSE=1 kernels-shared-double"), *recorder;
	const cJSON *report;
	double launch_ns;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "--heap off -p %d", target->pid);
	child_proceed(target);
	assert_int_equal(child_wait(recorder), 0);
	assert_launches(parse(fx, read_file(fx, "r.json")), "launches");

	launch_ns = added_cpu_ns(fx, OPTIONS, "kernels-shared-double 30000") / 30000;
	report = record(fx, "--heap off -- kernels-shared-double 3000000");
	assert_string_equal(text(report, "gpu.cuda_status"), "partial");
	assert_true(number(source(report, "cuda"), "rest_share") > 0);
	assert_within_allowance(number(kernel(report, "scale"), "launches") * launch_ns);
	assert_true(cJSON_IsTrue(at(kernel(report, "scale"), "sites_estimated")));
	assert_string_equal(text(report, "memory.device.status"), "exact");
	assert_int_equal(number(report, "memory.device.live_bytes"), 3 * MIB);
}

TEST(kernels_that_ran_before_the_attach_are_named_without_debug_information)
{
	struct child *target, *recorder;

	target = start(fx, "env PAUSE=1 WARM=1 kernels-stripped-double");
	child_await(fx, target, "ready");
	recorder = start_recording(fx, OPTIONS "-p %d", target->pid);
	child_proceed(target);
	child_await(fx, target, "done");
	assert_launches(stop_recording(fx, recorder), "launches");
}

TEST(graphs_products_and_collectives)
{
	const cJSON *report = record(fx, OPTIONS "-- cuda-libraries");

	assert_int_equal(number(kernel(report, "triton"), "launches"), 3);
	assert_int_equal(number(kernel(report, "triton"), "captured"), 4);
	assert_int_equal(number(kernel(report, "[graph]"), "launches"), 4);
	assert_int_equal(number(kernel(report, "[unknown]"), "launches"), 4);
	assert_int_equal(number(copies(report, "host_to_device"), "bytes"), 1000);
	assert_int_equal(number(copies(report, "device_to_device"), "bytes"), 1ULL << 33);
	assert_int_equal(cJSON_GetArraySize(at(report, "gpu.blas")), 6);
	assert_int_equal(count_rows(report, "gpu.blas", "name", "cublasLtMatmul"), 2);
	assert_int_equal(number(row(report, "gpu.blas", "name", "cublasSgemv_v2"), "flops"),
			 2 * 30 * 40);
	assert_int_equal(number(row(report, "gpu.blas", "name", "cublasSgemmBatched"), "flops"),
			 2 * 2 * 3 * 4 * 5);
	assert_int_equal(number(copies(report, "set"), "bytes"), 400);
	assert_int_equal(number(row(report, "gpu.blas", "name", "cublasSgemm_v2"), "flops"),
			 2 * 64 * 32 * 16);
	assert_int_equal(
		number(row(report, "gpu.blas", "name", "cublasGemmStridedBatchedEx"), "flops"),
		2 * 8 * 4 * 2 * 12);
	assert_figure(row(report, "gpu.blas", "shape", "m=10 n=20 k=50 batch=3"), "calls", 1);
	assert_int_equal(number(row(report, "gpu.collectives", "name", "ncclAllReduce"), "bytes"),
			 4000);
	assert_int_equal(number(row(report, "gpu.collectives", "name", "ncclSend"), "bytes"), 20);
	assert_figure(row(report, "gpu.collectives", "name", "ncclAllGatherConfig"), "bytes", 40);
	assert_figure(report, "memory.device.peak_bytes", 14 * MIB);
	assert_figure(report, "memory.device.live_bytes", 6 * MIB);
	assert_figure(report, "memory.pinned.live_bytes", 16 * MIB);
}

TEST(nvml_gives_energy_utilisation_and_memory)
{
	const cJSON *report =
		parse(fx, must(fx, "LD_LIBRARY_PATH=" DOUBLES
				   " opscope record -q -- sleep 0.5; opscope report -f json"));

	assert_between(number(report, "energy.gpu.0.mean_watts"), 135, 165);
	assert_string_equal(text(report, "gpu.devices.0.name"), "0: Double");
	assert_between(number(report, "gpu.devices.0.mean_utilization"), 0.399, 0.401);
	assert_int_equal(number(report, "gpu.devices.0.max_used_bytes"), 1ULL << 34);
	assert_true(cJSON_IsNull(at(report, "gpu.kernels")));
}

/* The double's second GPU is 20% busy, and its others are not. */
TEST(a_sweep_reads_only_the_visible_gpus)
{
	const char *const lists[] = { "1", "7,GPU-2" };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		must(fx,
		     "rm -rf opscope-sweep; LD_LIBRARY_PATH=" DOUBLES
		     " DOUBLE_GPUS=4 CUDA_VISIBLE_DEVICES=%s opscope sweep --no-profile --idle 0 "
		     "--warmup 0 --repeat 1 -- sleep 0.2",
		     lists[i]);
		assert_figure(parse(fx, read_file(fx, "opscope-sweep/manifest.json")),
			      "cells.0.gpu_utilization", 0.2);
	}
}

/* A rest lasts 3 s. */
TEST(launches_count_again_once_a_rest_is_over)
{
	struct child *target = start(fx, "env PAUSE=1 AGAIN=1 kernels-shared-double 3000000"),
		     *recorder;
	const cJSON *report;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "--heap off -p %d", target->pid);
	child_proceed(target);
	child_await(fx, target, "launched");
	sleep(4);
	child_proceed(target);
	assert_int_equal(child_wait(recorder), 0);
	report = parse(fx, read_file(fx, "r.json"));
	assert_true(number(kernel(report, "scale"), "launches") < 3000000);
	assert_int_equal(number(kernel(report, "fill<float>"), "launches"), 14);
	assert_between(number(source(report, "cuda"), "rest_share") *
			       number(report, "session.duration_ns"),
		       3000 * MS, number(report, "session.duration_ns") - 500 * MS);
	assert_string_equal(text(report, "memory.device.status"), "exact");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(a_static_and_a_shared_runtime_count_each_call_once),
		IN_FIXTURE(each_launch_is_a_slice_of_the_trace),
		IN_FIXTURE(nvidias_own_runtime_fails_without_a_gpu_and_every_failure_is_named),
		IN_FIXTURE(on_a_real_gpu),
		TIMING_TEST(kernels_are_named_after_a_late_attach_and_a_flood_is_governed),
		IN_FIXTURE(kernels_that_ran_before_the_attach_are_named_without_debug_information),
		IN_FIXTURE(a_sweep_reads_only_the_visible_gpus),
		IN_FIXTURE(graphs_products_and_collectives),
		IN_FIXTURE(nvml_gives_energy_utilisation_and_memory),
		TIMING_TEST(launches_count_again_once_a_rest_is_over),
	};

	return RUN_TESTS(tests);
}
