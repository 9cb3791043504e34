/* x86-64's side of arch/abi.h, which has the contracts. */
#pragma once

#define ARCH_NAME "x86-64"
#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_AUDIT_ID AUDIT_ARCH_X86_64
#define ARCH_LIBRARY_PATH "/usr/lib/x86_64-linux-gnu:/usr/lib64"

#define RELOCATION_ABSOLUTE R_X86_64_64
#define RELOCATION_RELATIVE R_X86_64_RELATIVE
#define RELOCATION_IRELATIVE R_X86_64_IRELATIVE
#define RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT
#define RELOCATION_GLOB_DAT R_X86_64_GLOB_DAT

#define LEGACY_NR_EPOLL_WAIT __NR_epoll_wait
#define LEGACY_NR_PAUSE __NR_pause
#define LEGACY_NR_POLL __NR_poll
#define LEGACY_NR_SELECT __NR_select
#define LEGACY_NR_VFORK __NR_vfork

#define ARGUMENT_REGISTERS 6
#define HIDDEN_RESULT_ARGUMENTS 1
#define RED_ZONE_BYTES 128
#define BRANCH_ALWAYS 16 /* a conditional jump's condition is the low 4 bits of its opcode */
#define BREAKPOINT "\xcc"
#define USDT_NOP "\x90"
#define MAX_INSTRUCTION_BYTES 15
#define MAX_PLT_STUB_BYTES 11 /* endbr64, and a jump with a prefix */
#define STEP_SLOT_BYTES 128
#define EMULATED_NOTHING \
	"push %rax\n.cfi_adjust_cfa_offset 8\npop %rax\n.cfi_adjust_cfa_offset -8\nret"
#define STEPPED_NOTHING "mov %rdi, %rax\nret"

/* It is part of the user ABI, and so needs no relocation. */
struct registers {
	__u64 r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
	__u64 orig_rax, pc, cs, flags, sp, ss;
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
	DWARF_R12 = 12,
	DWARF_RETURN_ADDRESS = 16,
};

#define UNWIND_REGISTERS 16
#define UNWIND_SAVED_REGISTERS 6
#define UNWIND_SAVED_MASK (1 << DWARF_RBX | 1 << DWARF_FP | 0xf << DWARF_R12)

typedef __u16 register_mask;

#define SLOT(field) (__builtin_offsetof(struct registers, field) / sizeof(__u64))

ARCH_INLINE __u8 register_slot(__u32 number)
{
	const __u8 slots[UNWIND_REGISTERS] = { SLOT(rax), SLOT(rdx), SLOT(rcx), SLOT(rbx),
					       SLOT(rsi), SLOT(rdi), SLOT(rbp), SLOT(sp),
					       SLOT(r8),  SLOT(r9),  SLOT(r10), SLOT(r11),
					       SLOT(r12), SLOT(r13), SLOT(r14), SLOT(r15) };

	return slots[number];
}

#undef SLOT

/* rbx, rbp, then r12 to r15. */
ARCH_INLINE __u32 unwind_saved_register(__u32 index)
{
	return index == 0 ? DWARF_RBX : index == 1 ? DWARF_FP : DWARF_R12 + index - 2;
}

ARCH_INLINE __u32 argument_register(__u32 index)
{
	const __u8 numbers[ARGUMENT_REGISTERS] = { DWARF_RDI, DWARF_RSI, DWARF_RDX,
						   DWARF_RCX, DWARF_R8,	 DWARF_R9 };

	return numbers[index];
}

ARCH_INLINE bool registers_are_native(const struct registers *regs)
{
	return regs->cs == 0x33;
}

ARCH_INLINE __u64 function_argument(const struct registers *regs, __u32 index)
{
	return ((const __u64 *)regs)[register_slot(argument_register(index))];
}

ARCH_INLINE __s64 syscall_number(const struct registers *regs)
{
	return (__s64)regs->orig_rax;
}

ARCH_INLINE __u64 syscall_argument(const struct registers *regs, __u32 index)
{
	return index == 3 ? regs->r10 : function_argument(regs, index);
}

ARCH_INLINE __u64 syscall_argument_at_exit(const struct registers *regs, __u32 index)
{
	return syscall_argument(regs, index);
}

/* Each odd condition negates the one before it. `holds` has a bit for each such pair. */
ARCH_INLINE bool branch_is_taken(__u32 condition, const struct registers *regs)
{
	__u64 flags = regs->flags, carry = flags & 1, parity = flags >> 2 & 1,
	      zero = flags >> 6 & 1;
	__u64 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
	__u64 holds = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
		      parity << 5 | less << 6 | (less | zero) << 7 | 1 << BRANCH_ALWAYS / 2;

	return (holds >> (condition / 2 & 15) ^ condition) & 1;
}

ARCH_INLINE __u64 return_address_strip(__u64 saved)
{
	return saved;
}
