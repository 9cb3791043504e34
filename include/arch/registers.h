/*
 * The registers of x86-64, named by what they are for. The BPF programs and the unwinder know them
 * only through this file, so that another architecture is this file and user/arch.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "sites.h"

/* The kernel's struct pt_regs, which is part of the user ABI and so needs no relocation. */
struct registers {
	__u64 r15, r14, r13, r12, rbp, rbx, r11;
	__u64 call_arg3; /* of a system call, whose others are as a function's */
	__u64 arg5, arg4, result, arg3, arg2, arg1, arg0;
	__u64 call_number; /* negative outside of a system call */
	__u64 pc, cs, flags, sp, ss;
};

enum dwarf_register {
	DWARF_RAX,
	DWARF_RDX,
	DWARF_RCX,
	DWARF_RBX,
	DWARF_RSI,
	DWARF_RDI,
	DWARF_FP,
	DWARF_SP,
	DWARF_R8,
	DWARF_R9,
	DWARF_R10,
	DWARF_R11,
	DWARF_R12,
	DWARF_R13,
	DWARF_R14,
	DWARF_R15,
	DWARF_RETURN_ADDRESS,
};

#define UNWIND_REGISTERS 16
#define UNWIND_SAVED_REGISTERS 6
#define UNWIND_SAVED_MASK (1 << DWARF_RBX | 1 << DWARF_FP | 0xf << DWARF_R12)

/* The callee-saved registers: rbx, rbp, then r12 to r15. */
static inline __u32 unwind_saved_register(__u32 index)
{
	return index == 0 ? DWARF_RBX : index == 1 ? DWARF_FP : DWARF_R12 + index - 2;
}

#define REGISTERS_INLINE static inline __attribute__((always_inline))

REGISTERS_INLINE void registers_by_dwarf(__u64 *values, const struct registers *regs)
{
	values[DWARF_RAX] = regs->result;
	values[DWARF_RDX] = regs->arg2;
	values[DWARF_RCX] = regs->arg3;
	values[DWARF_RBX] = regs->rbx;
	values[DWARF_RSI] = regs->arg1;
	values[DWARF_RDI] = regs->arg0;
	values[DWARF_FP] = regs->rbp;
	values[DWARF_SP] = regs->sp;
	values[DWARF_R8] = regs->arg4;
	values[DWARF_R9] = regs->arg5;
	values[DWARF_R10] = regs->call_arg3;
	values[DWARF_R11] = regs->r11;
	values[DWARF_R12] = regs->r12;
	values[DWARF_R13] = regs->r13;
	values[DWARF_R14] = regs->r14;
	values[DWARF_R15] = regs->r15;
}

/* Of a 64-bit program, and not of a 32-bit one or the kernel. */
REGISTERS_INLINE bool registers_are_native(const struct registers *regs)
{
	return regs->cs == 0x33;
}

/* Which way the conditional jump with this condition code is about to go. */
REGISTERS_INLINE bool jump_taken(__u32 condition, const struct registers *regs)
{
	__u64 flags = regs->flags, carry = flags & 1, parity = flags >> 2 & 1,
	      zero = flags >> 6 & 1;
	__u64 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
	__u64 holds = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
		      parity << 5 | less << 6 | (less | zero) << 7 | 1 << SITE_ALWAYS / 2;

	return (holds >> (condition / 2 & 15) ^ condition) & 1;
}
