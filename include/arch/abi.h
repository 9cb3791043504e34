/*
 * What opscope knows of the CPU and its calling convention. This header has the contracts, and
 * NAME/port.h, which it includes last, has the definitions. Only x86-64 has been written.
 *
 * To port opscope to an architecture NAME:
 *  1. Set ARCH to NAME in the Makefile.
 *  2. Write include/arch/NAME/port.h for this header, and port_bpf.h for arch/tracing.h.
 *  3. In user/arch/NAME/, write the functions of the headers in user/arch/. Samples, stacks, waits,
 *     I/O and pages need only machine.h: access.h, epilogue.h and references.h may at first find
 *     nothing. Probes need placement.h and calls.h, which decide whether a target is harmed.
 *  4. Add the USDT site to opscope.h, the architecture's name to packaging/, its emulator to
 *     tools/guest-run, and its own machine code to the unit tests of placement and unwinding.
 *  5. Where the host has them, teach user/host/pmu.c its sampling of loads, user/host/rapl.c its
 *     energy counters, and proc_cpu_model() its /proc/cpuinfo.
 *  6. Check each recipe that reads a struct passed by value, as llama_decode's does.
 *
 * Two things need more than a port on arm64:
 *  - Matching an exit to its entry needs a new design. A call is known by its frame (see
 *    arch/tracing.h), because a call instruction pushes its return address: a callee's frame is
 *    always below its caller's, and the pushed word shows later whether the call is still open. On
 *    arm64 a call moves no stack pointer, and a function saves its return address where it likes,
 *    or never. bpf/site.h, and the programs that await a return, rest on both properties.
 *  - Placement saves time by choosing instructions that the kernel emulates, and the budget assumes
 *    that most functions have one. Measure first which those are there, and what they cost.
 *
 * port.h defines these, besides the functions below:
 *  struct registers        the kernel's struct pt_regs, with fields named pc and sp
 *  UNWIND_REGISTERS        how many general registers there are, by DWARF number from 0
 *  register_mask           an unsigned type with a bit for each of them
 *  UNWIND_SAVED_REGISTERS  how many a callee must preserve; UNWIND_SAVED_MASK has their bits
 *  DWARF_SP, DWARF_FP      the stack and frame pointers; DWARF_RETURN_ADDRESS is CFI's column
 *  ARGUMENT_REGISTERS      how many integer arguments a function gets in registers
 *  HIDDEN_RESULT_ARGUMENTS 1 if the pointer to a result in memory takes the first of those, else 0
 *  RED_ZONE_BYTES          how far below the stack pointer a function may keep data
 *  BRANCH_ALWAYS           the condition of an instruction that is no conditional branch
 *  BREAKPOINT, USDT_NOP    strings of the bytes that a uprobe writes, and that a USDT site has
 *  MAX_INSTRUCTION_BYTES   and MAX_PLT_STUB_BYTES, which reaches to the end of a stub's jump
 *  STEP_SLOT_BYTES         the kernel's UPROBE_XOL_SLOT_BYTES
 *  EMULATED_NOTHING        assembly for a function's body that does nothing and returns, and
 *                          whose first instruction the kernel emulates under a probe
 *  STEPPED_NOTHING         the same, with a first instruction that it must single-step
 *  ARCH_NAME               for messages
 *  ARCH_ELF_MACHINE        e_machine; ARCH_AUDIT_ID is ptrace's number for native system calls
 *  ARCH_LIBRARY_PATH       the directories of native libraries, with colons between
 *  RELOCATION_*            ELF's relocation types ABSOLUTE, RELATIVE, IRELATIVE, JUMP_SLOT and
 *                          GLOB_DAT
 *  LEGACY_NR_*             the system calls EPOLL_WAIT, PAUSE, POLL, SELECT and VFORK, which newer
 *                          architectures lack: there, give each a number that no call has
 *
 * Other system calls are named by <asm/unistd.h>. The page size is asked of the host.
 */
#pragma once

#include <asm/unistd.h>
#include <linux/types.h>
#include <stdbool.h>

#define ARCH_INLINE static inline __attribute__((always_inline))

struct registers;

/* In BPF, each index and register number below must be known when the program is compiled. */

/* Which word of struct registers holds the register with this DWARF number. */
ARCH_INLINE __u8 register_slot(__u32 number);

/* The DWARF number of a callee-saved register, by its index in an unwind rule. */
ARCH_INLINE __u32 unwind_saved_register(__u32 index);

/* Whether the registers are of a 64-bit program, and not of a 32-bit one or the kernel. */
ARCH_INLINE bool registers_are_native(const struct registers *regs);

/* An integer argument, from 0 up to ARGUMENT_REGISTERS, at a function's first instruction. */
ARCH_INLINE __u64 function_argument(const struct registers *regs, __u32 index);

/* The system call that a thread is in, or a negative number in a fault or an interrupt. */
ARCH_INLINE __s64 syscall_number(const struct registers *regs);

/* An argument of that call, from 0 to 5, until the kernel has stored the call's result. */
ARCH_INLINE __u64 syscall_argument(const struct registers *regs, __u32 index);

/* The same at sys_exit. On arm64, the result has overwritten the first one's register by then. */
ARCH_INLINE __u64 syscall_argument_at_exit(const struct registers *regs, __u32 index);

/* Whether a branch with this condition, which placement has given it, is about to be taken. */
ARCH_INLINE bool branch_is_taken(__u32 condition, const struct registers *regs);

/* A saved return address, without any signature that the CPU has added to it. */
ARCH_INLINE __u64 return_address_strip(__u64 saved);

#include "port.h"

#define BREAKPOINT_BYTES (sizeof(BREAKPOINT) - 1)

/* For a top-level __asm__(): defines a function that no other library can take the place of. */
#define ASM_FUNCTION(name, body)                                                      \
	".pushsection .text\n.globl " name "\n.protected " name "\n.type " name       \
	", %function\n" name ":\n.cfi_startproc\n" body "\n.cfi_endproc\n.size " name \
	", . - " name "\n.popsection\n"

_Static_assert(sizeof(register_mask) * 8 >= UNWIND_REGISTERS, "each register has a bit");
_Static_assert(!(UNWIND_REGISTERS & (UNWIND_REGISTERS - 1)), "BPF bounds an index with a mask");
