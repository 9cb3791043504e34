/* Programs that hook their own functions or read their own stacks, recorded with the defaults. */
#include "support/reports.h"

#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"
#define tensor_total(report, function, field) \
	stack_total(report, "memory.tensor.sites", function, field)

static void assert_hooked_heap(const cJSON *report)
{
	assert_string_equal(text(report, "memory.heap.status"), "exact");
	assert_int_equal(site_total(report, "use_hooked_heap", "allocations"), 300);
	assert_int_equal(site_total(report, "use_hooked_heap", "allocated_bytes"), 60000);
	assert_int_equal(site_total(report, "use_hooked_heap", "live_bytes"), 0);
}

TEST(a_program_may_hook_its_allocator_and_dlopen)
{
	for (const int *size_bytes = (const int[]){ 5, 16, 0 }; *size_bytes; size_bytes++) {
		assert_hooked_heap(record(fx, "-- hooks %d", *size_bytes));
		assert_string_equal(fx->out, "hooked\n");
	}
}

TEST(a_hook_may_come_after_an_attach)
{
	struct child *target = start(fx, "env PAUSE=1 hooks 14"), *recorder;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "-p %d", target->pid);
	child_proceed(target);
	child_await(fx, target, "hooked");
	assert_int_equal(child_wait(target), 0);
	assert_int_equal(child_wait(recorder), 0);
	assert_hooked_heap(parse(fx, read_file(fx, "r.json")));
}

TEST(a_program_may_hook_cuda_or_an_operator)
{
	const cJSON *report =
		record(fx, "-- env LD_PRELOAD=\"$WORKLOADS/doubles/libcuda.so.1\" hooks 16 "
			   "libcuda.so.1 cuGraphLaunch");

	assert_string_equal(fx->out, "hooked\n");
	assert_int_equal(number(row(report, "gpu.kernels", "name", "[graph]"), "launches"), 100);
	report = record(fx, "-- env LD_PRELOAD=\"$WORKLOADS/libtorch_cpu.so\" hooks 16 "
			    "\"$WORKLOADS/libtorch_cpu.so\" _ZN2at4_ops2mm4callEd");
	assert_string_equal(fx->out, "hooked\n");
	assert_int_equal(number(op(report, "aten::mm"), "calls"), 100);
}

TEST(a_function_with_no_room_past_its_first_bytes_is_probed_only_on_request)
{
	const cJSON *report;

	must(fx, "echo 'int cblas_sdot(void) { return 0; }' >blas.c && "
		 "gcc -O2 -shared -o libblas.so blas.c && "
		 "echo 'int cblas_sdot(void); int main(void) { return cblas_sdot(); }' >main.c && "
		 "gcc -o main main.c ./libblas.so");
	report = record(fx, "-- ./main");
	assert_contains(text(source(report, "ops"), "reason"), "--ops exact probes it");
	assert_int_equal(number(op(record(fx, "--ops exact -- ./main"), "cblas_sdot"), "calls"), 1);
}

TEST(a_backtrace_from_within_a_probed_call_is_whole)
{
	const cJSON *report = record(fx, "-- backtraces");

	assert_string_equal(fx->out, "60 of 60 reach main\n");
	assert_string_equal(text(report, "memory.heap.status"), "exact");
	assert_int_equal(site_total(report, "fault_in_calloc", "allocations"), 60);
	assert_int_equal(site_total(report, "fault_in_realloc", "allocations"), 60);
	assert_int_equal(site_total(report, "fault_in_realloc", "live_bytes"), 0);
	assert_int_equal(number(report, "memory.device.allocated_bytes"), 20000);
}

/* Its profile has a line that begins with @ for each stack that allocated. */
TEST(jemallocs_own_profiler_sees_the_same_stacks)
{
	const char *command = "env LD_PRELOAD=" LIBRARIES "libjemalloc.so.2 MALLOC_CONF=prof:true,"
			      "lg_prof_sample:0,prof_accum:true,prof_final:true,prof_prefix:";
	const char *depths = "awk '/^@/ { print NF }' %s.*.heap | sort -n";
	const cJSON *report = record(fx, "-- %srecorded allocate peak", command);
	const char *alone;

	assert_int_equal(site_total(report, "hold_three", "peak_bytes"), 3 * MIB);
	must(fx, "%salone allocate peak", command);
	alone = must(fx, depths, "alone");
	assert_true(*alone);
	assert_string_equal(must(fx, depths, "recorded"), alone);
}

TEST(the_default_heap_is_exact_under_each_allocator)
{
	const char *const allocators[] = { "libjemalloc.so.2", "libtcmalloc_minimal.so.4",
					   "libmimalloc.so.2" };

	for (size_t i = 0; i < ARRAY_SIZE(allocators); i++) {
		const cJSON *report =
			record(fx, "-- env LD_PRELOAD=" LIBRARIES "%s new", allocators[i]);

		assert_string_equal(text(report, "memory.heap.status"), "exact");
		assert_int_equal(site_total(report, "use_forms", "allocations"), 500);
		assert_int_equal(site_total(report, "use_forms", "live_bytes"), 0);
	}
	assert_string_equal(text(record(fx, "-- allocate-static peak"), "memory.heap.status"),
			    "exact");
}

TEST(a_return_that_is_missed_is_told_and_hides_no_other_call)
{
	const char *const modes[] = { "never", "first", "last" };

	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		const cJSON *report = record(fx, "--tensors exact -- hidden-return %s", modes[i]);

		assert_string_equal(text(report, "memory.tensor.status"), i ? "partial" : "exact");
		assert_int_equal(tensor_total(report, "use_small_blocks", "allocations"), 10);
		assert_int_equal(number(report, "memory.tensor.live_bytes"), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_program_may_hook_its_allocator_and_dlopen),
		IN_FIXTURE(a_hook_may_come_after_an_attach),
		IN_FIXTURE(a_program_may_hook_cuda_or_an_operator),
		IN_FIXTURE(a_function_with_no_room_past_its_first_bytes_is_probed_only_on_request),
		IN_FIXTURE(a_backtrace_from_within_a_probed_call_is_whole),
		IN_FIXTURE(jemallocs_own_profiler_sees_the_same_stacks),
		IN_FIXTURE(the_default_heap_is_exact_under_each_allocator),
		IN_FIXTURE(a_return_that_is_missed_is_told_and_hides_no_other_call),
	};

	return RUN_TESTS(tests);
}
