/* PyTorch: every unboxed call of an operator passes through at::_ops::NAME_OVERLOAD::call. */
#include <ctype.h>
#include <libiberty/demangle.h>

#include "arch/machine.h"
#include "runtimes/torch/torch_work.h"

#define CALL_PREFIX "_ZN2at4_ops"
#define CALL_SUFFIX "4callE"
#define NAME_MAX_BYTES 128

/* From a tensor's storage to its dimensions are four members, the last of one word or two. */
#define MIN_STORAGE_TO_DIMENSIONS 40
#define MAX_STORAGE_TO_DIMENSIONS 56
#define MAX_TENSOR_STEPS 8
#define MAX_CLASS_NAME_BYTES 64

/* Exports of libc10: a constructor that takes c10's own optional, and a function that 2.1 added. */
#define TAKES_OWN_OPTIONAL \
	"_ZN3c1010TensorImplC1ENS_14DispatchKeySetEN6caffe28TypeMetaENS_8optionalINS_6DeviceEEE"
#define PRINTS_FLOAT8 "_ZN3c10lsERSoRKNS_11Float8_e5m2E"

static const char metadata_operators[] =
	" alias as_strided as_strided_ chunk conj data detach detach_ diagonal empty "
	"empty_like empty_strided expand expand_as flatten is_complex is_floating_point "
	"is_nonzero is_same_size item lift_fresh movedim narrow new_empty new_empty_strided "
	"numpy_T output_nr permute reshape reshape_as resize_ resolve_conj resolve_neg "
	"result_type select set_ size slice split split_with_sizes squeeze squeeze_ stride t "
	"t_ to transpose transpose_ type_as unbind unflatten unfold unsqueeze unsqueeze_ view "
	"view_as _local_scalar_dense _reshape_alias _unsafe_view "
	"_has_compatible_shallow_copy_type _version is_leaf mT contiguous _to_copy ";

/* These return a number or nothing, so have no hidden first argument. No symbol shows that. */
static const char plain_returners[] =
	" is_complex is_floating_point is_nonzero is_same_size is_leaf is_signed is_pinned "
	"is_set_to size stride output_nr result_type equal allclose _version "
	"_has_compatible_shallow_copy_type _fused_sdp_choice _has_same_storage_numel ";

/* The operators that apply a layer's weights, by which a pass of a model is told from a layer. */
static const struct weighted_operators {
	const char *names;
	size_t tensor; /* which of their tensors, or lists of them, from 1; 0 for the last */
	bool may_be_result;
} weighted_operators[] = {
	{ " embedding embedding_bag ", 1 },
	{ " linear conv1d conv2d conv3d convolution _transformer_encoder_layer_fwd ", 2 },
	{ " _native_multi_head_attention ", 4 },
	{ " lstm gru ", 0 },
	{ " matmul mm ", 2, true },
	{ " addmm ", 3, true },
};

/* How a parameter is passed, by how its type's name begins. The first that fits is taken. */
static const struct parameter_type {
	const char *name;
	unsigned int words;    /* in integer registers, or 3 for a struct that goes on the stack */
	enum read_kind tensor; /* how it is read, if it holds tensors */
	enum read_kind number; /* for a formula that needs numbers */
} parameter_types[] = {
	{ "at::Tensor const&", 1, READ_TENSOR },
	{ "at::Tensor&", 1, READ_TENSOR },
	{ "optional<at::Tensor> const&", 1, READ_OPTIONAL_TENSOR },
	{ "IListRef<at::Tensor> const&", 1, READ_TENSOR_LIST_AT },
	{ "ArrayRef<at::Tensor>", 2, READ_TENSOR_LIST },
	{ "ArrayRef<c10::SymInt>", 2, .number = READ_INT_LIST },
	{ "ArrayRef<long>", 2, .number = READ_INT_LIST },
	{ "bool", 1, .number = READ_BOOL },
	{ "array<bool, 3ul>", 1, .number = READ_3_BOOLS },
	{ "array<bool, 4ul>", 1 },
	{ "ArrayRef<", 2 },
	{ "OptionalArrayRef<", 3 },
	{ "optional<long>", 2 },
	{ "optional<double>", 1 },
	{ "optional<bool>", 1 },
	{ "basic_string_view<", 2 },
	{ "double", 0 },
	{ "long", 1, .number = READ_INT },
	{ "SymInt", 1, .number = READ_INT_AT },
};

struct torch_state {
	bool reads_tensors; /* all of the offsets that this needs are known */
};

struct torch_scan {
	struct table names; /* every "aten::NAME" among the library's strings, without "aten::" */
	bool has_own_optional;
};

/* A symbol joins the name and the overload with "_", and only the names can tell them apart. */
static bool add_names(void *names, const char *window, size_t size_bytes, uint64_t address)
{
	const char *end = window + size_bytes;

	for (const char *at = window;
	     (at = memmem(at, end - at, TORCH_NAMESPACE, strlen(TORCH_NAMESPACE)));) {
		const char *name = at += strlen(TORCH_NAMESPACE);

		while (at < end && (isalnum((unsigned char)*at) || *at == '_'))
			at++;
		if (at < end && !*at)
			table_get_bytes(names, name, at - name, 0);
	}
	return false;
}

/* The longest name that leaves nothing or "_OVERLOAD": add__Tensor is add_, add_Tensor is add. */
static size_t name_length(const struct table *names, const char *overload)
{
	/* These are overloads of scatter, though scatter_reduce is an operator too. */
	if (strcmp(overload, "scatter_reduce") == 0 || strcmp(overload, "scatter_reduce_out") == 0)
		return strlen("scatter");
	for (size_t length = strlen(overload); length > 0; length--) {
		if ((!overload[length] || overload[length] == '_') &&
		    table_find_bytes(names, overload, length))
			return length;
	}
	return strlen(overload);
}

static const struct parameter_type *type_of(const struct torch_scan *scan, const char *text,
					    size_t length)
{
	static const struct parameter_type reference = { "", 1 }, two_words = { "", 2 };
	bool is_reference = text[length - 1] == '&';

	/* c10's own optional of an ArrayRef has no flag: a null pointer stands for none. */
	if (scan->has_own_optional && starts_with(text, "c10::OptionalArrayRef<"))
		return &two_words;
	/* Before 2.2, optional and string_view were c10's own. */
	if (starts_with(text, "std::") || starts_with(text, "c10::"))
		text += strlen("std::");
	for (size_t i = 0; i < ARRAY_SIZE(parameter_types); i++) {
		if (starts_with(text, parameter_types[i].name) &&
		    (parameter_types[i].tensor || !is_reference))
			return &parameter_types[i];
	}
	return is_reference ? &reference : NULL;
}

size_t torch_parameter_length(const char *text)
{
	size_t length = 0;

	for (int depth = 0; text[length] && (depth || !strchr(",)", text[length])); length++)
		depth += (text[length] == '<') - (text[length] == '>');
	return length;
}

static int count_of(const char *text, const char *part)
{
	int count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

/* An operator that is in place, or has one `out`, returns that argument in a register. */
static bool returns_in_memory(const char *name, const char *parameters)
{
	size_t length = strlen(name);
	/* Python's own names, such as __and__, end so too. */
	bool is_in_place = length > 1 && name[length - 1] == '_' && name[length - 2] != '_';

	return !is_in_place && count_of(parameters, "at::Tensor&") != 1 &&
	       !torch_is_listed(plain_returners, name);
}

/* How to read a parameter that is no tensor, if the formula needs it. */
static enum read_kind number_read_kind(const struct torch_formula *formula,
				       const struct parameter_type *type, bool is_past_double)
{
	switch (formula ? formula->numbers : NUMBERS_NONE) {
	case NUMBERS_ALL:
		return type->number;
	case NUMBERS_OUTPUT_MASK:
		return type->number == READ_3_BOOLS ? READ_3_BOOLS : READ_NOTHING;
	case NUMBERS_CAUSAL_FLAG:
		return type->number == READ_BOOL && is_past_double ? READ_BOOL : READ_NOTHING;
	default:
		return READ_NOTHING;
	}
}

/* Reads the inputs, up to the first parameter whose size we do not know. An `out` is no input. */
static void write_recipe(const struct torch_scan *scan, struct recipe *recipe, const char *symbol,
			 const char *name, const struct torch_formula *formula)
{
	scoped(memory) char *signature = cplus_demangle_v3(symbol, DMGL_PARAMS | DMGL_ANSI);
	const char *first = signature && strchr(signature, '(') ? strchr(signature, '(') + 1 : "",
		   *text = first;
	struct parameters parameters = parameters_begin(returns_in_memory(name, text));
	size_t steps = 0, tensor_steps = 0;
	bool is_past_double = false;

	for (size_t length; steps < RECIPE_MAX_STEPS && (length = torch_parameter_length(text));
	     text += length + strspn(text + length, ", ")) {
		const struct parameter_type *type = type_of(scan, text, length);
		unsigned int argument;
		enum read_kind kind;

		if (!type || (text != first && starts_with(text, "at::Tensor&")))
			break;
		argument = parameters_place(&parameters, type->words);
		if (type->tensor)
			kind = tensor_steps++ < MAX_TENSOR_STEPS ? type->tensor : READ_NOTHING;
		else
			kind = number_read_kind(formula, type, is_past_double);
		if (kind)
			recipe->steps[steps++] = (struct recipe_step){ kind, argument };
		is_past_double |= starts_with(text, "double");
	}
	recipe->flags = RECIPE_HIDES_LIBRARIES | RECIPE_MAY_BE_IN_LAYER;
	if (returns_in_memory(name, first) || starts_with(first, "at::Tensor&"))
		recipe->flags |= RECIPE_RETURNS_TENSOR;
	if (formula && formula->count && !formula->reads_part)
		recipe->flags |= RECIPE_READS_TENSORS |
				 (starts_with(first, "at::Tensor&") ? RECIPE_WRITES_FIRST : 0);
}

static bool reads_tensors(enum read_kind kind)
{
	return kind >= READ_TENSOR && kind <= READ_TENSOR_LIST_AT;
}

static void point_out_weights(struct recipe *recipe, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(weighted_operators); i++) {
		const struct weighted_operators *listed = &weighted_operators[i];

		if (!torch_is_listed(listed->names, name))
			continue;
		for (size_t step = 0, tensors = 0; step < RECIPE_MAX_STEPS; step++) {
			if (reads_tensors(recipe->steps[step].kind) &&
			    (++tensors == listed->tensor || !listed->tensor))
				recipe->weights_step = step + 1;
		}
		if (listed->may_be_result)
			recipe->flags |= RECIPE_MAY_LACK_WEIGHTS;
	}
}

bool torch_is_metadata(const char *name)
{
	return torch_is_listed(metadata_operators, name);
}

const struct torch_formula *torch_formula_for(const char *name)
{
	static const struct torch_formula of_metadata = { .work = WORK_DELEGATES };

	return torch_is_metadata(name) ? &of_metadata : torch_formula_of(name);
}

static void try_symbol(const struct torch_scan *scan, const struct symbol *symbol,
		       operator_vec *found)
{
	struct operator_function function = { .symbol = *symbol,
					      .placing = PLACE_SPAN_BEFORE_CLEANUP };
	scoped(memory) char *overload = NULL;
	scoped(memory) char *frame_name = NULL;
	scoped(memory) char *name = NULL;
	const char *bare_name;
	size_t length;
	char *rest;

	if (symbol->is_import || !starts_with(symbol->name, CALL_PREFIX))
		return;
	length = strtoul(symbol->name + strlen(CALL_PREFIX), &rest, 10);
	if (!length || length > NAME_MAX_BYTES || length > strlen(rest) ||
	    !starts_with(rest + length, CALL_SUFFIX))
		return;
	overload = xstrndup(rest, length);
	function.name = name = string_printf(TORCH_NAMESPACE "%.*s",
					     (int)name_length(&scan->names, overload), overload);
	function.frame_name = frame_name = concat("at::_ops::", overload, "::call", NULL);
	bare_name = name + strlen(TORCH_NAMESPACE);
	function.traits = torch_is_metadata(bare_name) ? OPERATOR_IS_METADATA : 0;
	function.detail = torch_formula_for(bare_name);
	write_recipe(scan, &function.recipe, symbol->name, bare_name, function.detail);
	point_out_weights(&function.recipe, bare_name);
	runtime_offer(found, function);
}

static void find_operators(struct image *image, operator_vec *found)
{
	struct torch_scan scan = {};

	if (!starts_with(image->name, TORCH_LIBRARY))
		return;
	image_scan_constants(image, add_names, &scan.names);
	symbols_for_each(symbol, image, &image->exported) {
		if (starts_with(symbol->name, CALL_PREFIX "11convolution" CALL_SUFFIX))
			scan.has_own_optional = !strstr(symbol->name, "St8optional");
	}
	symbols_for_each(symbol, image, &image->exported)
		try_symbol(&scan, symbol, found);
	table_clear(&scan.names);
}

/*
 * Two accessors give away where a tensor keeps its dimensions and its count of elements. They use
 * other offsets too, and in 2.2 two of those are as far apart, so the storage's place must fit too.
 */
static uint16_t find_dimensions(const struct image *image, uint64_t storage)
{
	scoped(vec) address_vec dimensions =
		runtime_references_of(image, "_ZNK3c1010TensorImpl10dim_customEv", REFERENCE_FIELD);
	scoped(vec) address_vec elements = runtime_references_of(
		image, "_ZNK3c1010TensorImpl12numel_customEv", REFERENCE_FIELD);

	vec_for_each(first, &dimensions) {
		if (*first < storage + MIN_STORAGE_TO_DIMENSIONS ||
		    *first > storage + MAX_STORAGE_TO_DIMENSIONS)
			continue;
		vec_for_each(second, &elements) {
			if (*second == *first + TORCH_DIMENSIONS_TO_ELEMENTS)
				return *first;
		}
	}
	return 0;
}

/* The offset of the dimensions stays 0, and no tensor is read, unless all offsets are known. */
static bool learn(struct image *image, void *state, struct recipe_offsets *offsets)
{
	scoped(vec) address_vec storage = runtime_references_of(
		image, "_ZNK3c1010TensorImpl11has_storageEv", REFERENCE_FIELD);
	struct torch_state *torch = state;
	struct symbol symbol;
	bool has_own_optional;

	if (!symbols_find_export(image, "_ZNK3c1010TensorImpl10dim_customEv", &symbol))
		return false;
	has_own_optional = symbols_find_export(image, TAKES_OWN_OPTIONAL, &symbol);
	if (torch->reads_tensors || storage.count != 1 || storage.items[0] > UINT8_MAX ||
	    (has_own_optional && !symbols_find_export(image, PRINTS_FLOAT8, &symbol)))
		return true;
	offsets->of[OFFSET_TENSOR_DIMENSIONS] = find_dimensions(image, storage.items[0]);
	offsets->of[OFFSET_TENSOR_STORAGE] = storage.items[0];
	offsets->of[OFFSET_FLAG_IS_FIRST] = has_own_optional;
	torch->reads_tensors = offsets->of[OFFSET_TENSOR_DIMENSIONS] != 0;
	return true;
}

void torch_learn_tensors(struct image *image, struct recipe_offsets *offsets)
{
	learn(image, &(struct torch_state){}, offsets);
}

/* The names of classes are mangled, as RTTI has them. */
static void take_opaque_tensor(struct call_words *call, struct torch_tensor *tensor)
{
	char name[MAX_CLASS_NAME_BYTES] = "";
	uint64_t entries;

	space_read_constant(call->space, call_take(call), name, sizeof(name) - 1);
	entries = call_take(call);
	if (entries && (strcmp(name, "N2at16SparseTensorImplE") == 0 ||
			strcmp(name, "N2at19SparseCsrTensorImplE") == 0)) {
		tensor->layout = LAYOUT_SPARSE;
		tensor->stored_elements = entries - 1;
	} else if (strstr(name, "OpaqueTensorImpl") && !tensor->word.device) {
		tensor->layout = LAYOUT_DENSE; /* oneDNN's, in an order of its own */
	} else if (tensor->stored_elements) {
		tensor->layout = LAYOUT_OTHER; /* an empty tensor stays dense */
	}
}

/* Returns false if the recipe found no tensor where it looked. */
static bool take_tensor(struct call_words *call, struct torch_inputs *inputs,
			struct description *description)
{
	struct torch_tensor tensor = { .word.bits = call_take(call) };

	if (tensor.word.state == TENSOR_UNREADABLE ||
	    tensor.word.dimensions > TENSOR_MAX_DIMENSIONS)
		return false;
	for (size_t i = 0; i < tensor.word.dimensions; i++)
		tensor.sizes[i] = call_take(call);
	tensor.stored_elements = torch_elements_of(&tensor);
	if (tensor.word.state == TENSOR_OVERLAPPING)
		tensor.stored_elements = call_take(call);
	else if (tensor.word.state == TENSOR_OPAQUE)
		take_opaque_tensor(call, &tensor);
	else if (tensor.word.state == TENSOR_SIZELESS)
		tensor.layout = LAYOUT_SIZELESS;
	if (tensor.word.state != TENSOR_ABSENT)
		description_add_tensor(description, torch_type_name(tensor.word.type), tensor.sizes,
				       tensor.word.dimensions);
	description->is_on_device |= tensor.word.device;
	inputs->lacks_sizes |= tensor.layout == LAYOUT_SIZELESS;
	if (inputs->tensor_count < TORCH_MAX_TENSORS)
		inputs->tensors[inputs->tensor_count++] = tensor;
	return true;
}

static bool take_tensors(struct call_words *call, struct torch_inputs *inputs,
			 struct description *description)
{
	uint64_t count = call_take(call);

	for (uint64_t i = 0; i < MIN(count, RECIPE_LIST_ITEMS); i++) {
		if (!take_tensor(call, inputs, description))
			return false;
	}
	if (count > RECIPE_LIST_ITEMS)
		description->shape =
			reconcat(description->shape, description->shape ?: "", " ...", NULL);
	return true;
}

static void take_numbers(struct call_words *call, struct torch_inputs *inputs, size_t *taken,
			 int count)
{
	for (int i = 0; i < count; i++)
		inputs->numbers[(*taken)++ % TORCH_MAX_NUMBERS] = call_take(call);
}

static bool take_inputs(struct call_words *call, struct torch_inputs *inputs,
			struct description *description)
{
	size_t numbers = 0;
	bool is_whole = true;

	for (size_t i = 0; is_whole && i < RECIPE_MAX_STEPS && call->recipe->steps[i].kind; i++) {
		enum read_kind kind = call->recipe->steps[i].kind;

		if (kind == READ_TENSOR || kind == READ_OPTIONAL_TENSOR)
			is_whole = take_tensor(call, inputs, description);
		else if (kind == READ_TENSOR_LIST || kind == READ_TENSOR_LIST_AT)
			is_whole = take_tensors(call, inputs, description);
		else
			take_numbers(call, inputs, &numbers, kind == READ_INT_LIST ? 3 : 1);
	}
	return is_whole && !call->is_cut_short;
}

/* An embedding takes a table, which is its weights, and ids. A decoder's are [sequences,
 * positions]. */
static void describe_lookup(const struct recipe *recipe, const struct torch_inputs *inputs,
			    struct description *description)
{
	const struct torch_tensor *ids = &inputs->tensors[1];

	if (recipe->weights_step != 1 || inputs->tensor_count != 2 || ids->word.dimensions != 2)
		return;
	description->tokens = torch_elements_of(ids);
	description->flags = NODE_IS_LOOKUP | (ids->sizes[1] == 1 ? NODE_HAS_ONE_POSITION : 0);
}

static void describe(struct call_words *call, struct description *description)
{
	const struct torch_formula *formula = call->detail;
	const struct torch_state *torch = call->state;
	struct torch_inputs inputs = {};
	bool is_read = take_inputs(call, &inputs, description);

	if (!is_read || inputs.lacks_sizes) {
		free(description->shape);
		description->shape = NULL;
	} else {
		describe_lookup(call->recipe, &inputs, description);
	}
	if (!formula)
		return;
	if (!formula->count)
		description->work = formula->work;
	else if (!torch->reads_tensors)
		description->work = WORK_UNSUPPORTED;
	else if (!is_read)
		description->work = WORK_UNREADABLE;
	else
		description->work = torch_formula_apply(formula, &inputs, description);
}

void torch_describe_stack(struct call_words *call, const struct torch_formula *formula,
			  struct description *description)
{
	struct torch_inputs inputs = {};
	bool is_read = true;

	while (is_read && call->next < call->end)
		is_read = take_tensor(call, &inputs, description) && !call->is_cut_short;
	if (!is_read || inputs.lacks_sizes) {
		free(description->shape);
		description->shape = NULL;
	}
	/* An operator whose inputs were not read still has the work of those that it calls. */
	if (formula && !formula->count)
		description->work = formula->work;
	else if (formula && is_read)
		description->work = torch_formula_apply(formula, &inputs, description);
}

/* PyTorch tells its memory reporter of each block, whether or not anything is listening. */
static const struct tensor_allocator allocators[] = {
	{ "_ZN3c1025ProfiledCPUMemoryReporter3NewEPvm", CALL_BLOCK_METHOD },
	{ "_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv", CALL_FREE_METHOD },
	{},
};

const struct runtime torch_runtime = {
	.find_operators = find_operators,
	.learn = learn,
	.state_bytes = sizeof(struct torch_state),
	.describe = describe,
	.element_bytes = torch_type_bytes,
	.allocators = allocators,
	.large_library = TORCH_LIBRARY,
	.counts_back_ends = true,
	.gate = "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE",
};
