/* Where the x86-64 calling convention puts a function's integer and pointer parameters. */
#pragma once

#include <stdbool.h>

/* Zeroed, it is before the first. */
struct parameters {
	unsigned int registers;
	unsigned int stack_words;
};

/*
 * Places a parameter of this many 8-byte words, and returns its first as a recipe numbers them:
 * the six registers, then the words of the stack.
 */
static inline unsigned int parameters_place(struct parameters *parameters, unsigned int words)
{
	bool is_in_registers = words <= 2 && parameters->registers + words <= 6;
	unsigned int *used = is_in_registers ? &parameters->registers : &parameters->stack_words;

	*used += words;
	return *used - words + (is_in_registers ? 0 : 6);
}
