/* PyTorch: every unboxed call of an operator passes through at::_ops::NAME_OVERLOAD::call. */
#include <ctype.h>

#include "frameworks/framework.h"

#define CALL_PREFIX "_ZN2at4_ops"
#define CALL_SUFFIX "4callE"
#define NAMESPACE "aten::"
#define NAME_MAX_BYTES 128
#define WINDOW_BYTES (1 << 20)

static const char metadata_operators[] =
	" alias as_strided as_strided_ chunk conj data detach detach_ diagonal empty empty_like "
	"empty_strided expand expand_as flatten is_complex is_floating_point is_nonzero "
	"is_same_size "
	"item lift_fresh movedim narrow new_empty new_empty_strided numpy_T output_nr permute "
	"reshape "
	"reshape_as resize_ resolve_conj resolve_neg result_type select set_ size slice split "
	"split_with_sizes squeeze squeeze_ stride t t_ to transpose transpose_ type_as unbind "
	"unflatten unfold unsqueeze unsqueeze_ view view_as _local_scalar_dense _reshape_alias "
	"_unsafe_view _has_compatible_shallow_copy_type _version is_leaf mT contiguous ";

static const char essential_overloads[] =
	" addmm mm bmm convolution convolution_backward layer_norm softmax_int "
	"scaled_dot_product_attention ";

struct scan {
	struct table names; /* every "aten::NAME" among the library's strings, without "aten::" */
	operator_visitor *visit;
	void *context;
};

static bool is_listed(const char *list, const char *name)
{
	scoped(memory) char *word = string_printf(" %s ", name);

	return strstr(list, word) != NULL;
}

static void add_names(struct table *names, const char *window, size_t size_bytes)
{
	const char *end = window + size_bytes;

	for (const char *at = window; (at = memmem(at, end - at, NAMESPACE, strlen(NAMESPACE)));) {
		const char *name = at += strlen(NAMESPACE);

		while (at < end && (isalnum((unsigned char)*at) || *at == '_'))
			at++;
		if (at < end && !*at)
			table_get_bytes(names, name, at - name, 0);
	}
}

/* A symbol joins the name and the overload with "_", and only the names can tell them apart. */
static void read_names(const struct image *image, struct table *names)
{
	uint64_t size_bytes =
		MIN(image->sections[SECTION_CONSTANTS].size_bytes, IMAGE_MAX_SECTION_BYTES);
	scoped(memory) char *window = xmalloc(WINDOW_BYTES);

	for (uint64_t done = 0; done < size_bytes; done += WINDOW_BYTES - NAME_MAX_BYTES) {
		ssize_t got = pread(image->fd, window, MIN(WINDOW_BYTES, size_bytes - done),
				    (off_t)(image->sections[SECTION_CONSTANTS].offset + done));

		add_names(names, window, MAX(got, 0));
	}
}

/* The longest name that leaves nothing or "_OVERLOAD": add__Tensor is add_, add_Tensor is add. */
static size_t name_length(const struct table *names, const char *overload)
{
	/* These are overloads of scatter, though scatter_reduce is an operator too. */
	if (strcmp(overload, "scatter_reduce") == 0 || strcmp(overload, "scatter_reduce_out") == 0)
		return strlen("scatter");
	for (size_t length = strlen(overload); length > 0; length--) {
		if (strchr("_", overload[length]) && table_find_bytes(names, overload, length))
			return length;
	}
	return strlen(overload);
}

static void try_symbol(void *context, const struct symbol *symbol)
{
	const struct scan *scan = context;
	struct operator_function function = { .symbol = *symbol,
					      .placing = PLACE_SPAN_BEFORE_CLEANUP };
	scoped(memory) char *overload = NULL;
	scoped(memory) char *name = NULL;
	scoped(memory) char *demangled = NULL;
	size_t length;
	char *rest;

	if (symbol->is_import || !starts_with(symbol->name, CALL_PREFIX))
		return;
	length = strtoul(symbol->name + strlen(CALL_PREFIX), &rest, 10);
	if (length > NAME_MAX_BYTES || length > strlen(rest) ||
	    !starts_with(rest + length, CALL_SUFFIX))
		return;
	overload = xstrndup(rest, length);
	name = string_printf(NAMESPACE "%.*s", (int)name_length(&scan->names, overload), overload);
	function.symbol.name = name;
	function.function = demangled = concat("at::_ops::", overload, "::call", NULL);
	function.is_metadata = is_listed(metadata_operators, name + strlen(NAMESPACE));
	function.is_essential = is_listed(essential_overloads, overload);
	scan->visit(scan->context, &function);
}

static void each_operator(const struct image *image, operator_visitor *visit, void *context)
{
	struct scan scan = { .visit = visit, .context = context };

	read_names(image, &scan.names);
	symbols_each(image, &image->exported, try_symbol, &scan);
	table_clear(&scan.names);
}

const struct framework torch_framework = {
	.library = "libtorch_cpu",
	.gate = "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE",
	.each_operator = each_operator,
};
