/* PyTorch's tensors, on a training loop whose leaks and weights have known sizes. */
#include "support/reports.h"

#define LEAKED_A_STEP_BYTES 1777672.0
#define PARAMETER_BYTES 1849344

static double line_of(struct fixture *fx, const char *code)
{
	return strtod(must(fx, "grep -n '%s' " ML "train_leak.py", code), NULL);
}

/* Sums the tensors' growing leaks, and checks that those of each pool pass through the line. */
static double leaked_through(const cJSON *report, double line, const char *field)
{
	const char *const pools[] = { "memory.tensor", "memory.heap", "memory.resident" };
	double total = 0;

	for (size_t i = 0; i < ARRAY_SIZE(pools); i++) {
		const cJSON *pool = at(report, pools[i]), *leak,
			    *leaks = i && cJSON_IsNull(pool) ? NULL : at(pool, "leaks_by_line");

		cJSON_ArrayForEach(leak, leaks) {
			if (strcmp(text(leak, "kind"), "growing") != 0)
				continue;
			assert_string_equal(text(leak, "stack.0.module"), "train_leak.py");
			assert_int_equal(number(leak, "stack.0.line"), line);
			total += i ? 0 : number(leak, field);
		}
	}
	return total;
}

static double type_bytes(const cJSON *report, const char *type)
{
	return number(row(report, "memory.tensor.by_type", "type", type), "peak_bytes");
}

TEST(the_defaults_name_the_validation_pass_and_no_other)
{
	struct child *target = start(fx, PYTHON ML "train_leak.py 2000 --leak --pause");
	const cJSON *report;

	child_await(fx, target, "ready");
	child_proceed(target);
	report = record(fx, "-d 7s -p %d", target->pid);
	assert_true(leaked_through(report, line_of(fx, "valid_loss = "), "bytes") >
		    10 * LEAKED_A_STEP_BYTES);
	assert_string_equal(text(report, "memory.tensor.leaks.0.type"), "activations");
	assert_contains(must(fx, "opscope report"), "Growing leak (tensor)");
}

TEST(exact_tracing_gives_the_bytes_and_the_types)
{
	const cJSON *report =
		record(fx, "--tensors exact -- " PYTHON ML "train_leak.py 60 --warmup 0 --leak");

	assert_contains(fx->out, "parameter_bytes=1849344");
	assert_between(leaked_through(report, line_of(fx, "valid_loss = "), "bytes") / 60 /
			       LEAKED_A_STEP_BYTES,
		       0.98, 1.02);
	assert_int_equal(type_bytes(report, "weights"), PARAMETER_BYTES);
	assert_between(type_bytes(report, "gradients") / PARAMETER_BYTES, 0.98, 1.2);
	assert_between(type_bytes(report, "optimizer_state") / PARAMETER_BYTES, 2, 2.01);
	assert_true(number(row(report, "memory.tensor.by_operator", "name", "aten::relu"),
			   "peak_bytes") > 60 * 2 * 4 * 32 * 512 * 4 * 0.99);
	assert_string_equal(text(report, "memory.tensor.by_python_line.0.function"),
			    "Model.forward");
}

TEST(a_leak_of_four_bytes_a_step_is_caught_by_its_count)
{
	assert_between(leaked_through(record_loop(fx, "--tensors exact --heap off",
						  PYTHON ML "train_leak.py 80 --leak-small"),
				      line_of(fx, " loss = "), "allocations"),
		       80, 81);
}

TEST(healthy_training_has_no_growing_leak)
{
	const cJSON *report =
		record_loop(fx, "--tensors exact --heap off", PYTHON ML "train_leak.py 80");

	assert_int_equal(leaked_through(report, 0, "allocations"), 0);
	assert_string_equal(text(report, "memory.tensor.status"), "exact");
	assert_true(number(report, "memory.tensor.allocations") > 80 * 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_defaults_name_the_validation_pass_and_no_other),
		IN_FIXTURE(exact_tracing_gives_the_bytes_and_the_types),
		IN_FIXTURE(a_leak_of_four_bytes_a_step_is_caught_by_its_count),
		IN_FIXTURE(healthy_training_has_no_growing_leak),
	};

	return RUN_TESTS(tests);
}
