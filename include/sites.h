/* A site is a probed instruction. This says what each stands for, and what hitting it costs. */
#pragma once

#include "arch/abi.h"

enum site_role {
	SITE_ENTRY = 1 << 0,
	SITE_EXIT_IF_TAKEN = 1 << 1,
	SITE_EXIT_IF_NOT_TAKEN = 1 << 2,
	SITE_EXIT = SITE_EXIT_IF_TAKEN | SITE_EXIT_IF_NOT_TAKEN,
	SITE_TAIL_IF_TAKEN = 1 << 3, /* that exit is a jump to another function */
	SITE_STEPPED = 1 << 4,	     /* the kernel cannot emulate the instruction */
	SITE_RESULT_UNSEEN = 1 << 5, /* that exit is a jump to code whose returns have no probes */
};

/* Measured on this host, with an empty program. */
struct probe_costs {
	__u32 emulated_ns;
	__u32 stepped_ns;
};

enum argument_place {
	ARGUMENT_CONSTANT,
	ARGUMENT_IN_REGISTER,
	ARGUMENT_IN_MEMORY,   /* at an offset from a register */
	ARGUMENT_OF_FUNCTION, /* where the site's layout says */
};

struct marker_argument {
	__u8 place;
	__u8 slot; /* see register_slot() */
	__s16 offset;
};

enum value_kind {
	VALUE_UNREAD,
	VALUE_IN_REGISTER, /* the register plus the offset */
	VALUE_IN_MEMORY,   /* the word at that address */
};

struct value_place {
	__u32 kind : 3;
	__u32 slot : 5; /* see register_slot() */
	__s32 offset : 24;
};

_Static_assert(sizeof(struct registers) / sizeof(__u64) <= 1 << 5, "widen value_place.slot");

/* Where a site finds the registers as they are at the function's first instruction, or its last. */
struct frame_places {
	struct value_place sp;
	struct value_place values[ARGUMENT_REGISTERS]; /* the arguments, or only the result */
	struct value_place saved[UNWIND_SAVED_REGISTERS];
};

/* All that a program knows of a site. Cookies carry an index into one table of these. */
struct site_layout {
	__u16 roles; /* enum site_role */
	__u16 condition;
	struct frame_places entry;
	struct frame_places exit;
};

#define SITE_LAYOUT_BITS 12
#define MAX_SITE_LAYOUTS (1 << SITE_LAYOUT_BITS)

/* Probes of one process that the governor takes off together. */
struct probe_group {
	__u32 process;
	__u32 is_hot;
};

/* For a probe that marks a function or a USDT site, and reads one value there. */
union marker_cookie {
	struct {
		__u16 layout;
		struct marker_argument argument;
	};
	__u64 bits;
};

_Static_assert(sizeof(union marker_cookie) == sizeof(__u64), "a cookie is one word");
_Static_assert(SITE_LAYOUT_BITS <= 16, "most cookies have a __u16 for the layout");
