/*
 * XLA's CPU back end, as JAX ships it. A compiled module is a list of thunks, one for each HLO
 * operation, and one function runs them all.
 */
#include "runtimes/jax/xla.h"
#include "runtimes/runtime.h"

#define RUN_THUNK "_ZN3xla3cpu13ThunkExecutor13TracedExecuteERNS0_5ThunkERKNS2_13ExecuteParamsE"
#define DESTROY_THUNK "_ZN3xla3cpu5ThunkD2Ev"
/* The guard of a static variable, in a function that each run of a module calls first. */
#define HAS_RUN                                                                                   \
	"_ZGVZN3xla3cpu5Thunk23CollectiveExecuteParams6CreateEPKNS_20ExecutableRunOptionsEE22in_" \
	"process_collectives"
#define THUNK HIDDEN_RESULT_ARGUMENTS
/* A thunk has its vtable and its kind, and then two strings: this, and the module's name. */
#define OPERATION_NAME 16
#define GNU_STRING_BYTES 32
#define LIBCXX_STRING_BYTES 24
#define LIBCXX_STRING_POINTER 16
#define MAX_CLASS_NAME_BYTES 96

/* The destructor frees both strings, and so shows whose std::string they are. */
static bool write_recipe(const struct image *image, struct recipe *recipe)
{
	scoped(vec) address_vec fields = {};
	struct symbol destructor;

	if (!symbols_find_local(image, DESTROY_THUNK, &destructor))
		return false;
	fields = runtime_references_in(image, &destructor, REFERENCE_FIELD);
	if (runtime_refers_to(&fields,
			      OPERATION_NAME + LIBCXX_STRING_BYTES + LIBCXX_STRING_POINTER) &&
	    runtime_refers_to(&fields, OPERATION_NAME + LIBCXX_STRING_POINTER) &&
	    !runtime_refers_to(&fields, OPERATION_NAME + GNU_STRING_BYTES)) {
		recipe->steps[0] = recipe->steps[2] =
			(struct recipe_step){ READ_LIBCXX_STRING, THUNK,
					      .offsets = { OPERATION_NAME } };
		recipe->steps[2].offsets[0] += LIBCXX_STRING_BYTES;
	} else if (runtime_refers_to(&fields, OPERATION_NAME) &&
		   runtime_refers_to(&fields, OPERATION_NAME + GNU_STRING_BYTES)) {
		recipe->steps[0] = recipe->steps[2] =
			(struct recipe_step){ READ_TEXT, THUNK, .loads = 1,
					      .offsets = { OPERATION_NAME } };
		recipe->steps[2].offsets[0] += GNU_STRING_BYTES;
	}
	recipe->steps[1] = (struct recipe_step)STEP_CLASS_NAME(THUNK);
	return recipe->steps[0].kind;
}

static void find_operators(struct image *image, operator_vec *found)
{
	struct operator_function function = { XLA_NAMESPACE "[unknown]", .placing = PLACE_SPAN,
					      .recipe.flags = RECIPE_NAMES_ITSELF |
							      RECIPE_HIDES_LIBRARIES };
	struct symbol has_run;

	if (!starts_with(image->name, "libjax_common.") &&
	    !starts_with(image->name, "xla_extension."))
		return;
	if (symbols_find_local(image, HAS_RUN, &has_run))
		function.use_flag = has_run.address;
	if (symbols_find_local(image, RUN_THUNK, &function.symbol) &&
	    write_recipe(image, &function.recipe))
		runtime_offer(found, function);
	else
		runtime_offer_unknown_build(found, "XLA");
}

/* The names of classes are mangled, as RTTI has them. */
static const char *name_of_class(const char *class_name)
{
	if (strcmp(class_name, "N3xla3cpu8DotThunkE") == 0)
		return XLA_DOT;
	if (strcmp(class_name, "N3xla3cpu16ConvolutionThunkE") == 0)
		return XLA_CONVOLUTION;
	return strcmp(class_name, "N3xla3cpu14YnnFusionThunkE") == 0 ? XLA_YNN_FUSION : NULL;
}

static void describe(struct call_words *call, struct description *description)
{
	scoped(memory) char *operation = call_take_text(call);
	uint64_t class_address = call_take(call);
	scoped(memory) char *module = call_take_text(call);
	char class_name[MAX_CLASS_NAME_BYTES] = "";

	if (!runtime_is_name(operation, "_.-"))
		return;
	space_read_constant(call->space, class_address, class_name, sizeof(class_name) - 1);
	description->name = xla_operator_name(name_of_class(class_name) ?: operation);
	if (*module)
		description->label = concat(module, "/", operation, NULL);
}

const struct runtime jax_runtime = { .find_operators = find_operators,
				     .describe = describe,
				     .large_library = "libjax_common.",
				     .may_use_hook_zone = true };
