/*
 * What to probe in each ML runtime, and what its calls mean. To add the runtime NAME:
 *
 * 1. Define NAME_runtime in NAME.c, or in NAME/NAME.c if it has more files. With find_operators
 *    alone, its operators are counted and timed (onednn.c is a short example).
 * 2. For names, shapes and FLOPs, give each function a recipe (recipe.h), and add describe.
 * 3. If that depends on the runtime's build, add learn and state_bytes (as ggml/ggml.c does).
 * 4. For the tensor pool, list its allocators.
 * 5. For memory types, waits and findings, define NAME_rules in NAME/rules.c (rules.h).
 * 6. Add its line to list.def.
 *
 * A runtime's files and the words that its recipes read are untrusted.
 */
#pragma once

#include "arch/references.h"
#include "capture/records.h"
#include "ops_maps.h"
#include "pool_maps.h"
#include "probe/function.h"
#include "probe/uprobe.h"
#include "stacks/unwind/space.h"

enum operator_trait {
	/* It only makes a view, or the like: many calls and no work. Only --ops all probes it. */
	OPERATOR_IS_METADATA = 1 << 0,
	OPERATOR_STAYS_ON = 1 << 1,	/* whatever the budget */
	OPERATOR_STANDS_ALONE = 1 << 2, /* it goes on and off without the others of its name */
	/* It is left out of a process that has a runtime with counts_back_ends. */
	OPERATOR_IS_BACK_END = 1 << 3,
	/* It takes tensors, so it is not called before some other operator has been. */
	OPERATOR_IS_NEVER_FIRST = 1 << 4,
	OPERATOR_IS_UNKNOWN_BUILD = 1
				    << 5, /* it is no function: see runtime_offer_unknown_build() */
};

struct operator_function {
	/* Functions of one name are one operator, and go on and off together. */
	const char *name;
	/* The function's name in stacks, or NULL if its frames do not identify the operator. */
	const char *frame_name;
	struct symbol symbol;
	enum placing placing;
	struct probe_point usdt; /* in place of symbol and placing, if it has an offset */
	struct recipe recipe;
	enum op_kind kind;
	unsigned int traits;
	/* The address in the image of a byte that is 0 until any of its operators is called, or 0.
	 */
	uint64_t use_flag;
	const void *detail; /* is handed to describe, and must outlive the recording */
};

/* The words that a recipe has read from one call, and what is needed to make sense of them. */
struct call_words {
	const __u64 *next;
	const __u64 *end;
	bool is_cut_short; /* a take went past end; sticky, so one check covers a whole call */
	const struct recipe *recipe;
	const void *detail;
	const struct space *space;
	const void *state; /* the runtime's own, for this process; runtime_describe() sets it */
};

uint64_t call_take(struct call_words *call);
/* The caller frees the text. */
char *call_take_text(struct call_words *call);

/* Its texts are the caller's to free, and may be NULL. */
struct description {
	char *name; /* with RECIPE_NAMES_ITSELF */
	char *shape;
	char *label; /* of the node in its graph */
	enum op_work work;
	bool is_hidden;	  /* its calls count only for the budget */
	bool is_metadata; /* as in OPERATOR_IS_METADATA, so its other calls may pass no probe */
	bool is_on_device;
	uint64_t flops;
	uint64_t bytes;
	uint64_t tokens;
	bool is_piece;	    /* the tokens are a part of the caller's batch */
	unsigned int flags; /* bits of enum node_flag, from NODE_IS_LOOKUP on */
};

/* Appends "f32[2,3]" to a description's shape. */
void description_add_tensor(struct description *description, const char *type, const __u64 *sizes,
			    size_t count);

/* For a product of matrices, whose sizes are m, n and k. */
void description_set_product(const char *type, unsigned int bytes, const __u64 *sizes,
			     struct description *description);

/* A function through which a runtime gets or frees the memory of its tensors. */
struct tensor_allocator {
	const char *symbol;
	enum pool_call call;
	bool may_use_hook_zone; /* as in struct runtime */
	/* Programs with this in their name may link it in without exporting it. May be NULL. */
	const char *static_program;
};

typedef vec(struct operator_function) operator_vec;

/* All but find_operators may be NULL or 0. No hook may wait for anything but a read of the image.
 */
struct runtime {
	/*
	 * Offers the functions to probe. It is called once for every image that any process maps,
	 * so it must be quick to reject one. It may run on any thread, and may touch only the
	 * image.
	 */
	void (*find_operators)(struct image *image, operator_vec *found);

	/*
	 * Notes how a process's build of the runtime is laid out. It is called once for each image
	 * of a process that has something to probe, before the probes go in. It fills its state,
	 * and the offsets that its recipes need. Returns whether the image is the runtime's.
	 */
	bool (*learn)(struct image *image, void *state, struct recipe_offsets *offsets);
	size_t state_bytes; /* for each process; the state starts zeroed */
	/* Frees what learn has allocated in a state, when the process has ended. */
	void (*free_state)(void *state);

	/*
	 * Fills a zeroed description. It is called once for each distinct call, and not for every
	 * call. The process may have ended, and the state may still be zeroed.
	 */
	void (*describe)(struct call_words *call, struct description *description);
	/* The size of an element type, or 0. It is required with RECIPE_READS_TENSORS. */
	unsigned int (*element_bytes)(unsigned int type);

	const struct tensor_allocator *allocators; /* up to a zeroed one */
	/* An exported function that every call of an operator passes through. */
	const char *gate;
	/* How the name of a library begins that is so large as to be worth reading ahead. */
	const char *large_library;
	/* Its functions can be called by a library's constructors, before dlopen returns. */
	bool runs_while_loading;
	/* Its operators count the work of the libraries that they call, such as BLAS. */
	bool counts_back_ends;
	/* It passes each call on to the library of --nvtx, so with that it is not probed itself. */
	bool forwards_to_injected;
	/*
	 * Its functions may be probed in their first bytes even by default, if there is no other
	 * place: they are opscope's own, or are not exported, or nothing can be measured without
	 * them.
	 */
	bool may_use_hook_zone;
};

/* Those of list.def, and then NULL. */
extern const struct runtime *const runtimes[];

/* For find_operators. It copies the names. The second offers it only if the image exports it. */
void runtime_offer(operator_vec *found, struct operator_function function);
void runtime_offer_export(const struct image *image, const char *symbol,
			  struct operator_function function, operator_vec *found);

/* For an image that is the runtime's, but cannot be probed. The report then says so, once. */
void runtime_offer_unknown_build(operator_vec *found, const char *runtime);

/* For learn: the fields or addresses that a short exported function refers to. */
address_vec runtime_references_of(const struct image *image, const char *accessor,
				  enum reference_kind kind);
address_vec runtime_references_in(const struct image *image, const struct symbol *function,
				  enum reference_kind kind);
bool runtime_refers_to(const address_vec *references, uint64_t wanted);

/* Whether it has only letters, digits and these others. A text from the wrong place seldom has. */
bool runtime_is_name(const char *text, const char *others);

/* The describe hook for a recipe whose first step reads the call's name as a text. */
void runtime_describe_named(struct call_words *call, struct description *description);

/* Whether the image is some runtime's large_library. */
bool runtime_is_large(const struct image *image);

/* What the runtimes have learnt from one process's libraries. Zeroed, it knows nothing. */
struct runtime_facts {
	struct recipe_offsets offsets;
	bool counts_back_ends; /* some runtime of the process does */
	struct table states;   /* by runtime */
	struct table images;   /* its keys are those that have been learnt from */
};

/* Learns from each image that is new in the space: one library's operators may need another. */
void runtime_facts_learn(struct runtime_facts *facts, const struct space *space);
void runtime_facts_cleanup(struct runtime_facts *facts);

/* runtime may be NULL, and the description then stays as it is. */
void runtime_describe(const struct runtime *runtime, struct runtime_facts *facts,
		      struct call_words *call, struct description *description);
