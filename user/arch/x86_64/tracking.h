/*
 * Follows values through a run of instructions: which register or stack slot now holds what each
 * register held where the run began.
 */
#pragma once

#include "arch/x86_64/decode.h"
#include "sites.h"

#define MAX_SPILLS 24

/* The first value of a register plus an offset, or the word at that address. */
struct tracked {
	uint8_t width_bytes; /* how many of its low bytes are still there; 0 if it is unknown */
	bool is_loaded;
	uint8_t reg; /* a DWARF number */
	int32_t offset;
};

struct spill {
	int32_t offset; /* from the first stack pointer */
	uint32_t size_bytes;
	struct tracked value;
};

struct tracking {
	struct tracked regs[UNWIND_REGISTERS];
	struct spill spills[MAX_SPILLS];
	size_t spill_count;
	bool has_lost_spills; /* spills[] lacks some store to the stack, so no load is known */
	bool has_called;
	bool is_result_zero;
	bool has_stored; /* to memory other than the stack and thread-local variables */
};

struct tracking tracking_begin(void);
void tracking_advance(struct tracking *tracking, const struct instruction *instruction);

/* Keeps only what is also true on another path to the same instruction. */
void tracking_merge(struct tracking *tracking, const struct tracking *other);

/* Where the first value of a register is at the run's end. Returns false if it is gone. */
bool tracking_find_first(const struct tracking *tracking, int reg, size_t width_bytes,
			 struct value_place *place);

/* Where the last value of a register was at the run's start. Returns false if it was not there. */
bool tracking_find_last(const struct tracking *tracking, int reg, size_t width_bytes,
			struct value_place *place);
