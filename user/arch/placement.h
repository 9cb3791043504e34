/*
 * Chooses which instructions of a function to probe. The kernel emulates a few kinds, such as
 * jumps, but single-steps the others at several times the cost.
 */
#pragma once

#include "base/vec.h"
#include "sites.h"

#define PLACEMENT_MAX_BYTES (1 << 20)

/*
 * A library that hooks a function in place copies the instructions that start in this many of its
 * first bytes. The kernel knows no probe at the copy, so a breakpoint there kills the program.
 */
#define HOOK_ZONE_BYTES 16

struct probe_site {
	uint64_t address;
	struct site_layout layout;
};

typedef vec(struct probe_site) probe_site_vec;

/* What the sites must show of each call. */
enum placing {
	PLACE_ENTRY,
	PLACE_SPAN, /* its entry and its exit, which may be a tail call */
	/* The same, but the exit may come before one last call, known to be a brief clean-up. */
	PLACE_SPAN_BEFORE_CLEANUP,
	PLACE_RESULT,  /* its entry, and at its exit the result and the caller's registers */
	PLACE_OUTPUTS, /* the same, once the function has made its last store */
};

struct site_needs {
	uint8_t argument_bytes[ARGUMENT_REGISTERS]; /* how much of each is read at the entry */
	bool takes_stack_at_entry;
	bool may_follow_call; /* the entry only marks a moment, so it may come after a call */
	/*
	 * A call needs no site if it returns at once with nothing done, as free(NULL) does, or if
	 * it first goes to a DESTINATION_PROBED.
	 */
	bool counts_only_work;
	bool ignores_null; /* a call that is bound to return NULL needs no site either */
	enum placing placing;
};

enum destination_kind {
	DESTINATION_UNKNOWN,
	DESTINATION_CODE,   /* to be placed as a part of this function */
	DESTINATION_PROBED, /* a function with sites of its own, which serve for this one */
	DESTINATION_RETURNS_ARGUMENT, /* memset or the like, too busy to have probes */
};

struct destination {
	enum destination_kind kind;
	uint64_t address;
	uint64_t start; /* of the function or cold part that holds it; both are 0 if unknown */
	uint64_t end;
	bool has_hook_zone; /* it is a function that a program can find by name */
};

struct function_code {
	uint64_t address;
	size_t size_bytes;
	struct site_needs needs;
	bool may_use_hook_zone;
	/* The hooks are called within placement_find(). This one returns how many bytes it read. */
	size_t (*read)(void *context, uint64_t address, void *buffer, size_t size_bytes);
	/* Whether the function has no frame at this address, where a jump is then a tail call. */
	bool (*is_frameless)(void *context, uint64_t address);
	/* Where a jump to the address, or through it, leads. If NULL, no jump out is followed. */
	struct destination (*follow)(void *context, uint64_t address, bool is_pointer);
	void *context;
};

/*
 * Finds sites of which each call passes exactly one as an entry and, if it returns, one as an exit.
 * If the result is read, a call may pass more entries, with the same stack pointer.
 * Returns false, with no sites, if there is no such set. A function that is only timed and whose
 * code cannot be followed gets no exits.
 */
bool placement_find(const struct function_code *code, probe_site_vec *sites);

/* For a USDT site, which has the arguments in their registers. */
struct site_layout placement_of_marker(uint8_t roles);
