#include "runtimes/torch/torch_work.h"

#include <assert.h>

#define META_DEVICE 14 /* its tensors have shapes, and nothing is computed */
#define TYPE_INT32 3
#define TYPE_FLOAT4_PAIR 45
#define INPUT(index) (1U << (index))

static_assert(TORCH_MAX_TENSORS <= 32, "INPUT() gives each input a bit");

struct torch_count {
	uint64_t flops;
	uint64_t outputs;	  /* elements */
	uint64_t picked;	  /* elements of the first input, where it is one of the unread */
	unsigned int output_type; /* the first input's, unless the formula sets another */
	unsigned int unread;	  /* a bit for each input that the call has no use for */
	unsigned int sparse;	  /* a bit for the input that was counted by its stored entries */
};

/* In the order in which PyTorch promotes types. */
enum type_kind {
	KIND_BOOL,
	KIND_INTEGER,
	KIND_REAL,
	KIND_COMPLEX,
};

/* By c10::ScalarType. */
static const struct {
	const char *name;
	unsigned int bytes;
	enum type_kind kind;
} types[] = {
	{ "u8", 1, KIND_INTEGER },
	{ "i8", 1, KIND_INTEGER },
	{ "i16", 2, KIND_INTEGER },
	{ "i32", 4, KIND_INTEGER },
	{ "i64", 8, KIND_INTEGER },
	{ "f16", 2, KIND_REAL },
	{ "f32", 4, KIND_REAL },
	{ "f64", 8, KIND_REAL },
	{ "c32", 4, KIND_COMPLEX },
	{ "c64", 8, KIND_COMPLEX },
	{ "c128", 16, KIND_COMPLEX },
	{ "bool", 1, KIND_BOOL },
	{ "qi8", 1, KIND_INTEGER },
	{ "qu8", 1, KIND_INTEGER },
	{ "qi32", 4, KIND_INTEGER },
	{ "bf16", 2, KIND_REAL },
	[23] = { "f8e5m2", 1, KIND_REAL },
	{ "f8e4m3", 1, KIND_REAL },
	{ "f8e5m2uz", 1, KIND_REAL },
	{ "f8e4m3uz", 1, KIND_REAL },
	{ "u16", 2, KIND_INTEGER },
	{ "u32", 4, KIND_INTEGER },
	{ "u64", 8, KIND_INTEGER },
	[44] = { "f8e8m0", 1, KIND_REAL },
	[TYPE_FLOAT4_PAIR] = { "f4e2m1x2", 1, KIND_REAL },
	{ "bc32", 4, KIND_COMPLEX },
	{ "f8e5m3u", 1, KIND_REAL },
};

const char *torch_type_name(unsigned int type)
{
	return torch_type_bytes(type) ? types[type].name : "other";
}

unsigned int torch_type_bytes(unsigned int type)
{
	return type < ARRAY_SIZE(types) ? types[type].bytes : 0;
}

static enum type_kind kind_of(unsigned int type)
{
	return type < ARRAY_SIZE(types) ? types[type].kind : KIND_REAL;
}

/* The FLOPs of multiplying two of the tensor's elements, and adding the result to a sum. */
static uint64_t flops_per_term(const struct torch_tensor *tensor)
{
	if (tensor->word.type == TYPE_FLOAT4_PAIR)
		return 4;
	return kind_of(tensor->word.type) == KIND_COMPLEX ? 8 : 2;
}

static uint64_t product(const struct torch_tensor *tensor, size_t from, size_t to)
{
	uint64_t elements = 1;

	for (size_t i = from; i < MIN(to, tensor->word.dimensions); i++)
		elements *= tensor->sizes[i];
	return elements;
}

static bool is_present(const struct torch_tensor *tensor)
{
	return tensor->word.state != TENSOR_UNREADABLE && tensor->word.state != TENSOR_ABSENT;
}

uint64_t torch_elements_of(const struct torch_tensor *tensor)
{
	return is_present(tensor) ? product(tensor, 0, TENSOR_MAX_DIMENSIONS) : 0;
}

/* The size of a dimension, counting from 1 for the last. One that the tensor lacks has size 1. */
static uint64_t size_from_end(const struct torch_tensor *tensor, size_t place)
{
	return place <= tensor->word.dimensions ? tensor->sizes[tensor->word.dimensions - place]
						: 1;
}

/* factor is the index of the left operand. The right may be a vector, and one may be sparse. */
static bool count_product(const struct torch_inputs *inputs, uint64_t factor,
			  struct torch_count *count)
{
	const struct torch_tensor *left = &inputs->tensors[factor], *right = left + 1;
	uint64_t inner = size_from_end(left, 1),
		 columns = right->word.dimensions > 1 ? size_from_end(right, 1) : 1;
	uint64_t terms = torch_elements_of(left) * columns;

	if (!left->word.dimensions ||
	    inner != size_from_end(right, right->word.dimensions > 1 ? 2 : 1))
		return false;
	if (left->layout == LAYOUT_SPARSE) {
		terms = left->stored_elements * columns;
		count->sparse = INPUT(factor);
	} else if (right->layout == LAYOUT_SPARSE) {
		terms = size_from_end(left, 2) * right->stored_elements;
		count->sparse = INPUT(factor + 1);
	}
	count->flops = flops_per_term(left) * terms;
	count->outputs = product(left, 0, left->word.dimensions - 1) * columns;
	return true;
}

/* The products of a batch are added into one matrix. */
static bool count_summed_products(const struct torch_inputs *inputs, uint64_t factor,
				  struct torch_count *count)
{
	const struct torch_tensor *left = &inputs->tensors[factor], *right = left + 1;
	bool fits = count_product(inputs, factor, count);

	count->outputs = size_from_end(left, 2) * size_from_end(right, 1);
	return fits;
}

static bool count_integer_product(const struct torch_inputs *inputs, uint64_t factor,
				  struct torch_count *count)
{
	count->output_type = TYPE_INT32;
	return count_product(inputs, factor, count);
}

/* factor is how many weights are packed into each element of their tensor. */
static bool count_linear(const struct torch_inputs *inputs, uint64_t factor,
			 struct torch_count *count)
{
	const struct torch_tensor *input = &inputs->tensors[0], *weight = input + 1;

	if (weight->word.dimensions != 2 || size_from_end(input, 1) != weight->sizes[1] * factor)
		return false;
	count->flops = 2 * torch_elements_of(input) * weight->sizes[0];
	count->outputs = product(input, 0, input->word.dimensions - 1) * weight->sizes[0];
	return true;
}

/*
 * One layer in one direction. Each position meets the weights of the input and those of the state.
 * factor is 1, or 2 for the backward pass, whose results are the gradients of those three.
 */
static bool count_recurrent_layer(const struct torch_inputs *inputs, uint64_t factor,
				  struct torch_count *count)
{
	const struct torch_tensor *input = &inputs->tensors[0], *of_input = input + 1,
				  *of_state = input + 2;
	uint64_t positions = product(input, 0, 2);
	uint64_t weights = torch_elements_of(of_input) + torch_elements_of(of_state);

	if (input->word.dimensions != 3 || of_input->word.dimensions != 2 ||
	    of_state->word.dimensions != 2 || input->sizes[2] != of_input->sizes[1] ||
	    of_input->sizes[0] != of_state->sizes[0])
		return false;
	count->flops = 2 * factor * positions * weights;
	count->outputs =
		factor == 1 ? positions * of_state->sizes[1] : torch_elements_of(input) + weights;
	return true;
}

/* It reads a row of the table for each id. With factor 1 it sums them, in a bag for each offset. */
static bool count_lookup(const struct torch_inputs *inputs, uint64_t factor,
			 struct torch_count *count)
{
	const struct torch_tensor *table = &inputs->tensors[0], *ids = table + 1,
				  *offsets = table + 2;

	count->unread = INPUT(0);
	count->picked = torch_elements_of(ids) * table->sizes[1];
	count->flops = factor * count->picked;
	count->outputs = factor ? torch_elements_of(offsets) * table->sizes[1] : count->picked;
	return table->word.dimensions == 2 && is_present(ids);
}

/* The order of a convolution's lists, which have three numbers each. */
enum convolution_order {
	STRIDES_PADDINGS_DILATIONS, /* and then those of enum convolution_number */
	PADDINGS_STRIDES_DILATIONS,
	KERNEL_STRIDES_PADDINGS,
};

enum convolution_number {
	NUMBER_IS_TRANSPOSED = 9,
	NUMBER_OUTPUT_PADDINGS,
	NUMBER_GROUPS = NUMBER_OUTPUT_PADDINGS + 3,
	NUMBER_OUTPUT_MASK, /* of the backward pass */
};

static_assert(NUMBER_OUTPUT_MASK < TORCH_MAX_NUMBERS, "a convolution's numbers must fit");

/* Whether a backward pass is to give the gradient of its input (0), weight (1) or bias (2). */
static bool is_wanted(uint64_t output_mask, int gradient)
{
	return output_mask >> 8 * gradient & 0xff;
}

/*
 * Each weight is used once at each position of the output, or of the input if it is transposed.
 * The weight's sizes have the groups divided out already.
 */
static bool count_convolution(const struct torch_inputs *inputs, uint64_t factor,
			      struct torch_count *count)
{
	const struct torch_tensor *input = &inputs->tensors[0], *weight = input + 1;
	const uint64_t *strides = inputs->numbers + (factor == STRIDES_PADDINGS_DILATIONS ? 0 : 3);
	const uint64_t *paddings = factor == PADDINGS_STRIDES_DILATIONS ? strides - 3 : strides + 3;
	const uint64_t *dilations =
		factor == KERNEL_STRIDES_PADDINGS ? (uint64_t[]){ 1, 1, 1 } : inputs->numbers + 6;
	bool is_transposed =
		factor == STRIDES_PADDINGS_DILATIONS && inputs->numbers[NUMBER_IS_TRANSPOSED];
	uint64_t positions = input->sizes[0];

	if (weight->word.dimensions < 3 || weight->word.dimensions > 5 ||
	    input->word.dimensions != weight->word.dimensions)
		return false;
	for (size_t i = 0; i + 2 < weight->word.dimensions; i++) {
		uint64_t reach = dilations[i] * (weight->sizes[i + 2] - 1) + 1,
			 size = input->sizes[i + 2];

		if (!strides[i] || (!is_transposed && size + 2 * paddings[i] < reach))
			return false;
		if (is_transposed)
			positions *= (size - 1) * strides[i] + reach - 2 * paddings[i] +
				     inputs->numbers[NUMBER_OUTPUT_PADDINGS + i];
		else
			positions *= (size + 2 * paddings[i] - reach) / strides[i] + 1;
	}
	count->flops = flops_per_term(weight) * torch_elements_of(weight) *
		       (is_transposed ? input->sizes[0] * product(input, 2, 5) : positions);
	count->outputs =
		positions * (is_transposed ? weight->sizes[1] * inputs->numbers[NUMBER_GROUPS]
					   : weight->sizes[0]);
	return true;
}

/* Each term of the forward pass gives one to the input's gradient, and one to the weight's. */
static bool count_convolution_backward(const struct torch_inputs *inputs, uint64_t factor,
				       struct torch_count *count)
{
	const struct torch_tensor *gradient = &inputs->tensors[0], *input = gradient + 1,
				  *weight = gradient + 2;
	uint64_t mask = inputs->numbers[NUMBER_OUTPUT_MASK];
	uint64_t positions =
		input->sizes[0] *
		product(inputs->numbers[NUMBER_IS_TRANSPOSED] ? input : gradient, 2, 5);
	uint64_t forward_flops = flops_per_term(weight) * torch_elements_of(weight) * positions;

	if (weight->word.dimensions < 3 || input->word.dimensions != weight->word.dimensions)
		return false;
	count->flops = forward_flops * (is_wanted(mask, 0) + is_wanted(mask, 1));
	count->outputs = is_wanted(mask, 0) * torch_elements_of(input) +
			 is_wanted(mask, 1) * torch_elements_of(weight) +
			 is_wanted(mask, 2) * gradient->sizes[1];
	count->unread = (is_wanted(mask, 0) ? 0 : INPUT(2)) | (is_wanted(mask, 1) ? 0 : INPUT(1));
	return true;
}

enum attention_trait {
	ATTENTION_IS_BACKWARD = 1 << 0, /* its first input is the gradient */
	/* If it is causal and the lengths differ, versions disagree on which keys a query sees. */
	ATTENTION_IS_FLASH = 1 << 1,
};

/* In causal attention, the query at position i sees only the keys up to that position. */
static uint64_t count_scores(uint64_t queries, uint64_t keys, bool is_causal)
{
	uint64_t limited = is_causal ? MIN(queries, keys) : 0;

	return limited * (limited + 1) / 2 + (queries - limited) * keys;
}

/* Heads that share their keys still compute their own scores, so only the query's heads count. */
static bool count_attention(const struct torch_inputs *inputs, uint64_t factor,
			    struct torch_count *count)
{
	bool is_backward = factor & ATTENTION_IS_BACKWARD, is_causal = inputs->numbers[0];
	const struct torch_tensor *query = &inputs->tensors[is_backward ? 1 : 0], *key = query + 1,
				  *value = query + 2;
	uint64_t queries = size_from_end(query, 2), keys = size_from_end(key, 2);
	uint64_t width = size_from_end(query, 1), value_width = size_from_end(value, 1);
	uint64_t heads = product(query, 0, query->word.dimensions - 2);
	uint64_t scores = heads * count_scores(queries, keys, is_causal);

	if (query->word.dimensions < 3 || width != size_from_end(key, 1) ||
	    keys != size_from_end(value, 2) ||
	    (factor & ATTENTION_IS_FLASH && is_causal && queries != keys))
		return false;
	if (is_backward) {
		/* It computes the scores again, and then four gradients. */
		count->flops = 2 * scores * (3 * width + 2 * value_width);
		count->outputs = torch_elements_of(query) + torch_elements_of(key) +
				 torch_elements_of(value);
	} else {
		count->flops = 2 * scores * (width + value_width);
		count->outputs = heads * queries * value_width;
	}
	return true;
}

static bool count_first(const struct torch_inputs *inputs, uint64_t factor,
			struct torch_count *count)
{
	count->outputs = torch_elements_of(&inputs->tensors[0]);
	count->flops = factor * count->outputs;
	return true;
}

static bool count_no_output(const struct torch_inputs *inputs, uint64_t factor,
			    struct torch_count *count)
{
	count->flops = factor * torch_elements_of(&inputs->tensors[0]);
	return true;
}

/* Batch norm's first flag says whether it computes the batch's own statistics. */
static bool count_batch_norm(const struct torch_inputs *inputs, uint64_t factor,
			     struct torch_count *count)
{
	return count_first(inputs, inputs->numbers[0] ? factor : 2, count);
}

/* Without the input's gradient, a norm only normalises each element again and adds to two sums. */
static bool count_norm_backward(const struct torch_inputs *inputs, uint64_t factor,
				struct torch_count *count)
{
	return is_wanted(inputs->numbers[0], 0) ? count_first(inputs, factor, count)
						: count_no_output(inputs, 5, count);
}

/* The widest type of the highest kind, among the inputs that are not scalars. */
static unsigned int promoted_type(const struct torch_inputs *inputs)
{
	const struct torch_tensor *best = &inputs->tensors[0];

	for (size_t i = 1; i < inputs->tensor_count; i++) {
		const struct torch_tensor *tensor = &inputs->tensors[i];

		if (FIRST_OF(COMPARE(tensor->word.dimensions > 0, best->word.dimensions > 0),
			     COMPARE(kind_of(tensor->word.type), kind_of(best->word.type)),
			     COMPARE(torch_type_bytes(tensor->word.type),
				     torch_type_bytes(best->word.type))) > 0 &&
		    tensor->word.dimensions)
			best = tensor;
	}
	return best->word.type;
}

static bool count_broadcast(const struct torch_inputs *inputs, uint64_t factor,
			    struct torch_count *count)
{
	count->outputs = 1;
	for (size_t place = 1; place <= TENSOR_MAX_DIMENSIONS; place++) {
		uint64_t size = 1;

		for (size_t i = 0; i < inputs->tensor_count && size == 1; i++)
			size = size_from_end(&inputs->tensors[i], place);
		count->outputs *= size;
	}
	count->flops = factor * count->outputs;
	count->output_type = promoted_type(inputs);
	return true;
}

static const struct torch_formula formulas[] = {
	{ " mm bmm mv dot vdot _scaled_mm _scaled_mm_v2 ", count_product, 0, WORK_FORMULA },
	{ " _int_mm ", count_integer_product, 0, WORK_FORMULA },
	{ " addmm baddbmm addmv _addmm_activation ", count_product, 1, WORK_FORMULA },
	{ " addbmm ", count_summed_products, 1, WORK_FORMULA },
	{ " mkldnn_linear _weight_int8pack_mm ", count_linear, 1, WORK_FORMULA },
	{ " _weight_int4pack_mm_for_cpu ", count_linear, 2, WORK_FORMULA },
	{ " mkldnn_rnn_layer ", count_recurrent_layer, 1, WORK_FORMULA },
	{ " mkldnn_rnn_layer_backward ", count_recurrent_layer, 2, WORK_FORMULA },
	{ " embedding ", count_lookup, 0, WORK_MOVES, .reads_part = true },
	{ " _embedding_bag _embedding_bag_forward_only ", count_lookup, 1, WORK_FORMULA,
	  .reads_part = true },
	{ " _transform_bias_rescale_qkv ", count_first, 1, WORK_FORMULA },
	{ " convolution _convolution ", count_convolution, STRIDES_PADDINGS_DILATIONS, WORK_FORMULA,
	  NUMBERS_ALL },
	{ " mkldnn_convolution cudnn_convolution ", count_convolution, PADDINGS_STRIDES_DILATIONS,
	  WORK_FORMULA, NUMBERS_ALL },
	{ " _slow_conv2d_forward ", count_convolution, KERNEL_STRIDES_PADDINGS, WORK_FORMULA,
	  NUMBERS_ALL },
	{ " convolution_backward ", count_convolution_backward, 0, WORK_FORMULA, NUMBERS_ALL },
	{ " _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention "
	  "_scaled_dot_product_cudnn_attention ",
	  count_attention, 0, WORK_FORMULA, NUMBERS_CAUSAL_FLAG },
	{ " _scaled_dot_product_flash_attention_for_cpu_backward "
	  "_scaled_dot_product_efficient_attention_backward "
	  "_scaled_dot_product_cudnn_attention_backward ",
	  count_attention, ATTENTION_IS_BACKWARD, WORK_FORMULA, NUMBERS_CAUSAL_FLAG },
	{ " _scaled_dot_product_flash_attention ", count_attention, ATTENTION_IS_FLASH,
	  WORK_FORMULA, NUMBERS_CAUSAL_FLAG },
	{ " _scaled_dot_product_flash_attention_backward ", count_attention,
	  ATTENTION_IS_FLASH | ATTENTION_IS_BACKWARD, WORK_FORMULA, NUMBERS_CAUSAL_FLAG },
	{ " native_layer_norm native_group_norm ", count_first, 7, WORK_FORMULA },
	{ " native_batch_norm ", count_batch_norm, 7, WORK_FORMULA, NUMBERS_ALL },
	{ " _fused_rms_norm ", count_first, 4, WORK_FORMULA },
	{ " native_layer_norm_backward native_group_norm_backward native_batch_norm_backward ",
	  count_norm_backward, 12, WORK_FORMULA, NUMBERS_OUTPUT_MASK },
	{ " _softmax _log_softmax _safe_softmax _masked_softmax ", count_first, 5, WORK_FORMULA },
	{ " _softmax_backward_data _log_softmax_backward_data ", count_first, 4, WORK_FORMULA },
	{ " add sub rsub mul div neg abs pow sqrt rsqrt exp log tanh sigmoid erf sin cos "
	  "reciprocal relu gelu silu leaky_relu hardtanh hardswish clamp clamp_min clamp_max "
	  "maximum minimum threshold_backward gelu_backward silu_backward tanh_backward "
	  "sigmoid_backward ",
	  count_broadcast, 1, WORK_FORMULA },
	{ " addcmul addcdiv lerp ", count_broadcast, 3, WORK_FORMULA },
	{ " sum mean ", count_no_output, 1, WORK_FORMULA },
	{ " copy fill zero ", count_no_output, 0, WORK_MOVES },
	{ " linear matmul einsum tensordot outer conv1d conv2d conv3d conv_transpose1d "
	  "conv_transpose2d conv_transpose3d thnn_conv2d scaled_dot_product_attention "
	  "_scaled_dot_product_attention_math _fused_sdp_choice layer_norm group_norm rms_norm "
	  "batch_norm _batch_norm_impl_index softmax log_softmax dropout clone "
	  "zeros zeros_like ones ones_like full cat stack index_select embedding_bag "
	  "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell bilinear "
	  "_trilinear _native_multi_head_attention _transformer_encoder_layer_fwd unsafe_split "
	  "unsafe_chunk resize_as scalar_tensor cudnn_is_acceptable ",
	  .work = WORK_DELEGATES },
};

bool torch_is_listed(const char *list, const char *name)
{
	scoped(memory) char *word = concat(" ", name, " ", NULL);

	return strstr(list, word) != NULL;
}

const struct torch_formula *torch_formula_of(const char *name)
{
	size_t length = strlen(name);
	scoped(memory) char *plain = xstrndup(name, name[length - 1] == '_' ? length - 1 : length);

	for (size_t i = 0; i < ARRAY_SIZE(formulas); i++) {
		if (torch_is_listed(formulas[i].operators, plain))
			return &formulas[i];
	}
	return NULL;
}

static bool is_countable(const struct torch_inputs *inputs, unsigned int sparse)
{
	for (size_t i = 0; i < inputs->tensor_count; i++) {
		const struct torch_tensor *tensor = &inputs->tensors[i];

		if ((tensor->layout != LAYOUT_DENSE && !(sparse & INPUT(i))) ||
		    tensor->word.device == META_DEVICE)
			return false;
	}
	return true;
}

enum op_work torch_formula_apply(const struct torch_formula *formula,
				 const struct torch_inputs *inputs, struct description *description)
{
	struct torch_count count = { .output_type = inputs->tensors[0].word.type };
	bool fits = formula->count(inputs, formula->factor, &count);
	uint64_t bytes = (count.outputs + count.picked) * torch_type_bytes(count.output_type);

	if (!is_countable(inputs, count.sparse))
		return WORK_NOT_DENSE;
	if (!fits || !is_present(&inputs->tensors[0]))
		return WORK_UNREADABLE;
	for (size_t i = 0; i < inputs->tensor_count; i++) {
		const struct torch_tensor *tensor = &inputs->tensors[i];

		if (!torch_type_bytes(tensor->word.type))
			return WORK_UNREADABLE;
		if (!(count.unread & INPUT(i)))
			bytes += tensor->stored_elements * torch_type_bytes(tensor->word.type);
	}
	description->flops = count.flops;
	/* How much of the dense operand is read depends on where the stored entries are. */
	if (count.sparse)
		return WORK_FLOPS_ONLY;
	/* A product of no rows, as an idle expert of a mixture has, does not read its weights. */
	if (count.flops || count.outputs || formula->work == WORK_MOVES)
		description->bytes = bytes;
	return formula->work;
}
