/* Layers of real models under the defaults, and PyTorch's boxed calls. */
#include "support/layers.h"

static void check_attached(struct fixture *fx, const char *arguments)
{
	struct child *target = start(fx, "env PAUSE=1 " PYTHON ML "layers.py %s", arguments),
		     *recorder;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "-p %d", target->pid);
	child_proceed(target);
	assert_int_equal(child_wait(recorder), 0);
	check_layers(fx, parse(fx, read_file(fx, "r.json")));
}

TEST(distilgpt2s_top_layers_have_the_shares_that_hooks_measure)
{
	check_attached(fx, "distilgpt2 50");
}

TEST(so_have_resnet_18s)
{
	check_attached(fx, "resnet 50");
}

TEST(boxed_calls_are_counted_once_with_their_shapes_and_work)
{
	const cJSON *report = check_boxed_counts(fx, PYTHON);
	const double product = 2.0 * 64 * 32 * 64;

	assert_figure(op(report, "demo::double"), "calls", 20);
	assert_text(op(report, "demo::double"), "status", "exact");
	assert_figure(op(report, "aten::bmm"), "flops", 10 * product);
	assert_figure(op(report, "aten::mm"), "flops", 20 * product);
	assert_text(op(report, "aten::mm"), "shapes.0.shape", "f32[64,32] f32[32,64]");
	assert_text(op(report, "aten::addmm"), "shapes.0.shape",
		    "f32[64,64] f32[64,32] f32[32,64]");
	assert_text(op(report, "demo::halve"), "shapes.0.shape", "f32[64,32]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(distilgpt2s_top_layers_have_the_shares_that_hooks_measure),
		TIMING_TEST(so_have_resnet_18s),
		IN_FIXTURE(boxed_calls_are_counted_once_with_their_shapes_and_work),
	};

	return RUN_TESTS(tests);
}
