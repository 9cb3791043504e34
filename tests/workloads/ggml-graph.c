/*
 * Runs a small graph five times on ggml's CPU back end: a norm and its scaling, which ggml fuses,
 * between two additions; attention with a mask and without; and a copy of each type of tensor.
 * It prints each type's name, and the bytes that ggml says the copied tensor has.
 */
#include <ggml-cpu.h>
#include <ggml.h>

#include "workload.h"

#define WIDTH 1024
#define ROWS 64
#define HEAD_WIDTH 32
#define QUERIES 64
#define KEYS 256

static struct ggml_tensor *matrix(struct ggml_context *context, enum ggml_type type, int columns,
				  int rows)
{
	struct ggml_tensor *tensor = ggml_new_tensor_2d(context, type, columns, rows);

	memset(tensor->data, 0, ggml_nbytes(tensor));
	return tensor;
}

static struct ggml_tensor *normalise(struct ggml_context *context)
{
	struct ggml_tensor *input = matrix(context, GGML_TYPE_F32, WIDTH, ROWS);
	struct ggml_tensor *normed = ggml_rms_norm(context, ggml_add(context, input, input), 1e-5F);
	struct ggml_tensor *scaled =
		ggml_mul(context, normed, matrix(context, GGML_TYPE_F32, WIDTH, 1));

	return ggml_add(context, ggml_set_name(scaled, "scaled"), input);
}

static struct ggml_tensor *attend(struct ggml_context *context, struct ggml_tensor *mask)
{
	return ggml_set_name(
		ggml_flash_attn_ext(context, matrix(context, GGML_TYPE_F32, HEAD_WIDTH, QUERIES),
				    matrix(context, GGML_TYPE_F16, HEAD_WIDTH, KEYS),
				    matrix(context, GGML_TYPE_F16, HEAD_WIDTH, KEYS), mask, 1, 0,
				    0),
		mask ? "masked" : "unmasked");
}

int main(void)
{
	struct ggml_context *context = ggml_init((struct ggml_init_params){ .mem_size = 64 << 20 });
	struct ggml_cgraph *graph = ggml_new_graph(context);

	ggml_build_forward_expand(graph, normalise(context));
	ggml_build_forward_expand(graph, attend(context, NULL));
	ggml_build_forward_expand(graph,
				  attend(context, matrix(context, GGML_TYPE_F16, KEYS, QUERIES)));
	for (enum ggml_type type = 0; type < GGML_TYPE_COUNT; type++) {
		struct ggml_tensor *copy;

		if (!ggml_blck_size(type)) /* it has been removed */
			continue;
		copy = ggml_cont(context, matrix(context, type, WIDTH, 2));
		ggml_build_forward_expand(graph, ggml_set_name(copy, ggml_type_name(type)));
		printf("%s %zu\n", ggml_type_name(type), ggml_nbytes(copy));
	}
	for (int i = 0; i < 5; i++)
		ggml_graph_compute_with_ctx(context, graph, 2);
	return 0;
}
