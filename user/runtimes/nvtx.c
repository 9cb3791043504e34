/* NVTX's ranges, where they go through libnvToolsExt. Version 3 is inlined, and needs --nvtx. */
#include "runtimes/runtime.h"

/* In an nvtxEventAttributes_t. */
#define MESSAGE_TYPE 32
#define MESSAGE 40
#define TYPE_ASCII 1
#define ASCII_MESSAGE(argument)                                                 \
	{                                                                       \
		{ READ_NEXT_IF_INT_AT, argument, .offsets = { MESSAGE_TYPE },   \
		  .number = TYPE_ASCII },                                       \
		{                                                               \
			READ_TEXT, argument, .loads = 1, .offsets = { MESSAGE } \
		}                                                               \
	}

static void find_operators(struct image *image, operator_vec *found)
{
	static const struct {
		const char *symbol;
		struct recipe_step steps[2];
	} functions[] = {
		{ "nvtxRangePushA", { { READ_TEXT, 0 } } },
		{ "nvtxRangePushEx", ASCII_MESSAGE(0) },
		{ "nvtxRangePushW",
		  { { READ_BOOL, 0 } } }, /* wide text is not read: it has no name */
		{ "nvtxDomainRangePushEx", ASCII_MESSAGE(1) },
		{ "nvtxRangePop" },
		{ "nvtxDomainRangePop" },
	};

	if (!starts_with(image->name, "libnvToolsExt"))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		const struct recipe_step *steps = functions[i].steps;
		struct operator_function function = {
			.name = "[NVTX range]",
			.placing = PLACE_ENTRY,
			.kind = OP_SCOPE,
			.recipe = { steps[0].kind ? ACTION_SCOPE_BEGIN : ACTION_SCOPE_END,
				    RECIPE_NAMES_ITSELF,
				    { steps[0], steps[1] } },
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
