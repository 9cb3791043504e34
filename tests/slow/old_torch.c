/* PyPI's wheels of the two oldest versions of PyTorch that are supported, and the one before. */
#include "support/arithmetic.h"
#include "support/holders.h"
#include "support/layers.h"

#define PYTHON_OF(version) "\"$OPSCOPE_CACHE/torch-" version "/bin/python\" "

/* It has c10's own optional, wider reference counts, and the old ABI's strings. */
TEST(pytorch_2_1_has_the_same_shapes_work_and_labels)
{
	const cJSON *report = check_arithmetic(fx, PYTHON_OF("2.1"));

	assert_string_equal(text(op(report, "aten::addbmm"), "shapes.0.shape"),
			    "f32[20,10] f32[6,20,30] f32[6,30,10]");
	/* Its last two inputs are optional. */
	assert_string_equal(text(op(report, "aten::native_layer_norm_backward"), "shapes.0.shape"),
			    "f32[10,32] f32[10,32] f32[10,1] f32[10,1] f32[32] f32[32]");
}

/* It has std::optional already, and accessors whose other offsets can be taken for the sizes'. */
TEST(pytorch_2_2_has_them_too)
{
	check_arithmetic(fx, PYTHON_OF("2.2"));
}

/* 2.1 has a flag in a tensor's Python object, and wider counts of references. */
TEST(the_holders_of_old_tensors_and_of_numpy_1s_arrays_are_found)
{
	check_buffers(fx, PYTHON_OF("2.1"));
}

/* It exports the function of boxed calls, and its nodes of autograd have another layout. */
TEST(pytorch_2_1_has_its_layers_and_counts_its_boxed_calls)
{
	check_training(fx, PYTHON_OF("2.1"));
	check_boxed_counts(fx, PYTHON_OF("2.1"));
}

TEST(pytorch_2_0_is_timed_and_has_no_shapes_or_work)
{
	const cJSON *report =
		record(fx, "--ops exact --heap off -- " PYTHON_OF(
				   "2.0") "-c '"
					  "import torch; matrix = torch.ones(512, 512); "
					  "[matrix.mm(matrix) for _ in range(20)]'");
	const cJSON *product = op(report, "aten::mm");

	assert_int_equal(number(product, "timed_calls"), 20);
	assert_int_equal(cJSON_GetArraySize(at(product, "shapes")), 0);
	assert_true(cJSON_IsNull(at(product, "flops")));
	assert_contains(text(product, "work_reason"), "2.1 or later");
	assert_contains(must(fx, "opscope report | tr -s ' \\n' ' '"), "2.1 or later");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(pytorch_2_1_has_the_same_shapes_work_and_labels),
		IN_FIXTURE(pytorch_2_2_has_them_too),
		IN_FIXTURE(the_holders_of_old_tensors_and_of_numpy_1s_arrays_are_found),
		IN_FIXTURE(pytorch_2_1_has_its_layers_and_counts_its_boxed_calls),
		IN_FIXTURE(pytorch_2_0_is_timed_and_has_no_shapes_or_work),
	};

	return RUN_TESTS(tests);
}
