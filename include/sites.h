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
};

/* The condition of a site that is no conditional jump. Others are the jump's own 4-bit code. */
#define SITE_ALWAYS 16

/* Measured on this host, with an empty program. */
struct probe_costs {
	__u32 emulated_ns;
	__u32 stepped_ns;
	__u32 return_ns;
};

enum argument_place {
	ARGUMENT_CONSTANT,
	ARGUMENT_IN_REGISTER,
	ARGUMENT_IN_MEMORY, /* at an offset from a register */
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

struct argument {
	__u8 place;
	__u8 slot;
	__s16 offset;
};

/* For a probe that marks a function or a USDT site, and reads one value there. */
union marker_cookie {
	struct {
		__u8 roles;
		__u8 condition;
		struct argument argument;
	};
	__u64 bits;
};
