#include "frameworks/torch_work.h"

#define UNFIT UINT64_MAX
#define META_DEVICE 14 /* its tensors have shapes, and nothing is computed */

/* By c10::ScalarType. */
static const struct {
	const char *name;
	unsigned int bytes;
} types[] = {
	{ "u8", 1 },
	{ "i8", 1 },
	{ "i16", 2 },
	{ "i32", 4 },
	{ "i64", 8 },
	{ "f16", 2 },
	{ "f32", 4 },
	{ "f64", 8 },
	{ "c32", 4 },
	{ "c64", 8 },
	{ "c128", 16 },
	{ "bool", 1 },
	{ "qi8", 1 },
	{ "qu8", 1 },
	{ "qi32", 4 },
	{ "bf16", 2 },
	[23] = { "f8e5m2", 1 },
	{ "f8e4m3", 1 },
	{ "f8e5m2uz", 1 },
	{ "f8e4m3uz", 1 },
	{ "u16", 2 },
	{ "u32", 4 },
	{ "u64", 8 },
};

const char *torch_type_name(unsigned int type)
{
	return torch_type_bytes(type) ? types[type].name : "other";
}

unsigned int torch_type_bytes(unsigned int type)
{
	return type < ARRAY_SIZE(types) ? types[type].bytes : 0;
}

static uint64_t product(const struct torch_tensor *tensor, size_t from, size_t to)
{
	uint64_t elements = 1;

	for (size_t i = from; i < MIN(to, tensor->word.dimensions); i++)
		elements *= tensor->sizes[i];
	return elements;
}

static uint64_t elements_of(const struct torch_tensor *tensor)
{
	return tensor->word.state == TENSOR_PRESENT ? product(tensor, 0, TENSOR_MAX_DIMENSIONS) : 0;
}

/* 1 is the last. A dimension that it lacks has size 1. */
static uint64_t size_from_end(const struct torch_tensor *tensor, size_t place)
{
	return place <= tensor->word.dimensions ? tensor->sizes[tensor->word.dimensions - place]
						: 1;
}

/* factor is the index of the left operand. The right may be a vector. */
static uint64_t count_product(const struct torch_inputs *inputs, uint64_t factor, uint64_t *flops)
{
	const struct torch_tensor *left = &inputs->tensors[factor], *right = left + 1;
	uint64_t inner = size_from_end(left, 1),
		 columns = right->word.dimensions > 1 ? size_from_end(right, 1) : 1;

	if (!left->word.dimensions ||
	    inner != size_from_end(right, right->word.dimensions > 1 ? 2 : 1))
		return UNFIT;
	*flops = 2 * elements_of(left) * columns;
	return product(left, 0, left->word.dimensions - 1) * columns;
}

static uint64_t count_linear(const struct torch_inputs *inputs, uint64_t factor, uint64_t *flops)
{
	const struct torch_tensor *input = &inputs->tensors[0], *weight = input + 1;

	if (weight->word.dimensions != 2 || size_from_end(input, 1) != weight->sizes[1])
		return UNFIT;
	*flops = 2 * elements_of(input) * weight->sizes[0];
	return product(input, 0, input->word.dimensions - 1) * weight->sizes[0];
}

/* The order of a convolution's lists, which have three numbers each. */
enum convolution_order {
	STRIDES_PADDINGS_DILATIONS, /* and then whether it is transposed */
	PADDINGS_STRIDES_DILATIONS,
	KERNEL_STRIDES_PADDINGS,
};

static uint64_t count_convolution(const struct torch_inputs *inputs, uint64_t factor,
				  uint64_t *flops)
{
	const struct torch_tensor *input = &inputs->tensors[0], *weight = input + 1;
	const uint64_t *strides = inputs->numbers + (factor == STRIDES_PADDINGS_DILATIONS ? 0 : 3);
	const uint64_t *paddings = factor == PADDINGS_STRIDES_DILATIONS ? strides - 3 : strides + 3;
	const uint64_t *dilations =
		factor == KERNEL_STRIDES_PADDINGS ? (uint64_t[]){ 1, 1, 1 } : inputs->numbers + 6;
	bool is_transposed = factor == STRIDES_PADDINGS_DILATIONS && inputs->numbers[9];
	uint64_t positions = input->sizes[0];

	if (weight->word.dimensions < 3 || weight->word.dimensions > 5 ||
	    input->word.dimensions != weight->word.dimensions)
		return UNFIT;
	for (size_t i = 0; i + 2 < weight->word.dimensions; i++) {
		uint64_t reach = dilations[i] * (weight->sizes[i + 2] - 1) + 1,
			 size = input->sizes[i + 2];

		if (!strides[i] || (!is_transposed && size + 2 * paddings[i] < reach))
			return UNFIT;
		positions *= is_transposed ? (size - 1) * strides[i] + reach - 2 * paddings[i]
					   : (size + 2 * paddings[i] - reach) / strides[i] + 1;
	}
	*flops = 2 * elements_of(weight) *
		 (is_transposed ? input->sizes[0] * product(input, 2, 5) : positions);
	return positions * weight->sizes[is_transposed];
}

/* As torch.utils.flop_counter does, the weights' gradient is counted as if there were one group. */
static uint64_t count_convolution_backward(const struct torch_inputs *inputs, uint64_t factor,
					   uint64_t *flops)
{
	const struct torch_tensor *gradient = &inputs->tensors[0], *input = gradient + 1,
				  *weight = gradient + 2;
	bool wants_input = inputs->numbers[10] & 0xff,
	     wants_weight = inputs->numbers[10] >> 8 & 0xff;
	uint64_t positions = input->sizes[0] * product(inputs->numbers[9] ? input : gradient, 2, 5);

	if (weight->word.dimensions < 3 || input->word.dimensions != weight->word.dimensions)
		return UNFIT;
	*flops = 2 * positions *
		 (wants_input * elements_of(weight) +
		  wants_weight * product(weight, 2, 5) * input->sizes[1] * gradient->sizes[1]);
	return wants_input * elements_of(input) + wants_weight * elements_of(weight);
}

/* factor is 1 for the backward pass, whose first input is the gradient. */
static uint64_t count_attention(const struct torch_inputs *inputs, uint64_t factor, uint64_t *flops)
{
	const struct torch_tensor *query = &inputs->tensors[factor], *key = query + 1,
				  *value = query + 2;
	uint64_t queries = product(query, 0, query->word.dimensions - 1),
		 scores = queries * size_from_end(key, 2);
	uint64_t width = size_from_end(query, 1), value_width = size_from_end(value, 1);

	if (query->word.dimensions < 3 || width != size_from_end(key, 1) ||
	    size_from_end(key, 2) != size_from_end(value, 2))
		return UNFIT;
	*flops = 2 * scores * (factor ? 3 * width + 2 * value_width : width + value_width);
	return factor ? elements_of(query) + elements_of(key) + elements_of(value)
		      : queries * value_width;
}

static uint64_t count_first(const struct torch_inputs *inputs, uint64_t factor, uint64_t *flops)
{
	*flops = factor * elements_of(&inputs->tensors[0]);
	return elements_of(&inputs->tensors[0]);
}

/* Its first number says whether it takes the batch's own statistics. */
static uint64_t count_batch_norm(const struct torch_inputs *inputs, uint64_t factor,
				 uint64_t *flops)
{
	return count_first(inputs, inputs->numbers[0] ? factor : 2, flops);
}

static uint64_t count_broadcast(const struct torch_inputs *inputs, uint64_t factor, uint64_t *flops)
{
	uint64_t elements = 1;

	for (size_t place = 1; place <= TENSOR_MAX_DIMENSIONS; place++) {
		uint64_t size = 1;

		for (size_t i = 0; i < inputs->tensor_count; i++)
			size = size == 1 ? size_from_end(&inputs->tensors[i], place) : size;
		elements *= size;
	}
	*flops = factor * elements;
	return elements;
}

static uint64_t count_no_output(const struct torch_inputs *inputs, uint64_t factor, uint64_t *flops)
{
	count_first(inputs, factor, flops);
	return 0;
}

static const struct torch_formula formulas[] = {
	{ " mm bmm mv dot vdot _int_mm _scaled_mm ", count_product, 0, WORK_FORMULA },
	{ " addmm baddbmm addbmm addmv _addmm_activation ", count_product, 1, WORK_FORMULA },
	{ " mkldnn_linear ", count_linear, 0, WORK_FORMULA },
	{ " convolution _convolution ", count_convolution, STRIDES_PADDINGS_DILATIONS, WORK_FORMULA,
	  true },
	{ " mkldnn_convolution cudnn_convolution ", count_convolution, PADDINGS_STRIDES_DILATIONS,
	  WORK_FORMULA, true },
	{ " _slow_conv2d_forward ", count_convolution, KERNEL_STRIDES_PADDINGS, WORK_FORMULA,
	  true },
	{ " convolution_backward ", count_convolution_backward, 0, WORK_FORMULA,
	  .needs_numbers = true },
	{ " _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention "
	  "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention ",
	  count_attention, 0, WORK_FORMULA },
	{ " _scaled_dot_product_flash_attention_for_cpu_backward "
	  "_scaled_dot_product_flash_attention_backward "
	  "_scaled_dot_product_efficient_attention_backward "
	  "_scaled_dot_product_cudnn_attention_backward ",
	  count_attention, 1, WORK_FORMULA },
	{ " native_layer_norm native_group_norm ", count_first, 7, WORK_FORMULA },
	{ " native_batch_norm ", count_batch_norm, 7, WORK_FORMULA, true },
	{ " _fused_rms_norm ", count_first, 4, WORK_FORMULA },
	{ " native_layer_norm_backward native_group_norm_backward native_batch_norm_backward ",
	  count_first, 12, WORK_FORMULA },
	{ " _softmax _log_softmax ", count_first, 5, WORK_FORMULA },
	{ " _softmax_backward_data _log_softmax_backward_data ", count_first, 4, WORK_FORMULA },
	{ " add sub rsub mul div neg abs pow sqrt rsqrt exp log tanh sigmoid erf sin cos "
	  "reciprocal relu gelu silu "
	  "leaky_relu hardtanh hardswish clamp clamp_min clamp_max maximum minimum "
	  "threshold_backward gelu_backward "
	  "silu_backward tanh_backward sigmoid_backward ",
	  count_broadcast, 1, WORK_FORMULA },
	{ " addcmul addcdiv lerp ", count_broadcast, 3, WORK_FORMULA },
	{ " sum mean ", count_no_output, 1, WORK_FORMULA },
	{ " copy fill zero ", count_no_output, 0, WORK_MOVES },
	{ " linear matmul einsum tensordot outer conv1d conv2d conv3d conv_transpose1d "
	  "conv_transpose2d conv_transpose3d thnn_conv2d "
	  "scaled_dot_product_attention _scaled_dot_product_attention_math _fused_sdp_choice "
	  "layer_norm group_norm rms_norm "
	  "batch_norm _batch_norm_impl_index softmax log_softmax _safe_softmax dropout clone "
	  "zeros zeros_like "
	  "ones ones_like full cat stack embedding index_select ",
	  .work = WORK_DELEGATES },
};

bool torch_is_listed(const char *list, const char *name)
{
	scoped(memory) char *word = concat(" ", name, " ", NULL);

	return strstr(list, word) != NULL;
}

const struct torch_formula *torch_formula_of(const char *name)
{
	scoped(memory) char *twin = xstrndup(name, strlen(name) - (name[strlen(name) - 1] == '_'));

	for (size_t i = 0; i < ARRAY_SIZE(formulas); i++) {
		if (torch_is_listed(formulas[i].operators, twin))
			return &formulas[i];
	}
	return NULL;
}

void torch_formula_apply(const struct torch_formula *formula, const struct torch_inputs *inputs,
			 struct description *description)
{
	const struct torch_tensor *first = &inputs->tensors[0];
	uint64_t outputs = formula->count(inputs, formula->factor, &description->flops);

	if (outputs == UNFIT || first->word.state != TENSOR_PRESENT)
		return;
	description->bytes = outputs * torch_type_bytes(first->word.type);
	for (size_t i = 0; i < inputs->tensor_count; i++) {
		const struct torch_tensor *tensor = &inputs->tensors[i];

		if (!torch_type_bytes(tensor->word.type) || tensor->word.device == META_DEVICE)
			return;
		description->bytes += elements_of(tensor) * torch_type_bytes(tensor->word.type);
	}
	description->work = formula->work;
}
