/* TensorFlow on the CPU: its device runs every kernel, whether in a graph or eagerly. */
#include "runtimes/runtime.h"

#define COMPUTE "_ZN10tensorflow16ThreadPoolDevice7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE"
#define START_COMPUTING                                                                          \
	"_ZN10tensorflow16ThreadPoolDevice12ComputeAsyncEPNS_13AsyncOpKernelEPNS_15OpKernelCont" \
	"extESt8functionIFvvEE"
#define TRACE_STRING "_ZNK10tensorflow8OpKernel11TraceStringB5cxx11ERKNS_15OpKernelContextEb"
#define KERNEL 1 /* the argument */
#define MIN_NAME_OFFSET 64
#define MAX_NAME_OFFSET 1024
/* A std::string_view has its length, and then its pointer. */
#define VIEW_POINTER 8
#define VIEW_BYTES 16

/* A kernel has views of its node's name and of its type side by side, which this function joins. */
static int16_t find_name_offset(const struct image *image)
{
	scoped(vec) address_vec fields =
		runtime_references_of(image, TRACE_STRING, REFERENCE_FIELD);
	uint64_t first = MAX_NAME_OFFSET;

	vec_for_each(field, &fields) {
		if (*field >= MIN_NAME_OFFSET && runtime_refers_to(&fields, *field + VIEW_BYTES))
			first = MIN(first, *field);
	}
	return (int16_t)(first % MAX_NAME_OFFSET);
}

static void find_operators(struct image *image, operator_vec *found)
{
	struct operator_function function = { "tf::[unknown]", .placing = PLACE_SPAN,
					      .recipe.flags = RECIPE_NAMES_ITSELF |
							      RECIPE_HIDES_LIBRARIES };
	struct recipe_step *steps = function.recipe.steps;
	int16_t name;

	if (!starts_with(image->name, "libtensorflow_framework."))
		return;
	name = find_name_offset(image);
	if (!name || !symbols_find_export(image, COMPUTE, &function.symbol)) {
		runtime_offer_unknown_build(found, "TensorFlow");
		return;
	}
	steps[0] = steps[1] = (struct recipe_step){ READ_TEXT, KERNEL, .loads = 1,
						    .offsets = { (int16_t)(name + VIEW_POINTER) } };
	steps[0].offsets[0] += VIEW_BYTES;
	runtime_offer(found, function);
	runtime_offer_export(image, START_COMPUTING, function, found);
}

static void describe(struct call_words *call, struct description *description)
{
	scoped(memory) char *type = call_take_text(call);

	if (!runtime_is_name(type, "_>"))
		return;
	description->name = concat("tf::", type, NULL);
	description->label = call_take_text(call);
}

const struct runtime tensorflow_runtime = { .find_operators = find_operators,
					    .describe = describe };
