/* Which other code a function's instructions lead to. */
#pragma once

#include "base/vec.h"

typedef vec(uint64_t) address_vec;

enum reference_kind {
	REFERENCE_JUMP,
	REFERENCE_FIELD,      /* not an address: an offset from a register, in a memory operand */
	REFERENCE_STORED_INT, /* the same, of a field of 32 bits that it stores a register in */
	REFERENCE_POINTER, /* an address that it loads into a register, which may be of anything */
};

/* The addresses outside of the function that it refers to in this way. */
address_vec references_find(const uint8_t *bytes, size_t size_bytes, uint64_t address,
			    enum reference_kind kind);

/* The function that is called after nothing but moves, or 0. */
uint64_t references_next_callee(const uint8_t *bytes, size_t size_bytes, uint64_t address);

/* The pointer that a PLT stub jumps through, or 0 if these bytes begin no stub. */
uint64_t references_stub_slot(const uint8_t *bytes, size_t size_bytes, uint64_t address);

/* Whether these bytes have the prologue that sets up a frame pointer. */
bool references_set_up_frame(const uint8_t *bytes, size_t size_bytes);
