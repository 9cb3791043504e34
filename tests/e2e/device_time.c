/* --device-time, on a double of CUPTI that is built from NVIDIA's headers. */
#include <math.h>
#include <signal.h>

#include "support/reports.h"

#define OPTIONS "--device-time --heap off --without cuda,io,pages "
#define US 1e3
#define work(report, wanted) row(report, "gpu.work", "name", wanted)

static double device_us(struct fixture *fx, const char *glob)
{
	return stack_weight(fx, "--metric device", glob);
}

static void assert_totals(const cJSON *report)
{
	const cJSON *gemm = row(report, "gpu.kernels", "name", "gemm<float>");

	assert_text(report, "gpu.device_status", "exact");
	assert_figure(gemm, "runs", 3000 + 1000 + 50);
	assert_figure(gemm, "device_ns", (3000 * 30 + 1000 * 10 + 50 * 5) * US);
	assert_figure(work(report, "attend"), "device_ns", 50 * 7 * US);
	assert_figure(work(report, "host_to_device"), "bytes", 2 * MIB);
	assert_figure(work(report, "host_to_device"), "device_ns", 150 * US);
	assert_figure(work(report, "host_to_device"), "pageable_ns", 100 * US);
	assert_figure(work(report, "peer_to_peer"), "bytes", 4096);
	assert_figure(work(report, "set"), "bytes", 512);
	assert_length(report, "gpu.work", 6);
	assert_int_equal(strlen(text(report, "gpu.work.3.name")), 1000);
	assert_length(report, "gpu.streams", 3);
	assert_figure(report, "gpu.streams.1.stream", 11);
	assert_figure(report, "gpu.streams.1.busy_ns", 1000 * 10 * US);
	assert_figure(report, "gpu.streams.2.device", 1);
	assert_figure(report, "gpu.unattributed_ns", 0);
}

TEST(totals_and_stacks_are_exact_with_cuda_12_and_13)
{
	for (int version = 12; version <= 13; version++) {
		const cJSON *report =
			record(fx, OPTIONS "--gpu exact --report r.pftrace -- device-work-%d count",
			       version);

		assert_totals(report);
		assert_text(report, "gpu.sites_status", "exact");
		assert_int_equal(device_us(fx, "*;forward;gemm<float>*"), 3000 * 30);
		assert_int_equal(device_us(fx, "*;backward;gemm<float>*"), 1000 * 10);
		assert_int_equal(device_us(fx, "*;capture_decoder;*"), 50 * (7 + 5));
	}
	assert_string_equal(query_trace(fx, "r.pftrace",
					"select count(*), sum(work.dur) from flow join slice work "
					"on work.id = slice_in join track on track.id = "
					"work.track_id where track.name = 'GPU 0, stream 11'"),
			    "1000|10000000\n");
}

TEST(by_default_stacks_are_sampled_and_totals_stay_exact)
{
	const cJSON *report = record(fx, OPTIONS "-- device-work-13 count");

	assert_totals(report);
	assert_text(report, "gpu.sites_status", "estimated");
	assert_int_equal(device_us(fx, "*"), round(number(report, "gpu.device_ns") / US));
	assert_text(report, "gpu.timed_devices.0.name", "Double");
	/* NVIDIA gives 312 TFLOP/s and 2,039 GB/s for the A100 that the double describes. */
	assert_between(number(report, "gpu.timed_devices.0.peak_fp16_gflops_per_s"), 311e3, 313e3);
	assert_between(number(report, "gpu.timed_devices.0.peak_gb_per_s"), 2038, 2040);
}

TEST(a_loss_is_counted_and_gives_no_verdict)
{
	const cJSON *report = record(fx, OPTIONS "-- device-work-13 drop");

	assert_figure(work(report, "gemm<float>"), "runs", 93);
	assert_text(source(report, "device_time"), "status", "partial");
	assert_figure(source(report, "device_time"), "lost_events", 7);
}

TEST(another_profiler_or_no_cupti_leaves_the_program_as_it_was)
{
	const cJSON *report = record(fx, OPTIONS "-- device-work-13 second");

	assert_int_equal(printed(fx, "state"), 3);
	assert_text(source(report, "device_time"), "status", "unavailable");
	assert_contains(text(source(report, "device_time"), "reason"),
			"another profiler has CUPTI");

	report = record(fx, OPTIONS "-- device-work-13 displaced");
	assert_text(source(report, "device_time"), "status", "partial");
	assert_contains(text(source(report, "device_time"), "reason"), "started another profiler");

	/* The library takes the newest that is loaded, and this one has no functions. */
	must(fx, "cp \"$WORKLOADS/plugin-a.so\" libcupti.so.13");
	report = record(fx, OPTIONS
			"-- env LD_LIBRARY_PATH=. LD_PRELOAD=libcupti.so.13 device-work-12 plain");
	assert_int_equal(printed(fx, "state"), 0);
	assert_contains(text(source(report, "device_time"), "reason"), "has no CUPTI");

	assert_int_equal(
		run(fx, "CUDA_INJECTION64_PATH=other.so opscope record --device-time -- true"), 2);
	assert_contains(fx->err, "another tool's library");
}

/* The service works once CUPTI is in that state: 3 if it is timing, and 0 if it is left alone. */
static void work_in_state(struct fixture *fx, struct child *service, int state)
{
	dprintf(service->input, "%d\n", state);
	assert_int_equal(strtol(child_await(fx, service, "state"), NULL, 10), state);
}

TEST(a_service_is_timed_only_while_a_recorder_lives)
{
	struct child *service = start(fx, "env $(opscope env) device-work-13 serve"), *recorder;
	const cJSON *report;

	child_await(fx, service, "ready");
	work_in_state(fx, service, 0);
	recorder = start_recording(fx, OPTIONS "-p %d", service->pid);
	work_in_state(fx, service, 3);
	child_stop(recorder, SIGKILL);
	work_in_state(fx, service, 0);

	recorder = start_recording(fx, OPTIONS "-p %d", service->pid);
	work_in_state(fx, service, 3);
	report = stop_recording(fx, recorder);
	assert_text(report, "gpu.device_status", "exact");
	assert_figure(work(report, "gemm<float>"), "runs", 100);
	work_in_state(fx, service, 0);
}

TEST(the_verdict_follows_the_slower_side)
{
	const cJSON *report = record(fx, OPTIONS "-- device-work-13 train 15 2");

	assert_text(assert_first_finding(report, "gpu_idle"), "frame.function", "prepare_batch");
	report = record(fx, OPTIONS "-- device-work-13 train 2 30");
	assert_first_finding(report, "gpu_bound");
	assert_length(report, "findings", 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(totals_and_stacks_are_exact_with_cuda_12_and_13),
		IN_FIXTURE(by_default_stacks_are_sampled_and_totals_stay_exact),
		IN_FIXTURE(a_loss_is_counted_and_gives_no_verdict),
		IN_FIXTURE(another_profiler_or_no_cupti_leaves_the_program_as_it_was),
		IN_FIXTURE(a_service_is_timed_only_while_a_recorder_lives),
		TIMING_TEST(the_verdict_follows_the_slower_side),
	};

	return RUN_TESTS(tests);
}
