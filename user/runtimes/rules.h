/*
 * What the names in a stack mean. Each runtime lists its frames in a rules.c of its own, and the
 * analysis asks for marks, so it names no runtime. Reports use this header, so it must not include
 * anything that probes.
 */
#pragma once

#include "capture/dictionary.h"

/* The operator of a frame that any of PyTorch's boxed calls passes through. */
#define ANY_BOXED_OPERATOR "torch.ops"

/* What a frame can show. Where a stack has several marks, their user decides which one wins. */
enum mark {
	/* The phase of the process. */
	PHASE_LOADING = 1 << 0, /* it loads a library or imports a module */
	PHASE_ENDING = 1 << 1,

	/* What the program is doing. */
	MARK_IMPORT_OR_EXIT = 1 << 2, /* of an interpreter */
	MARK_COMPILING = 1 << 3,
	MARK_COMPILED = 1 << 4, /* it runs what a model's compiler made */
	MARK_GRAPH_INTERPRETER = 1 << 5,
	MARK_WORKER = 1 << 6, /* the root of a thread that operators hand work to */
	MARK_FORWARD = 1 << 7,
	MARK_BACKWARD = 1 << 8,
	MARK_OPTIMIZER = 1 << 9,
	MARK_CACHE = 1 << 10,	 /* it fills a cache of keys and values */
	MARK_SET_UP = 1 << 11,	 /* it builds or loads a model */
	MARK_CONSTANT = 1 << 12, /* it makes a mask or a table of positions */
	MARK_SCRATCH = 1 << 13,	 /* it reserves working memory for a graph */
	MARK_DATA_LOADER = 1 << 14,

	/* Who allocates. */
	MARK_ALLOCATOR = 1 << 15,	  /* malloc, free and the like */
	MARK_ALLOCATOR_WRAPPER = 1 << 16, /* its caller is the one that wants the memory */
	MARK_TENSOR_ALLOCATOR = 1 << 17,
	MARK_TENSOR_LIBRARY = 1 << 18, /* the tensor pool accounts for its memory */

	/* Why a thread waits or spins. */
	MARK_CONTENDS = 1 << 19, /* for a lock that another thread holds */
	MARK_IDLES = 1 << 20,	 /* on a condition, a join or a barrier */
	MARK_TAKES_GIL = 1 << 21,
	MARK_PAUSE = 1 << 22,	    /* a step of a spin loop, which is judged by its caller */
	MARK_SPINS = 1 << 23,	    /* a function that is a spin loop */
	MARK_THREAD_POOL = 1 << 24, /* a library that only waits or spins, but for the next mark */
	MARK_SHARES_WORK = 1 << 25, /* a thread pool's function that hands out iterations */

	MARK_C_LIBRARY = 1 << 26,
	MARK_OPERATOR_LIBRARY = 1 << 27, /* each of its operators shows as a frame in stacks */
	MARK_LIBRARY_SCRIPT = 1 << 28,	 /* an interpreted frame that is not the program's own */

	/* For the critical path. */
	MARK_BOOTS = 1 << 29, /* a process or an interpreter is starting, or is ending */
	MARK_LOADS_MODEL =
		1 << 30, /* or it joins a job's ranks, which is also done before the work */
	MARK_BUILDS =
		1ULL << 31, /* within MARK_COMPILING, the call that each compilation makes once */
	MARK_COLLECTIVE = 1ULL << 32,
	MARK_EVENT_LOOP = 1ULL << 33,
	MARK_NOTEBOOK = 1ULL << 34,	 /* it runs a cell, which is free to block the event loop */
	MARK_LOADER_WORKER = 1ULL << 35, /* the root of a thread that prepares batches */
	MARK_TEAM = 1ULL << 36,		 /* a call whose work the threads of a pool share */
	MARK_LOSS = 1ULL << 37,		 /* part of a forward pass, though in no layer */
	MARK_JOINS = 1ULL << 38, /* a wait for other threads, which says nothing of why they wait */
	MARK_GENERATES = 1ULL << 39,	   /* a loop that runs a decoder once for each token */
	MARK_UNPROBED_KERNEL = 1ULL << 40, /* an operator that has no probe, such as a fused one */
	MARK_BOXED_CALL = 1ULL << 41,
	MARK_GPU_WAIT = 1ULL << 60, /* a call of CUDA that spins until a GPU has done its work */
	/* A part of an operator, which can outlast the operator's call. */
	MARK_POOL_TASK = 1ULL << 42,
	/* Its time outside of operators is overhead, and no work. */
	MARK_RUNTIME_LIBRARY = 1ULL << 43,
	/* Its lines are not the program's, though some distributions ship them. */
	MARK_STANDARD_LIBRARY = 1ULL << 48,
	/* It may fill a heap that grows by design, until its garbage collector sees fit to run. */
	MARK_COLLECTED_HEAP = 1ULL << 49,

	/* The parts of a language model's server. */
	MARK_SCHEDULES_TOKENS = 1ULL << 44,
	MARK_DECODES_TOKENS = 1ULL << 45,
	MARK_SAMPLES_TOKENS = 1ULL << 46,
	MARK_SERVES_TOKENS = 1ULL << 47, /* it takes requests, or turns tokens into replies */
};

/*
 * A frame that matches each of the globs that are set has the marks. A rule with a file is for an
 * interpreter's frames, whose functions can have any name. A rule without one is for native frames.
 */
struct frame_rule {
	uint64_t marks;
	const char *function;
	const char *file;
	const char *module;
};

/* Each list ends with a zeroed item, and may be NULL. */
struct runtime_rules {
	const struct frame_rule *frames;
	/* Globs of the operators whose time shows that a model computes on the CPU. */
	const char *const *cpu_operators;
	/* Globs of the operators that the runtime calls once for each step of a job. */
	const char *const *step_operators;
	/* Globs of the operators that fetch one batch of data. */
	const char *const *loader_operators;
	/*
	 * For a stack with MARK_UNPROBED_KERNEL or MARK_POOL_TASK: the operator that it works for.
	 * NULL if it is not this runtime's, or if a probe times it. The caller frees it.
	 */
	char *(*operator_of_stack)(const struct dictionary *dictionary, uint32_t stack);
	/* The number of the model's block that a node of a graph is in, or -1. */
	long (*block_of_node)(const char *operator_name, const char *label);
};

/* Those of the wanted marks that the frame has. */
uint64_t rules_frame_marks(const struct dictionary *dictionary, uint32_t frame, uint64_t wanted);
/* Whether the stack's innermost frame has any of the marks. */
bool rules_top_has(const struct dictionary *dictionary, uint32_t stack, uint64_t marks);
/* The same for any of its frames. For many stacks, a struct marker is quicker. */
bool rules_stack_has(const struct dictionary *dictionary, uint32_t stack, uint64_t marks);
/* Whether a script's file has MARK_LIBRARY_SCRIPT in all of its frames. */
bool rules_is_library_script(const char *file);
/* What the first operator_of_stack hook to know the stack gives, or NULL. */
char *rules_operator_of_stack(const struct dictionary *dictionary, uint32_t stack);
long rules_block_of_node(const char *operator_name, const char *label);
bool rules_is_cpu_operator(const char *name);
bool rules_is_step_operator(const char *name);
bool rules_is_loader_operator(const char *name);

/* Finds the marks of whole stacks, and remembers them. Set the first two members. */
struct marker {
	uint64_t wanted; /* the marks to look for */
	const struct dictionary *dictionary;
	struct stack_memo by_stack;
};

/* The wanted marks that any of the stack's frames has. */
uint64_t marker_of_stack(struct marker *marker, uint32_t stack);
void marker_cleanup(struct marker *marker);
