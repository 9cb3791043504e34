/* Time, work and tensors by layer, against the model's own account. */
#include "support/layers.h"

TEST(a_training_step_has_its_layers_forward_and_backward)
{
	check_training(fx, PYTHON);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_training_step_has_its_layers_forward_and_backward),
	};

	return RUN_TESTS(tests);
}
