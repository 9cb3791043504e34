/*
 * What a probed function is, and which of its arguments describe a call. The kernel reads them into
 * a list of words, by which it tells calls apart, and the function's runtime makes sense of
 * those.
 */
#pragma once

#include "arch/abi.h"

/* What a hit of the probe means. */
enum probe_action {
	ACTION_CALL,	   /* a call begins, and has probes at its exits */
	ACTION_UNTIL_NEXT, /* a span begins, and lasts until the next one or its caller's exit */
	ACTION_SCOPE_BEGIN,
	ACTION_SCOPE_END,
	ACTION_INSTANT,
	ACTION_COUNTER, /* (name, the bits of a double) */
	ACTION_WORK,	/* (flops, bytes) of the innermost scope */
};

_Static_assert(ACTION_CALL == 0 && ACTION_UNTIL_NEXT == 1 && ACTION_SCOPE_BEGIN < ACTION_INSTANT &&
		       ACTION_INSTANT < ACTION_COUNTER,
	       "ops.bpf.c tells calls, scopes and single moments apart by their order");

enum recipe_flag {
	RECIPE_IS_LIBRARY = 1 << 0, /* it is not counted within a call that has the next flag */
	RECIPE_HIDES_LIBRARIES = 1 << 1,
	RECIPE_NAMES_ITSELF = 1 << 2,	  /* its first words are the call's name */
	RECIPE_CALLS_ITSELF = 1 << 3,	  /* a nested call on the same object is the same call */
	RECIPE_READS_TENSORS = 1 << 4,	  /* the function reads the whole of each tensor */
	RECIPE_WRITES_FIRST = 1 << 5,	  /* but for the first, which it writes */
	RECIPE_ON_FIRST_THREAD = 1 << 6,  /* it counts only if its first argument points to a 0 */
	RECIPE_MAY_LACK_WEIGHTS = 1 << 7, /* the tensor of weights_step can also be a result */
	RECIPE_MAY_BE_IN_LAYER = 1 << 8,  /* one of PyTorch's modules may have called it */
	RECIPE_RETURNS_TENSOR = 1 << 9,	  /* its first argument points to its result */
	RECIPE_UNDOES_LAYER = 1 << 10,	  /* its first step's argument is a node of autograd */
};

/* How a step reads the value that it has come to, and which words it adds. _AT is through a
 * pointer. */
enum read_kind {
	READ_NOTHING,
	READ_BOOL,    /* the value, as do the next three */
	READ_3_BOOLS, /* a byte each */
	READ_INT,     /* 32 bits */
	READ_WORD,
	READ_INT_AT,
	/*
	 * Of the first RECIPE_FIELD_WORDS words there, those that `number` picks. It has a bit for
	 * each half of a word, so that padding can be left out, which then reads as 0.
	 */
	READ_FIELDS_AT,
	READ_INT_LIST, /* the first three, from a pointer and a count */
	READ_TEXT,     /* RECIPE_TEXT_WORDS, padded with NULs; or if paged out, 0 and its address */
	READ_LIBCXX_STRING, /* the same, from LLVM's std::string. GNU's begins with its pointer. */
	/* Adds nothing. Unless the int there equals `number`, the next step's argument is null. */
	READ_NEXT_IF_INT_AT,

	/* The rest are PyTorch's, whose tensors are checked and followed in the kernel. */
	READ_TENSOR, /* a union tensor_word, each size, and what its state adds */
	READ_OPTIONAL_TENSOR,
	READ_TENSOR_LIST, /* the count, then the first few, from a pointer and a count */
	READ_TENSOR_LIST_AT,
	/* From the handle and the stack that follows it: a tensor for each argument that is one. */
	READ_BOXED_TENSORS,
};

#define RECIPE_MAX_STEPS 12
#define RECIPE_MAX_WORDS 64
#define RECIPE_MAX_STEP_WORDS 48
#define RECIPE_TEXT_WORDS 16
#define RECIPE_LIST_ITEMS 4
#define RECIPE_FIELD_WORDS 8
#define RECIPE_MAX_LOADS 4
#define TENSOR_MAX_DIMENSIONS 8

_Static_assert(RECIPE_LIST_ITEMS *(3 + TENSOR_MAX_DIMENSIONS) + 1 <= RECIPE_MAX_STEP_WORDS,
	       "the largest step must fit");

/*
 * A step comes to its value by a path. It adds offsets[0] to its argument. Then, `loads` times, it
 * loads the pointer there and adds the next offset. So the text of `object->node->name` is
 * { READ_TEXT, argument, .loads = 2, .offsets = { offset of node, offset of name } }.
 */
struct recipe_step {
	__u8 kind;     /* enum read_kind */
	__u8 argument; /* a register, or past those a word of the stack */
	__u8 loads;
	/* 1 + an enum recipe_offset to add to offsets[0], or 0. While that is unknown, it adds
	 * nothing. */
	__u8 learnt;
	__s16 offsets[RECIPE_MAX_LOADS + 1];
	__u16 number; /* for the kinds that say so */
};

/* The address of the name in the RTTI of the object that the argument points to. */
#define STEP_CLASS_NAME(argument)                                        \
	{                                                                \
		READ_WORD, argument, .loads = 3, .offsets = { 0, -8, 8 } \
	}

struct recipe {
	__u16 action; /* enum probe_action */
	__u16 flags;
	struct recipe_step steps[RECIPE_MAX_STEPS];
	__u16 weights_step; /* 1 + the index of the step that reads a layer's weights, or 0 */
	__u16 unused;	    /* recipes are compared as bytes, so they have no padding */
	/* Calls whose names begin with all of these bytes get no span, so a scope can outlive them.
	 */
	union {
		char text[16];
		__u64 words[2];
	} untimed;
};

/* What recipes need to know of a runtime's build, and cannot tell from the file that they probe. */
enum recipe_offset {
	OFFSET_TENSOR_DIMENSIONS, /* these three are for READ_TENSOR and its like */
	OFFSET_TENSOR_STORAGE,
	OFFSET_FLAG_IS_FIRST, /* 1 for c10::optional; std::optional has its flag last */
	OFFSET_GGML_NAME,
	OFFSET_GRAD_FN, /* within a tensor's AutogradMeta */
	RECIPE_OFFSETS,
};

struct recipe_offsets {
	__u16 of[RECIPE_OFFSETS]; /* 0 is unknown */
};

enum tensor_state {
	TENSOR_UNREADABLE,
	TENSOR_ABSENT,
	TENSOR_DENSE,
	/*
	 * It is dense, but its strides make elements share memory, or it repeats the tensor before
	 * it. A word follows its sizes: how many elements in memory it adds to the call.
	 */
	TENSOR_OVERLAPPING,
	/*
	 * It has no storage of its own, so its class tells what it is. Two words follow its sizes:
	 * the address of the class's name, and 1 + its stored entries if it is sparse.
	 */
	TENSOR_OPAQUE,
	TENSOR_SIZELESS, /* it is nested or symbolic, so it does not hold its sizes */
};

union tensor_word {
	struct {
		__u8 state;
		__u8 dimensions;
		__u8 type;
		__u8 device; /* 0 is the CPU */
	};
	__u64 bits;
};
