/* oneDNN, as a library of its own. A primitive is opaque, so it has a time and no shape. */
#include "runtimes/runtime.h"

static void find_operators(struct image *image, operator_vec *found)
{
	struct operator_function function = { .placing = PLACE_SPAN,
					      .recipe.flags =
						      RECIPE_IS_LIBRARY | RECIPE_HIDES_LIBRARIES };

	function.name = function.frame_name = "dnnl_primitive_execute";
	runtime_offer_export(image, function.name, function, found);
	function.name = function.frame_name = "dnnl_sgemm";
	for (int i = 0; i < 3; i++)
		function.recipe.steps[i] = (struct recipe_step){ READ_INT, 2 + i };
	runtime_offer_export(image, function.name, function, found);
}

static void describe(struct call_words *call, struct description *description)
{
	__u64 sizes[3];

	for (int i = 0; i < 3; i++)
		sizes[i] = call_take(call);
	if (!call->is_cut_short)
		description_set_product("f32", 4, sizes, description);
}

const struct runtime onednn_runtime = { .find_operators = find_operators, .describe = describe };
