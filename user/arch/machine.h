/* What the recorder needs of the architecture, apart from reading machine code. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "sites.h"
#include "unwind.h"

/* How much of the registers and of the stack a function's parameters have taken so far. */
struct parameters {
	unsigned int registers;
	unsigned int stack_words;
};

/* A function whose result is returned in memory gets a hidden pointer to that memory. */
static inline struct parameters parameters_begin(bool returns_in_memory)
{
	return (struct parameters){ .registers = returns_in_memory ? HIDDEN_RESULT_ARGUMENTS : 0 };
}

/*
 * Places the next parameter, which is this many 8-byte words of integers or pointers. Returns where
 * its first word is: below ARGUMENT_REGISTERS a register, and from there on a word of the stack.
 */
unsigned int parameters_place(struct parameters *parameters, unsigned int words);

/* The rule for a function that keeps a frame pointer, once its prologue has run. */
struct unwind_rule machine_frame_pointer_rule(void);

/* The same for a frame of HotSpot's interpreter, whose caller's stack may have been extended. */
struct unwind_rule machine_hotspot_interpreter_rule(void);

/* For HotSpot's compiled code, by the size that it gives a frame, with the return address. */
struct unwind_rule machine_hotspot_compiled_rule(int32_t frame_words);

/* The rule for a function that saves no register, and has a frame of this size. */
struct unwind_rule machine_fixed_frame_rule(int32_t frame_bytes);

/* Whether the function has nothing on the stack under this rule, as at its first instruction. */
bool machine_is_frameless(const struct unwind_rule *rule);

/* Whether this system call sets the thread pointer, as the loader does once it has mapped all. */
bool machine_sets_thread_pointer(uint64_t number, uint64_t first_argument);

/* Of a thread that this one has stopped with ptrace. True if it cannot be told. */
bool machine_has_thread_pointer(pid_t tid);

/* Parses what follows the "@" of a USDT argument. Returns false for a form that BPF cannot read. */
bool machine_parse_usdt_operand(const char *operand, struct marker_argument *argument);

/*
 * Each keeps a core's widest vector units busy with products of its type, and returns how many
 * operations it did. The last two return 0 if the CPU has a faster way than they know.
 */
uint64_t machine_run_f32(void);
uint64_t machine_run_bf16(void);
uint64_t machine_run_int8(void);

/* Whether the CPU multiplies bfloat16 itself. Without that, the type is slower than float. */
bool machine_has_bf16(void);
