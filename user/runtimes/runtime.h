/*
 * What to probe in each ML runtime, and what its calls mean. A new one is a file here, and a line
 * in runtime.c: docs/operators.md has the steps.
 */
#pragma once

#include "capture/records.h"
#include "ops_maps.h"
#include "probe/function.h"
#include "probe/uprobe.h"
#include "stacks/unwind/space.h"

enum operator_trait {
	OPERATOR_IS_METADATA =
		1 << 0,		    /* it only makes a view, or the like: many calls and no work */
	OPERATOR_STAYS_ON = 1 << 1, /* whatever the budget */
	OPERATOR_STANDS_ALONE = 1 << 2, /* it goes on and off without its namesakes */
	OPERATOR_SERVES_TORCH =
		1 << 3, /* it is left out beside PyTorch, whose operators count its work */
};

struct operator_function {
	/* Functions of one name are one operator, and go on and off together. */
	const char *name;
	const char *frame_name; /* the function's in stacks, or NULL if that does not tell the
				   operator */
	struct symbol symbol;
	enum placing placing;
	struct probe_point usdt; /* instead of those two, if it has an offset */
	struct recipe recipe;
	enum op_kind kind;
	unsigned int traits;
	const void *detail; /* the runtime's own, which must outlive the recording */
};

/* What has been learnt from one process's libraries. */
struct runtime_facts {
	struct runtime_offsets offsets;
	vec(char *) ggml_ops;
	bool has_torch;
};

/* The words that a recipe has read. */
struct call_words {
	const __u64 *next;
	const __u64 *end;
	bool is_cut_short; /* sticky, so that one check covers a whole call */
	const struct recipe *recipe;
	const void *detail;
	const struct runtime_facts *facts;
	const struct space *space;
};

uint64_t call_take(struct call_words *call);
/* The caller frees it. */
char *call_take_text(struct call_words *call);

/* Its texts are the caller's to free, and may be NULL. */
struct description {
	char *name; /* if the recipe names itself */
	char *shape;
	char *label; /* of the node in its graph */
	enum op_work work;
	bool is_on_device;
	uint64_t flops;
	uint64_t bytes;
	uint64_t tokens;
	bool is_piece; /* of its caller's batch */
};

/* Appends "f32[2,3]" to a description's shape. */
void description_add_tensor(struct description *description, const char *type, const __u64 *sizes,
			    size_t count);

/* For a product of matrices, whose sizes are m, n and k. */
void description_set_product(const char *type, unsigned int bytes, const __u64 *sizes,
			     struct description *description);

typedef void operator_visitor(void *context, const struct operator_function *function);

struct runtime {
	/* Is offered every image, and must be quick to find that one is not its own. */
	void (*each_operator)(struct image *image, operator_visitor *visit, void *context);
	void (*describe)(struct call_words *call, struct description *description);
	/* The rest are optional. */
	void (*learn)(struct image *image, struct runtime_facts *facts);
	const char *gate; /* an exported function that every call of an operator passes through */
	bool runs_while_loading;
	/*
	 * Its functions may be probed in their first bytes even by default, if there is no other
	 * place: they are opscope's own, or are not exported, or nothing can be measured without
	 * them.
	 */
	bool may_use_hook_zone;
};

extern const struct runtime torch_runtime, torch_scopes_runtime, ggml_runtime, blas_runtime,
	onednn_runtime, onnxruntime_runtime, annotations_runtime, nvtx_runtime;

/* They end with NULL. */
extern const struct runtime *const runtimes[];

/* Visits the function if the image exports it. */
void runtime_offer_export(const struct image *image, const char *symbol,
			  struct operator_function function, operator_visitor *visit,
			  void *context);

/* A describe hook for what is named by a text. */
void runtime_describe_named(struct call_words *call, struct description *description);

/* Whether it is so large that its symbols are worth reading ahead. */
bool runtime_is_large(const struct image *image);

void runtime_facts_cleanup(struct runtime_facts *facts);
