#include "support/layers.h"

#define layer(report, wanted) row(report, "layers", "name", wanted)

void check_layers(struct fixture *fx, const cJSON *report)
{
	const cJSON *truths = parse(fx, read_file(fx, "truth.json")), *truth;
	double whole_ns = number(layer(report, ""), "forward_ns");

	assert_length(report, "layers", cJSON_GetArraySize(truths));
	cJSON_ArrayForEach(truth, truths) {
		const cJSON *found = layer(report, truth->string);
		double share = number(found, "forward_ns") / whole_ns;

		assert_text(found, "class", text(truth, "class"));
		assert_figure(found, "parameter_bytes", number(truth, "parameter_bytes"));
		if (cJSON_IsNull(at(truth, "share")))
			continue;
		print_message("%s: %.3f, and by hooks %.3f\n", truth->string, share,
			      number(truth, "share"));
		assert_between(share - number(truth, "share"), -0.03, 0.03);
	}
}

void check_training(struct fixture *fx, const char *python)
{
	const double passes = 20, product = 2.0 * 256 * 128 * 1024;
	const cJSON *report = record(
		fx, "--ops exact --tensors exact --heap off -- %s" ML "layers.py net 20 train",
		python);

	check_layers(fx, report);
	/* One product forward and two backward, which also sums the bias's gradient, and adds the
	 * input's to that of the path around the block. */
	assert_figure(layer(report, "blocks.2.up"), "flops",
		      passes * (3 * product + 256 * 1024 + 256 * 128));
	/* Its input needs no gradient. */
	assert_figure(layer(report, "first"), "flops", passes * 2 * (product / 8));
	assert_true(number(layer(report, "blocks.1"), "backward_ns") >
		    2 * number(layer(report, "blocks.0"), "backward_ns"));
	assert_figure(layer(report, "blocks.2.act"), "tensor_bytes", 256 * 1024 * 4);
	assert_text(op(report, "aten::gelu_backward"), "layer", "blocks.1.act");
}

const cJSON *check_boxed_counts(struct fixture *fx, const char *python)
{
	static const char *const names[] = { "aten::bmm",   "aten::addmm", "aten::mm", "aten::add",
					     "demo::halve", "around",	   "within" };
	const cJSON *truth = parse(fx, must(fx, "%s" ML "boxed.py oracle", python));
	const cJSON *report = record(fx, "--ops exact --heap off -- %s" ML "boxed.py", python);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_figure(op(report, names[i]), "timed_calls", number(truth, names[i]));
	/* Its calls from C++ and from Python's methods pass no probe. */
	assert_text(op(report, "aten::t"), "status", "partial");
	assert_text(op(report, "aten::bmm"), "status", "exact");
	/* Each passes its call on, and torch.profiler does not always take the two for one. */
	assert_figure(op(report, "aten::mul"), "timed_calls", 10);
	assert_null(find_row(report, "ops", "name", "profiler::_record_function_enter_new"));
	assert_true(number(op(report, "demo::halve"), "total_ns") >=
		    number(op(report, "within"), "total_ns"));
	return report;
}
