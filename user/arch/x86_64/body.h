/*
 * A function as a graph of instructions, with the code that it jumps to if that is asked for: its
 * cold part, and the functions that it ends by calling.
 */
#pragma once

#include "arch/placement.h"
#include "arch/x86_64/decode.h"

#define NO_INSN UINT32_MAX

enum probing {
	PROBE_REFUSED,
	PROBE_STEPPED,
	PROBE_EMULATED,
};

struct insn {
	uint64_t address;
	uint64_t target_address; /* of a jump, or 0 if that is outside of the body */
	const uint8_t *bytes;
	uint32_t target;       /* the index of the instruction that it jumps to, or NO_INSN */
	uint32_t first_jumper; /* 1 + the index of an instruction that jumps here */
	uint32_t next_jumper;  /* 1 + the index of another instruction with the same target */
	uint32_t searched;     /* the last search that came here */
	uint8_t size_bytes;
	uint8_t flow;	     /* enum flow */
	uint8_t condition;   /* for branch_is_taken() */
	uint8_t destination; /* enum destination_kind, for a jump that leaves the body */
	bool is_padding;
	bool begins_function; /* or a cold part, so that nothing runs on into it */
	bool is_in_hook_zone;
	/* entry_sites_find() sets these two. */
	bool is_before_entry;
	bool is_barred; /* from being an entry site */
};

struct body {
	const struct function_code *code;
	vec(struct insn) insns; /* by address */
	vec(uint8_t *) buffers;
	uint32_t start; /* the index of the function's first instruction, or NO_INSN */
	bool is_whole;	/* every byte decoded, and every jump lands on an instruction */
	bool has_computed_jump;
	uint32_t searches;
};

struct body body_read(const struct function_code *code);
void body_cleanup(struct body *body);

struct instruction insn_decode(const struct insn *insn);

/* How the kernel would run it under a probe. It is also refused in a hook zone that is closed. */
enum probing body_probing(const struct body *body, const struct insn *insn);

static inline bool body_reads_result(const struct body *body)
{
	return body->code->needs.placing == PLACE_RESULT ||
	       body->code->needs.placing == PLACE_OUTPUTS;
}

/* The instruction that runs next unless this one jumps, or NO_INSN. */
uint32_t body_next(const struct body *body, uint32_t index);

/* Finds every instruction that can run after this one, for body_was_reached(). */
void body_search_from(struct body *body, uint32_t index, bool passes_calls);

static inline bool body_was_reached(const struct body *body, uint32_t index)
{
	return body->insns.items[index].searched == body->searches;
}

/* Where a call, or a jump that leaves the body, goes. */
struct destination body_destination(const struct body *body, const struct insn *insn);
