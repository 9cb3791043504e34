/* NVTX's ranges, where they go through libnvToolsExt. Version 3 is inlined, and needs --nvtx. */
#include "runtimes/runtime.h"

static void find_operators(struct image *image, operator_vec *found)
{
	static const struct {
		const char *symbol;
		struct recipe_step step;
	} functions[] = {
		{ "nvtxRangePushA", { READ_TEXT, 0 } },
		{ "nvtxRangePushEx", { READ_NVTX_MESSAGE, 0 } },
		{ "nvtxRangePushW", { READ_BOOL, 0 } }, /* wide text is not read: it has no name */
		{ "nvtxDomainRangePushEx", { READ_NVTX_MESSAGE, 1 } },
		{ "nvtxRangePop" },
		{ "nvtxDomainRangePop" },
	};

	if (!starts_with(image->name, "libnvToolsExt"))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		struct recipe_step step = functions[i].step;
		struct operator_function function = {
			.name = "[NVTX range]",
			.placing = PLACE_ENTRY,
			.kind = OP_SCOPE,
			.recipe = { step.kind ? ACTION_SCOPE_BEGIN : ACTION_SCOPE_END,
				    RECIPE_NAMES_ITSELF,
				    { step } },
		};

		runtime_offer_export(image, functions[i].symbol, function, found);
	}
}

const struct runtime nvtx_runtime = {
	.find_operators = find_operators,
	.describe = runtime_describe_named,
	.forwards_to_injected = true,
	.may_use_hook_zone = true,
};
