/* BLAS, under its C and Fortran names: OpenBLAS, MKL, and the renamed copies in Python wheels. */
#include "runtimes/runtime.h"

enum routine_kind {
	GEMM, /* m, n, k */
	GEMV, /* m, n */
	SYRK, /* n, k */
	DOT,  /* n */
};

static const struct routine {
	const char *name;
	const char *type;
	enum routine_kind kind;
	unsigned int bytes;
	unsigned int first_size; /* its index among the Fortran function's arguments */
	unsigned int sizes;
} routines[] = {
	{ "sgemm", "f32", GEMM, 4, 2, 3 }, { "dgemm", "f64", GEMM, 8, 2, 3 },
	{ "cgemm", "c64", GEMM, 8, 2, 3 }, { "zgemm", "c128", GEMM, 16, 2, 3 },
	{ "sgemv", "f32", GEMV, 4, 1, 2 }, { "dgemv", "f64", GEMV, 8, 1, 2 },
	{ "ssyrk", "f32", SYRK, 4, 2, 2 }, { "dsyrk", "f64", SYRK, 8, 2, 2 },
	{ "sdot", "f32", DOT, 4, 0, 1 },   { "ddot", "f64", DOT, 8, 0, 1 },
};

/* Prefixes and suffixes of the names. "64_" takes 64-bit sizes, whose low half is enough. */
static const char *const decorations[][2] = {
	{ "", "" }, { "", "64_" }, { "scipy_", "" }, { "scipy_", "64_" }
};

static void offer(struct image *image, const struct routine *routine, bool is_fortran,
		  const char *const *decoration, operator_vec *found)
{
	scoped(memory) char *name =
		concat(is_fortran ? "" : "cblas_", routine->name, is_fortran ? "_" : "", NULL);
	scoped(memory) char *symbol = concat(decoration[0], name, decoration[1], NULL);
	struct operator_function function = { name, symbol, .placing = PLACE_SPAN,
					      .detail = routine,
					      .recipe.flags =
						      RECIPE_IS_LIBRARY | RECIPE_HIDES_LIBRARIES };
	unsigned int first = routine->first_size;

	/* PyTorch calls the Fortran functions. The C ones take a layout first, but for dot. */
	if (is_fortran)
		function.traits = OPERATOR_IS_BACK_END;
	else if (routine->kind != DOT)
		first++;
	for (unsigned int i = 0; i < routine->sizes; i++)
		function.recipe.steps[i] =
			(struct recipe_step){ is_fortran ? READ_INT_AT : READ_INT, first + i };
	runtime_offer_export(image, symbol, function, found);
}

/* MKL's dispatcher jumps on to one of its interface libraries, where the call is seen. */
static void find_operators(struct image *image, operator_vec *found)
{
	if (starts_with(image->name, "libmkl_rt") || starts_with(image->name, "libtorch") ||
	    (!strstr(image->name, "blas") && !strstr(image->name, "mkl_") &&
	     !strstr(image->name, "blis") && !image->has_loader))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(routines); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(decorations); j++) {
			offer(image, &routines[i], false, decorations[j], found);
			offer(image, &routines[i], true, decorations[j], found);
		}
	}
}

static void describe(struct call_words *call, struct description *description)
{
	const struct routine *routine = call->detail;
	__u64 sizes[3] = {};

	for (unsigned int i = 0; i < routine->sizes; i++)
		sizes[i] = call_take(call);
	if (call->is_cut_short) {
		description->work = WORK_UNREADABLE;
	} else if (routine->kind == SYRK) {
		/* It computes one triangle of the product of a matrix and its transpose. */
		description->work = WORK_FORMULA;
		description->flops = sizes[0] * (sizes[0] + 1) * sizes[1];
		description->bytes =
			(sizes[0] * sizes[1] + sizes[0] * (sizes[0] + 1) / 2) * routine->bytes;
		description_add_tensor(description, routine->type, sizes, 2);
	} else if (routine->kind == GEMM) {
		description_set_product(routine->type, routine->bytes, sizes, description);
	} else if (routine->kind == GEMV) {
		description_set_product(routine->type, routine->bytes,
					(__u64[]){ sizes[0], 1, sizes[1] }, description);
	} else {
		description_set_product(routine->type, routine->bytes, (__u64[]){ 1, 1, sizes[0] },
					description);
	}
}

const struct runtime blas_runtime = { .find_operators = find_operators, .describe = describe };
