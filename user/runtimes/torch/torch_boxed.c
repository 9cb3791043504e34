/*
 * PyTorch's boxed calls, which take their arguments on a stack of values: those of torch.ops, of
 * TorchScript, and of custom operators. They do not pass at::_ops, but one may pass its call on
 * under the same name, as mul by a number does to mul by a tensor. The analysis counts that once.
 */
#include "runtimes/rules.h"
#include "runtimes/torch/torch_work.h"

#define BINDINGS "libtorch_python"
#define CALL_BOXED \
	"_ZNK3c1010Dispatcher9callBoxedERKNS_14OperatorHandleEPSt6vectorINS_6IValueESaIS5_EE"
/* An export of the source file whose copy of that inline function serves the JIT's registry. */
#define NEIGHBOUR "_ZN5torch3jit29ensure_c10_registerer_definedEv"
/* Newer builds call a custom operator that is written in Python without boxing its arguments. */
#define CALL_FROM_PYTHON "_ZN5torch4impl8dispatchL28pyobject_dispatch_vectorcallEP7_objectPKS3_mS3_"
#define NEIGHBOUR_DISTANCE_BYTES (64 << 10)
#define CALLABLE_HANDLE 32 /* in a PyObjectDispatchFunc */
/* record_function begins and ends a scope with boxed calls, whose names begin with these 16 bytes.
 */
#define SCOPE_OPERATORS "profiler::_recor"

#define FLAGS (RECIPE_NAMES_ITSELF | RECIPE_HIDES_LIBRARIES | RECIPE_MAY_BE_IN_LAYER)

/* A handle points to an entry, which begins with the name. */
static void offer(operator_vec *found, const struct image *image, const struct symbol *symbol,
		  uint8_t handle)
{
	runtime_offer(found,
		      (struct operator_function){ ANY_BOXED_OPERATOR, "c10::Dispatcher::callBoxed",
						  *symbol, PLACE_SPAN_BEFORE_CLEANUP,
						  .traits = starts_with(image->name, BINDINGS)
								    ? OPERATOR_IS_NEVER_FIRST
								    : 0,
						  .recipe = { ACTION_CALL,
							      FLAGS,
							      { { READ_TEXT, handle, .loads = 2 },
								{ READ_BOXED_TENSORS, handle } },
							      .untimed.text = SCOPE_OPERATORS } });
}

/* Older builds export it. Newer ones have local copies, which the compiler has relieved of `this`.
 */
static void find_operators(struct image *image, operator_vec *found)
{
	struct symbol function;

	if (!starts_with(image->name, "libtorch_"))
		return;
	if (symbols_find_export(image, CALL_BOXED, &function)) {
		offer(found, image, &function, 1);
	} else if (symbols_find_export(image, NEIGHBOUR, &function)) {
		symbols_for_each_near(symbol, image, &image->all, function.address,
				      NEIGHBOUR_DISTANCE_BYTES) {
			if (strcmp(symbol->name, CALL_BOXED ".isra.0") == 0)
				offer(found, image, symbol, 0);
		}
	} else if (starts_with(image->name, BINDINGS) &&
		   symbols_find_local(image, CALL_FROM_PYTHON, &function)) {
		runtime_offer(found,
			      (struct operator_function){
				      ANY_BOXED_OPERATOR,
				      "torch::impl::dispatch::pyobject_dispatch_vectorcall",
				      function, PLACE_SPAN, .traits = OPERATOR_IS_NEVER_FIRST,
				      .recipe = { ACTION_CALL,
						  FLAGS,
						  { { READ_TEXT, 0, .loads = 3,
						      .offsets = { CALLABLE_HANDLE } } } } });
	}
}

/* A formula that needs numbers, such as strides, is left to the operators that this one calls. */
static void describe(struct call_words *call, struct description *description)
{
	scoped(memory) char *name = call_take_text(call);
	const struct torch_formula *formula = NULL;

	if (!runtime_is_name(name, "_:") || !strstr(name, "::"))
		return;
	description->name = xstrdup(name);
	description->flags = NODE_MAY_PASS_ON;
	description->is_hidden = starts_with(name, SCOPE_OPERATORS);
	if (description->is_hidden)
		return;
	if (starts_with(name, TORCH_NAMESPACE)) {
		formula = torch_formula_for(name + strlen(TORCH_NAMESPACE));
		description->is_metadata = torch_is_metadata(name + strlen(TORCH_NAMESPACE));
	}
	torch_describe_stack(call, formula && formula->numbers == NUMBERS_NONE ? formula : NULL,
			     description);
}

const struct runtime torch_boxed_runtime = { .find_operators = find_operators,
					     .describe = describe,
					     .may_use_hook_zone = true };
