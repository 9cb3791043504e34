/* PyPI's PyTorch, unmodified, against torch.profiler. */
#include "support/reports.h"

/* Attaches during a pause, so that both profilers see the same loop. */
static void check_against_torch_profiler(struct fixture *fx, const char *workload,
					 const char *const *names)
{
	struct child *target = start(fx, PYTHON ML "%s --pause --torch-profiler peer.json 2>log",
				     workload),
		     *recorder;
	const cJSON *report, *peer;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "--ops exact --heap off -F 997 -p %d", target->pid);
	child_proceed(target);
	child_await(fx, target, "done");
	report = stop_recording(fx, recorder);
	child_proceed(target);
	assert_int_equal(child_wait(target), 0);
	peer = at(parse(fx, read_file(fx, "peer.json")), "ops");
	for (; *names; names++) {
		assert_int_equal(number(op(report, *names), "calls"),
				 number(at(peer, *names), "calls"));
		assert_string_equal(text(op(report, *names), "status"), "exact");
	}
	assert_null(find_row(report, "ops", "name", "aten::view"));
	assert_between(number(report, "ops.0.total_ns") / 1e3 /
			       number(at(peer, text(report, "ops.0.name")), "total_us"),
		       0.6, 1.4);
	assert_between(whole_stack_share(report), 0.995, 1);
}

TEST(gpt2_counts_equal_torch_profilers)
{
	check_against_torch_profiler(fx, "gpt2_generate.py 60",
				     (const char *[]){ "aten::addmm", "aten::bmm", "aten::softmax",
						       "aten::layer_norm", "aten::add", NULL });
}

TEST(resnet_counts_equal_torch_profilers_and_jit_code_unwinds)
{
	check_against_torch_profiler(fx, "resnet_infer.py 12",
				     (const char *[]){ "aten::conv2d", "aten::addmm", "aten::add_",
						       "aten::relu_", NULL });
	assert_between(stack_share(fx, "", "_start;*;at::_ops::conv2d::call;*;\\[jit\\]*"), 0.1, 1);
}

TEST(a_launched_language_model_shows_everything)
{
	const cJSON *report = record(fx, "--report t.pftrace -- " PYTHON
					 "\"$OPSCOPE_TESTS/../tools/generate_text.py\" 1");
	double calls = number(op(report, "aten::mm"), "calls");

	assert_contains(fx->out, "The quickest way to find a slow operator is ");
	/* For each token, each of 6 layers makes 4 calls of addmm, and the head makes one of mm. */
	assert_between(calls, 1, 64);
	assert_int_equal(number(op(report, "aten::addmm"), "calls"), 24 * calls);
	assert_between(whole_stack_share(report), 0.99, 1);
	assert_between(number(report, "memory.resident.peak_bytes"), 300.0 * MIB, 4096.0 * MIB);
	assert_true(number(report, "memory.heap.allocations") > 0);
	assert_true(number(report, "waits.threads.0.on_cpu_ns") > 0);
	assert_int_equal(strtod(query_trace(fx, "t.pftrace",
					    "select count(*) from slice where name = 'aten::mm'"),
				NULL),
			 calls);
	assert_between(strtod(must(fx, "opscope report | wc -l"), NULL), 30, 60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(gpt2_counts_equal_torch_profilers),
		IN_FIXTURE(resnet_counts_equal_torch_profilers_and_jit_code_unwinds),
		IN_FIXTURE(a_launched_language_model_shows_everything),
	};

	return RUN_TESTS(tests);
}
