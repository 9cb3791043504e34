/* The scopes around PyTorch's operators: the autograd engine's nodes, and record_function. */

#include "runtimes/torch/torch_work.h"
#include "stacks/elf/demangle.h"

#define EVALUATE                                                                             \
	"_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_" \
	"4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE"
/* The types of its parameters, a string and an optional one, differ between builds. */
#define ENTER_PREFIX "_ZN5torch8autograd8profiler25record_function_enter_newE"
#define EXIT_PREFIX "_ZN5torch8autograd8profilerL24record_function_exit_newE"
#define EXIT_DISTANCE_BYTES (64 << 10)
#define GET_GRAD_FN "_ZN5torch8autograd4impl14grad_fn_unsafeERKN2at6TensorE"
#define GENERATED "torch::autograd::generated::"

/* record_function's exit is not exported. Without it a label would never end, so none begins. */
static void offer_labels(struct image *image, operator_vec *found)
{
	struct operator_function enter = { "record_function", .placing = PLACE_ENTRY,
					   .kind = OP_SCOPE,
					   .recipe = { ACTION_SCOPE_BEGIN,
						       RECIPE_NAMES_ITSELF,
						       { { READ_TEXT, 1, .loads = 1 } } } };
	struct operator_function leave = { enter.name, .placing = PLACE_ENTRY,
					   .recipe = { ACTION_SCOPE_END } };

	if (!starts_with(image->name, TORCH_LIBRARY))
		return;
	symbols_for_each(symbol, image, &image->exported) {
		if (!symbol->is_import && starts_with(symbol->name, ENTER_PREFIX))
			enter.symbol = *symbol;
	}
	if (!enter.symbol.address)
		return;
	symbols_for_each_near(symbol, image, &image->all, enter.symbol.address,
			      EXIT_DISTANCE_BYTES) {
		if (starts_with(symbol->name, EXIT_PREFIX) && !strchr(symbol->name, '.'))
			leave.symbol = *symbol;
	}
	if (!leave.symbol.address)
		return;
	runtime_offer(found, enter);
	runtime_offer(found, leave);
}

static void find_operators(struct image *image, operator_vec *found)
{
	runtime_offer_export(
		image, EVALUATE,
		(struct operator_function){ "autograd", .placing = PLACE_SPAN_BEFORE_CLEANUP,
					    .kind = OP_AUTOGRAD,
					    .recipe = { ACTION_CALL,
							RECIPE_NAMES_ITSELF | RECIPE_UNDOES_LAYER,
							{ STEP_CLASS_NAME(2) } } },
		found);
	offer_labels(image, found);
}

static bool learn(struct image *image, void *state, struct recipe_offsets *offsets)
{
	scoped(vec) address_vec fields = runtime_references_of(image, GET_GRAD_FN, REFERENCE_FIELD);

	if (fields.count == 1 && fields.items[0] <= UINT8_MAX)
		offsets->of[OFFSET_GRAD_FN] = fields.items[0];
	return fields.count;
}

static void describe(struct call_words *call, struct description *description)
{
	scoped(memory) char *name = NULL;
	char symbol[256] = "_Z";

	description->work = WORK_DELEGATES;
	if (call->recipe->action != ACTION_CALL) {
		runtime_describe_named(call, description);
		return;
	}
	/* The name of a class that is local to its file begins with a star. */
	space_read_constant(call->space, call_take(call), symbol + 2, sizeof(symbol) - 3);
	if (symbol[2] == '*')
		memmove(symbol + 2, symbol + 3, strlen(symbol + 2));
	name = demangle(symbol);
	if (!symbol[2])
		description->label = xstrdup("[unknown]");
	else if (starts_with(name, GENERATED))
		description->label = xstrdup(name + strlen(GENERATED));
	else
		description->label = xstrdup(name);
	description->name =
		concat("autograd::engine::evaluate_function: ", description->label, NULL);
}

const struct runtime torch_scopes_runtime = { .find_operators = find_operators,
					      .learn = learn,
					      .describe = describe,
					      .may_use_hook_zone = true };
