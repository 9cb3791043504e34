/* ggml's CPU back end, node by node, and llama.cpp's batches of tokens. */
#include "runtimes/runtime.h"
#include "stacks/elf/relocations.h"

#define MAX_OPS 256
#define MAX_SIZE (1ULL << 40)
#define FUSED_OP "RMS_NORM+MUL"
#define PIECE_SYMBOL                                                                          \
	"_ZN13llama_context14process_ubatchERK12llama_ubatch14llm_graph_typeP22llama_memory_" \
	"context_iR11ggml_status"

/* In a struct ggml_tensor. */
#define TENSOR_OP 80
#define SOURCES_BEFORE_NAME 104
#define TYPE_AND_SIZES 0xff1 /* its first int, and the third to the sixth of its words */
#define READ_TENSORS 5	     /* a node and its first sources */
#define PIECE_COUNTS 0x1e    /* the second to the fifth int of a llama_ubatch */

enum ggml_hook {
	HOOK_NODE,
	HOOK_FUSED_NODES,
	HOOK_GRAPH,
	HOOK_BATCH,
	HOOK_OPAQUE_BATCH,
	HOOK_PIECE,
};

/* An operator_function's detail points to one of these. */
static const enum ggml_hook hooks[] = { HOOK_NODE,  HOOK_FUSED_NODES,  HOOK_GRAPH,
					HOOK_BATCH, HOOK_OPAQUE_BATCH, HOOK_PIECE };

/* By enum ggml_type, which files store and so never changes: a block's bytes and elements. */
static const struct {
	const char *name;
	unsigned int bytes, elements;
} types[] = {
	{ "f32", 4, 1 },	  { "f16", 2, 1 },
	{ "q4_0", 18, 32 },	  { "q4_1", 20, 32 },
	[6] = { "q5_0", 22, 32 }, { "q5_1", 24, 32 },
	{ "q8_0", 34, 32 },	  { "q8_1", 36, 32 },
	{ "q2_K", 84, 256 },	  { "q3_K", 110, 256 },
	{ "q4_K", 144, 256 },	  { "q5_K", 176, 256 },
	{ "q6_K", 210, 256 },	  { "q8_K", 292, 256 },
	{ "iq2_xxs", 66, 256 },	  { "iq2_xs", 74, 256 },
	{ "iq3_xxs", 98, 256 },	  { "iq1_s", 50, 256 },
	{ "iq4_nl", 18, 32 },	  { "iq3_s", 110, 256 },
	{ "iq2_s", 82, 256 },	  { "iq4_xs", 136, 256 },
	{ "i8", 1, 1 },		  { "i16", 2, 1 },
	{ "i32", 4, 1 },	  { "i64", 8, 1 },
	{ "f64", 8, 1 },	  { "iq1_m", 56, 256 },
	{ "bf16", 2, 1 },	  [34] = { "tq1_0", 54, 256 },
	{ "tq2_0", 66, 256 },	  [39] = { "mxfp4", 17, 32 },
	{ "nvfp4", 36, 64 },	  { "q1_0", 18, 128 },
	{ "q2_0", 18, 64 },
};

/* FLOPs for each element of the result, as for PyTorch's like operators. 0 only moves data. */
static const struct {
	const char *op;
	unsigned int factor;
} element_ops[] = {
	{ "ADD", 1 },	   { "SUB", 1 },    { "MUL", 1 },      { "DIV", 1 }, { "SCALE", 1 },
	{ "SQR", 1 },	   { "SQRT", 1 },   { "UNARY", 1 },    { "GLU", 2 }, { "ROPE", 3 },
	{ "RMS_NORM", 3 }, { "NORM", 5 },   { "SOFT_MAX", 5 }, { "CPY", 0 }, { "CONT", 0 },
	{ "DUP", 0 },	   { FUSED_OP, 4 },
};

struct ggml_state {
	vec(char *) op_names; /* by enum ggml_op */
};

struct ggml_tensor {
	uint64_t type;
	__u64 sizes[4]; /* innermost first; all 0 if there is none */
};

static void find_batch_functions(struct image *image, operator_vec *found)
{
	struct operator_function function = { .placing = PLACE_SPAN,
					      .kind = OP_FUNCTION,
					      .traits = OPERATOR_STAYS_ON };

	/* The batch is passed on the stack, and begins with its count of tokens. */
	function.name = "llama_decode";
	function.detail = &hooks[HOOK_BATCH];
	function.recipe.steps[0] = (struct recipe_step){ READ_INT, ARGUMENT_REGISTERS };
	runtime_offer_export(image, function.name, function, found);

	/* llama_process takes an opaque batch, so its tokens are counted piece by piece. */
	function.name = "llama_process";
	function.detail = &hooks[HOOK_OPAQUE_BATCH];
	function.recipe.steps[0] = (struct recipe_step){};
	runtime_offer_export(image, function.name, function, found);

	/* Only the pieces tell a prompt from one token for each of a server's clients. */
	function.name = "llama_context::process_ubatch";
	function.detail = &hooks[HOOK_PIECE];
	function.recipe.steps[0] =
		(struct recipe_step){ READ_FIELDS_AT, 1, .number = PIECE_COUNTS };
	runtime_offer_export(image, PIECE_SYMBOL, function, found);
}

/*
 * The function takes a thread's parameters and then nodes, the last of which has the result. All
 * such functions have one name, so that they go on and off together: each ends the node before it.
 */
static void offer_node_start(struct image *image, const char *symbol, enum ggml_hook hook,
			     unsigned int last_node, operator_vec *found)
{
	struct recipe recipe = { ACTION_UNTIL_NEXT,
				 RECIPE_NAMES_ITSELF | RECIPE_ON_FIRST_THREAD |
					 RECIPE_HIDES_LIBRARIES,
				 { { READ_INT_AT, last_node, .offsets = { TENSOR_OP } },
				   { READ_TEXT, last_node, .learnt = 1 + OFFSET_GGML_NAME },
				   { READ_FIELDS_AT, last_node, .number = TYPE_AND_SIZES } } };

	for (int i = 0; i < READ_TENSORS - 1; i++)
		recipe.steps[3 + i] =
			(struct recipe_step){ READ_FIELDS_AT,
					      last_node,
					      .loads = 1,
					      .learnt = 1 + OFFSET_GGML_NAME,
					      .offsets = { (int16_t)(8 * i - SOURCES_BEFORE_NAME) },
					      .number = TYPE_AND_SIZES };
	runtime_offer_export(image, symbol,
			     (struct operator_function){ "ggml::[unknown]", .placing = PLACE_ENTRY,
							 .detail = &hooks[hook], .recipe = recipe },
			     found);
}

static void find_operators(struct image *image, operator_vec *found)
{
	/* ggml calls the first before each node, unless it runs the node fused with the next. */
	offer_node_start(image, "ggml_cpu_extra_compute_forward", HOOK_NODE, 1, found);
	offer_node_start(image, "ggml_compute_forward_rms_norm_mul_fused", HOOK_FUSED_NODES, 2,
			 found);
	runtime_offer_export(image, "ggml_graph_compute",
			     (struct operator_function){ "ggml_graph_compute",
							 .placing = PLACE_SPAN, .kind = OP_FUNCTION,
							 .detail = &hooks[HOOK_GRAPH] },
			     found);
	find_batch_functions(image, found);
}

/* The one address or field that an accessor refers to, or 0 if there is not just one. */
static uint64_t reference_of(const struct image *image, const char *name, enum reference_kind kind)
{
	scoped(vec) address_vec found = runtime_references_of(image, name, kind);

	return found.count == 1 ? found.items[0] : 0;
}

/* An operator's number is only its place in a list, so the names come from the library itself. */
static bool learn(struct image *image, void *state, struct recipe_offsets *offsets)
{
	uint64_t table = reference_of(image, "ggml_op_name", REFERENCE_POINTER);
	scoped(vec) relocation_vec relocations = {};
	struct ggml_state *ggml = state;

	if (!table || ggml->op_names.count)
		return table != 0;
	relocations = relocations_read(image);
	while (ggml->op_names.count < MAX_OPS) {
		uint64_t name = relocations_find(&relocations, table + ggml->op_names.count * 8);

		if (!name)
			break;
		vec_push(&ggml->op_names, image_read_text(image, name));
	}
	offsets->of[OFFSET_GGML_NAME] = reference_of(image, "ggml_get_name", REFERENCE_FIELD);
	return true;
}

static void free_state(void *state)
{
	struct ggml_state *ggml = state;

	vec_for_each(name, &ggml->op_names)
		free(*name);
	vec_free(&ggml->op_names);
}

static uint64_t elements_of(const struct ggml_tensor *tensor)
{
	return tensor->sizes[0] * tensor->sizes[1] * tensor->sizes[2] * tensor->sizes[3];
}

static bool is_known(const struct ggml_tensor *tensor)
{
	return tensor->type < ARRAY_SIZE(types) && types[tensor->type].name;
}

static uint64_t bytes_of(const struct ggml_tensor *tensor)
{
	return elements_of(tensor) / types[tensor->type].elements * types[tensor->type].bytes;
}

/* tensors[0] is the result. */
static void count_work(const char *op, const struct ggml_tensor *tensors,
		       struct description *description)
{
	const struct ggml_tensor *result = tensors, *first = tensors + 1, *second = tensors + 2,
				 *third = tensors + 3, *fourth = tensors + 4;

	if (strcmp(op, "MUL_MAT") == 0 || strcmp(op, "MUL_MAT_ID") == 0) {
		description->work =
			first->sizes[0] == second->sizes[0] ? WORK_FORMULA : WORK_UNREADABLE;
		description->flops = 2 * first->sizes[0] * elements_of(result);
	} else if (strcmp(op, "FLASH_ATTN_EXT") == 0 && first->sizes[0]) {
		/* The kernel skips each key that the mask, its fourth source, hides. */
		description->work = elements_of(fourth) ? WORK_DEPENDS_ON_VALUES : WORK_FORMULA;
		description->flops = 2 * elements_of(first) / first->sizes[0] * second->sizes[1] *
				     (first->sizes[0] + third->sizes[0]);
	} else if (strcmp(op, "GET_ROWS") == 0 || strcmp(op, "SET_ROWS") == 0) {
		description->work = WORK_DELEGATES;
	}
	for (size_t i = 0; i < ARRAY_SIZE(element_ops); i++) {
		if (strcmp(op, element_ops[i].op) == 0) {
			description->work = element_ops[i].factor ? WORK_FORMULA : WORK_MOVES;
			description->flops = element_ops[i].factor * elements_of(result);
		}
	}
	for (int i = 0; i < (description->work == WORK_MOVES ? 2 : READ_TENSORS); i++)
		description->bytes += bytes_of(&tensors[i]);
	/* Of a mixture of experts, only those that the third source picks are read. */
	if (strcmp(op, "MUL_MAT_ID") == 0 && first->sizes[2] > elements_of(third))
		description->bytes -=
			bytes_of(first) / first->sizes[2] * (first->sizes[2] - elements_of(third));
}

/* For a fused pair the recipe reads the MUL, whose sources have the sizes of the pair's inputs. */
static void describe_node(struct call_words *call, bool is_fused, struct description *description)
{
	uint64_t number = call_take(call);
	struct ggml_tensor tensors[READ_TENSORS];
	const struct ggml_state *ggml = call->state;
	bool is_sound = number < ggml->op_names.count;
	const char *op = NULL;

	if (is_sound) {
		op = is_fused ? FUSED_OP : ggml->op_names.items[number];
		description->name = concat("ggml::", op, NULL);
	}
	description->label = call_take_text(call);
	for (int i = 0; i < READ_TENSORS; i++) {
		tensors[i].type = call_take(call);
		for (int j = 0; j < 4; j++) {
			tensors[i].sizes[j] = call_take(call);
			is_sound &= tensors[i].sizes[j] < MAX_SIZE;
		}
	}
	if (!is_sound || call->is_cut_short)
		return;
	for (int i = 0; i < READ_TENSORS; i++) {
		size_t count = 4;

		is_sound &= is_known(&tensors[i]);
		while (count > 1 && tensors[i].sizes[count - 1] == 1)
			count--;
		if (i && elements_of(&tensors[i]))
			description_add_tensor(description,
					       is_known(&tensors[i]) ? types[tensors[i].type].name
								     : "other",
					       tensors[i].sizes, count);
	}
	if (is_sound)
		count_work(op, tensors, description);
}

/* A llama_ubatch has a flag, its tokens, two factors of those, which are a check, and its
 * sequences. */
static void describe_piece(struct call_words *call, struct description *description)
{
	uint64_t tokens = call_take(call) >> 32, factors = call_take(call),
		 sequences = call_take(call);

	description->is_piece = true;
	if (tokens != (factors >> 32) * (uint32_t)factors)
		return;
	description->tokens = tokens;
	description->flags = tokens == sequences ? NODE_HAS_ONE_POSITION : 0;
}

static void describe(struct call_words *call, struct description *description)
{
	enum ggml_hook hook = *(const enum ggml_hook *)call->detail;

	if (hook == HOOK_NODE || hook == HOOK_FUSED_NODES) {
		describe_node(call, hook == HOOK_FUSED_NODES, description);
		return;
	}
	if (hook == HOOK_BATCH)
		description->tokens = call_take(call);
	else if (hook == HOOK_PIECE)
		describe_piece(call, description);
	if (description->tokens)
		description_add_tensor(description, "tokens", &(__u64){ description->tokens }, 1);
}

static const struct tensor_allocator allocators[] = {
	{ "ggml_aligned_malloc", CALL_MALLOC, .static_program = "llama" },
	/* This one is a single jump to free(). */
	{ "ggml_aligned_free", CALL_FREE, .may_use_hook_zone = true, .static_program = "llama" },
	{},
};

const struct runtime ggml_runtime = {
	.find_operators = find_operators,
	.learn = learn,
	.state_bytes = sizeof(struct ggml_state),
	.free_state = free_state,
	.describe = describe,
	.allocators = allocators,
	.may_use_hook_zone = true,
};
