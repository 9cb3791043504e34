/* 5 calls of oneDNN's sgemm, of 2 x 30 x 40 x 50 FLOPs each, and 7 of a ReLU primitive. */
#include <oneapi/dnnl/dnnl.h>

static float a[30 * 50], b[50 * 40], c[30 * 40];

int main(void)
{
	dnnl_primitive_desc_t described;
	dnnl_eltwise_desc_t relu;
	dnnl_primitive_t primitive;
	dnnl_memory_desc_t layout;
	dnnl_memory_t memory;
	dnnl_engine_t engine;
	dnnl_stream_t stream;
	unsigned int failures = 0;

	for (int i = 0; i < 5; i++)
		failures += dnnl_sgemm('N', 'N', 30, 40, 50, 1, a, 50, b, 40, 0, c, 40);
	dnnl_engine_create(&engine, dnnl_cpu, 0);
	dnnl_stream_create(&stream, engine, dnnl_stream_default_flags);
	dnnl_memory_desc_init_by_tag(&layout, 2, (dnnl_dims_t){ 30, 40 }, dnnl_f32, dnnl_ab);
	dnnl_memory_create(&memory, &layout, engine, c);
	dnnl_eltwise_forward_desc_init(&relu, dnnl_forward_inference, dnnl_eltwise_relu, &layout, 0,
				       0);
	dnnl_primitive_desc_create(&described, &relu, NULL, engine, NULL);
	dnnl_primitive_create(&primitive, described);
	for (int i = 0; i < 7; i++)
		failures += dnnl_primitive_execute(
			primitive, stream, 2,
			(dnnl_exec_arg_t[]){ { DNNL_ARG_SRC, memory }, { DNNL_ARG_DST, memory } });
	return failures != 0;
}
