/* What a probed instruction stands for, and what hitting it costs. */
#pragma once

#include <linux/types.h>

enum site_role {
	SITE_ENTRY = 1 << 0,
	SITE_EXIT_IF_TAKEN = 1 << 1,
	SITE_EXIT_IF_NOT_TAKEN = 1 << 2,
	SITE_EXIT = SITE_EXIT_IF_TAKEN | SITE_EXIT_IF_NOT_TAKEN,
	SITE_TAIL_IF_TAKEN = 1 << 3, /* that exit is a jump to another function */
	SITE_STEPPED = 1 << 4,	     /* the kernel cannot emulate the instruction */
	SITE_RESULT_UNSEEN = 1 << 5, /* that exit is a jump to code whose returns have no probes */
};

/* The condition of a site that is no conditional jump. Others are the jump's own 4-bit code. */
#define SITE_ALWAYS 16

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

/* A register, by its place in the kernel's struct pt_regs. */
enum register_slot {
	SLOT_R15,
	SLOT_R14,
	SLOT_R13,
	SLOT_R12,
	SLOT_RBP,
	SLOT_RBX,
	SLOT_R11,
	SLOT_R10,
	SLOT_R9,
	SLOT_R8,
	SLOT_RAX,
	SLOT_RCX,
	SLOT_RDX,
	SLOT_RSI,
	SLOT_RDI,
	SLOT_RSP = 19,
};

struct marker_argument {
	__u8 place;
	__u8 slot;
	__s16 offset;
};

enum value_kind {
	VALUE_UNREAD,
	VALUE_IN_REGISTER, /* the register plus the offset */
	VALUE_IN_MEMORY,   /* the word at that address */
};

struct value_place {
	__u32 kind : 3;
	__u32 slot : 5; /* enum register_slot */
	__s32 offset : 24;
};

#define SITE_ARGUMENTS 6
#define SITE_SAVED_REGISTERS 6

/* Where a site finds the registers as they are at the function's first instruction, or its last. */
struct frame_places {
	struct value_place sp;
	struct value_place values[SITE_ARGUMENTS]; /* the arguments, or only the result */
	struct value_place saved[SITE_SAVED_REGISTERS];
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
