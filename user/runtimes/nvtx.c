/* NVTX's ranges, where they go through libnvToolsExt. Version 3 is inlined, and needs --nvtx. */
#include "runtimes/runtime.h"

static void each_operator(struct image *image, operator_visitor *visit, void *context)
{
	static const struct {
		const char *symbol;
		struct recipe_step step;
	} functions[] = {
		{ "nvtxRangePushA", { READ_TEXT, 0 } },
		{ "nvtxRangePushEx", { READ_NVTX_MESSAGE, 0 } },
		{ "nvtxRangePushW", { READ_BOOL, 0 } },
		{ "nvtxDomainRangePushEx", { READ_NVTX_MESSAGE, 1 } },
		{ "nvtxRangePop" },
		{ "nvtxDomainRangePop" },
	};

	for (size_t i = 0; starts_with(image->name, "libnvToolsExt") && i < ARRAY_SIZE(functions);
	     i++)
		runtime_offer_export(image, functions[i].symbol,
				     (struct operator_function){
					     "[NVTX range]", .placing = PLACE_ENTRY,
					     .kind = OP_SCOPE,
					     .recipe = { functions[i].step.kind ? ACTION_SCOPE_BEGIN
										: ACTION_SCOPE_END,
							 RECIPE_NAMES_ITSELF,
							 { functions[i].step } } },
				     visit, context);
}

const struct runtime nvtx_runtime = {
	.each_operator = each_operator,
	.describe = runtime_describe_named,
	.forwards_to_injected = true,
	.may_use_hook_zone = true,
};
