/*
 * Whatever the back end, a collective passes through c10d::ops::NAME_DEVICE, a local function that
 * asks its group for the back end and hands the call on.
 */
#include "runtimes/torch/c10d.h"

#include <ctype.h>
#include <libiberty/demangle.h>

#include "arch/machine.h"
#include "runtimes/torch/torch_work.h"
#include "stacks/elf/demangle.h"

#define OPS_PREFIX "_ZN4c10d3ops12_GLOBAL__N_1"
#define OPS_DISTANCE_BYTES (2 << 20) /* from GET_BACKEND */
#define GET_BACKEND "_ZN4c10d12ProcessGroup10getBackendEN3c1010DeviceTypeE"
#define MAKE_BACKEND "_ZN4c10d7BackendC2Eii"
#define NEXT_TAG "_ZN4c10d16ProcessGroupGloo7nextTagEv"
#define GET_GROUP_NAME "_ZNK4c10d12ProcessGroup12getGroupName"
#define WAIT "4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"
/* Between them are the size and the level of debugging. */
#define RANK_TO_GROUP_NAME 16
#define MAX_FIELD_OFFSET 4096
#define MAX_CLASS_NAME_BYTES 128

static const struct {
	const char *symbol;
	const char *name;
	enum collective_role role;
	struct site_needs needs;
} exports[] = {
	{ GET_BACKEND,
	  "c10d::ProcessGroup::getBackend",
	  ROLE_FINDS_BACKEND,
	  { .placing = PLACE_OUTPUTS } },
	{ MAKE_BACKEND,
	  "c10d::Backend::Backend",
	  ROLE_MAKES_BACKEND,
	  { { 8 }, .placing = PLACE_ENTRY } },
	{ "_ZN4c10d4Work" WAIT,
	  "c10d::Work::wait",
	  ROLE_AWAITS_WORK,
	  { { 8 }, .placing = PLACE_SPAN } },
	{ "_ZN4c10d16ProcessGroupGloo8SendWork" WAIT,
	  "c10d::ProcessGroupGloo::SendWork::wait",
	  ROLE_AWAITS_WORK,
	  { { 8 }, .placing = PLACE_SPAN } },
	{ "_ZN4c10d16ProcessGroupGloo8RecvWork" WAIT,
	  "c10d::ProcessGroupGloo::RecvWork::wait",
	  ROLE_AWAITS_WORK,
	  { { 8 }, .placing = PLACE_SPAN } },
	{ "_ZN4c10d7Reducer17finalize_backwardEv",
	  "c10d::Reducer::finalize_backward",
	  ROLE_AWAITS_BUCKETS,
	  { .placing = PLACE_SPAN } },
};

/* The parameters that hold tensors, by how they begin and whether they are references. */
static const struct tensor_parameter {
	const char *type;
	bool is_reference;
	enum collective_input input;
} tensor_parameters[] = {
	{ "at::Tensor", true, INPUT_TENSOR },
	{ "at::Tensor", false, INPUT_NONE }, /* a barrier's, which only names a device */
	{ "c10::ArrayRef<at::Tensor>", false, INPUT_ARRAY },
	{ "c10::ArrayRef<at::Tensor>", true, INPUT_ARRAY_AT },
	{ "std::vector<at::Tensor,", true, INPUT_VECTOR_AT },
	{ "std::vector<std::vector<at::Tensor,", true, INPUT_VECTORS_AT },
};

/* Moves *text past the parameter. */
static enum collective_input take_parameter(const char **text)
{
	const char *start = *text;
	size_t length = torch_parameter_length(start);

	*text += length + strspn(start + length, ", ");
	for (size_t i = 0; length && i < ARRAY_SIZE(tensor_parameters); i++) {
		if (starts_with(start, tensor_parameters[i].type) &&
		    tensor_parameters[i].is_reference == (start[length - 1] == '&'))
			return tensor_parameters[i].input;
	}
	return INPUT_UNKNOWN;
}

/*
 * The tensors come before the group: the outputs, if there are any, and then the inputs. Only the
 * root of a scatter has inputs, so there each rank counts what it gets.
 */
static void place_input(struct c10d_function *function, const char *text, bool returns_work)
{
	struct parameters parameters = parameters_begin(returns_work);
	int most = strcmp(function->name, "scatter") == 0 ? 1 : 2;
	union collective_cookie *cookie = &function->cookie;

	for (int i = 0; i < most && !starts_with(text, "c10::intrusive_ptr<"); i++) {
		cookie->input = take_parameter(&text);
		if (cookie->input == INPUT_UNKNOWN)
			return;
		cookie->argument =
			parameters_place(&parameters, 1 + (cookie->input == INPUT_ARRAY));
	}
	if (cookie->argument + 1 >= ARGUMENT_REGISTERS) {
		cookie->input = INPUT_UNKNOWN;
	} else if (cookie->input != INPUT_NONE) {
		function->needs.argument_bytes[cookie->argument] = 8;
		function->needs.argument_bytes[cookie->argument + 1] =
			cookie->input == INPUT_ARRAY ? 8 : 0;
	}
}

static unsigned int flags_of(const char *name)
{
	if (starts_with(name, "send") || starts_with(name, "recv"))
		return COLLECTIVE_IS_POINT_TO_POINT;
	return starts_with(name, "allreduce") || starts_with(name, "allgather") ||
			       starts_with(name, "reduce_scatter") || strcmp(name, "barrier") == 0
		       ? COLLECTIVE_NEEDS_ALL
		       : 0;
}

/* "_allgather_base_CPU" is allgather_base. Returns false if it ends with no device. */
static bool set_name(struct c10d_function *function, const char *name, size_t length)
{
	static const char *const devices[] = { "CPU", "CUDA", "PrivateUse1" };

	for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
		size_t end = length - strlen(devices[i]), start = name[0] == '_';

		if (length < strlen(devices[i]) + 3 || !starts_with(name + end, devices[i]))
			continue;
		end -= name[end - 1] == '_';
		snprintf(function->name, sizeof(function->name), "%.*s", (int)(end - start),
			 name + start);
		function->is_for_cpu = i == 0;
		return true;
	}
	return false;
}

static void try_symbol(const struct symbol *symbol, c10d_function_vec *found)
{
	struct c10d_function function = { *symbol, .cookie.role = ROLE_CALLS };
	scoped(memory) char *signature = NULL;
	bool returns_work;
	size_t length;
	char *name;

	if (symbol->is_import || !starts_with(symbol->name, OPS_PREFIX) ||
	    strchr(symbol->name, '.'))
		return;
	length = strtoul(symbol->name + strlen(OPS_PREFIX), &name, 10);
	if (length > strlen(name) || name[length] != 'E' || !set_name(&function, name, length))
		return;
	signature = cplus_demangle_v3(symbol->name, DMGL_PARAMS | DMGL_ANSI);
	name = signature ? strstr(signature, ")::") : NULL; /* past "(anonymous namespace" */
	if (!name || !strchr(name, '(') || !strstr(name, "c10d::ProcessGroup"))
		return;
	returns_work = strcmp(function.name, "monitored_barrier") != 0;
	function.symbol.name = NULL;
	function.needs.placing = returns_work ? PLACE_OUTPUTS : PLACE_SPAN;
	function.flags = flags_of(function.name);
	place_input(&function, strchr(name, '(') + 1, returns_work);
	vec_push(found, function);
}

bool c10d_is_concerned(const struct image *image)
{
	return starts_with(image->name, TORCH_LIBRARY) || starts_with(image->name, "libc10.");
}

bool c10d_find_functions(const struct image *image, c10d_function_vec *found)
{
	struct symbol get_backend;

	if (!starts_with(image->name, TORCH_LIBRARY) ||
	    !symbols_find_export(image, GET_BACKEND, &get_backend))
		return true;
	symbols_for_each_near(symbol, image, &image->all, get_backend.address, OPS_DISTANCE_BYTES)
		try_symbol(symbol, found);
	if (!found->count)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(exports); i++) {
		struct c10d_function function = { .cookie.role = exports[i].role,
						  .needs = exports[i].needs };

		if (!symbols_find_export(image, exports[i].symbol, &function.symbol))
			continue;
		function.symbol.name = NULL;
		snprintf(function.name, sizeof(function.name), "%s", exports[i].name);
		vec_push(found, function);
	}
	return true;
}

/*
 * A back end's constructor stores its two ints, the rank and the size, side by side. nextTag()
 * stores only gloo's count of collectives. Groups have had names since 2.2.
 */
static void learn_backend(const struct image *image, struct collective_offsets *offsets)
{
	scoped(vec) address_vec ints =
		runtime_references_of(image, MAKE_BACKEND, REFERENCE_STORED_INT);
	scoped(vec) address_vec tags = runtime_references_of(image, NEXT_TAG, REFERENCE_STORED_INT);
	struct symbol symbol;

	if (ints.count >= 2 && ints.items[0] <= MAX_FIELD_OFFSET &&
	    ints.items[1] == ints.items[0] + sizeof(int32_t))
		offsets->rank = ints.items[0];
	if (tags.count == 1 && tags.items[0] <= MAX_FIELD_OFFSET)
		offsets->gloo_tag = tags.items[0];
	if (offsets->rank && (symbols_find_export(image, GET_GROUP_NAME "B5cxx11Ev", &symbol) ||
			      symbols_find_export(image, GET_GROUP_NAME "Ev", &symbol)))
		offsets->group_name = offsets->rank + RANK_TO_GROUP_NAME;
}

struct collective_offsets c10d_learn(const struct space *space)
{
	struct collective_offsets offsets = {};
	struct recipe_offsets tensors = {};

	vec_for_each(mapping, &space->mappings) {
		if (!mapping->image || !c10d_is_concerned(mapping->image))
			continue;
		if (starts_with(mapping->image->name, TORCH_LIBRARY))
			learn_backend(mapping->image, &offsets);
		else
			torch_learn_tensors(mapping->image, &tensors);
	}
	offsets.tensor_storage = tensors.of[OFFSET_TENSOR_STORAGE];
	offsets.tensor_dimensions = tensors.of[OFFSET_TENSOR_DIMENSIONS];
	return offsets;
}

char *c10d_backend_name(const struct space *space, uint64_t class_name)
{
	char symbol[MAX_CLASS_NAME_BYTES] = "_Z";
	scoped(memory) char *whole = NULL;
	char *name;

	space_read_constant(space, class_name, symbol + 2, sizeof(symbol) - 3);
	if (!symbol[2])
		return xstrdup("");
	whole = demangle(symbol);
	name = strrchr(whole, ':') ? strrchr(whole, ':') + 1 : whole;
	if (starts_with(name, "ProcessGroup"))
		name += strlen("ProcessGroup");
	for (char *at = name; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return xstrdup(name);
}
