/*
 * Chooses which instructions of a function to probe. The kernel emulates a push or a jump, but
 * single-steps anything else at several times the cost.
 */
#pragma once

#include "base/vec.h"
#include "sites.h"

#define PLACEMENT_MAX_BYTES (1 << 20)

struct site {
	uint32_t offset;   /* from the function's start */
	uint8_t roles;	   /* enum site_role */
	uint8_t condition; /* of the jump, or SITE_ALWAYS */
};

typedef vec(struct site) site_vec;

struct function_code {
	const uint8_t *bytes;
	size_t size_bytes;
	size_t kept_arguments; /* how many registers must still hold theirs at the entry site */
	/*
	 * An exit may come before one last call. For functions whose epilogue is known to begin
	 * with a rare, brief clean-up, which would otherwise force the probe onto the `ret`.
	 */
	bool ends_with_cleanup;
	/* Whether the function has no frame at this offset, so that a jump there is a tail call. */
	bool (*is_frameless)(void *context, uint32_t offset);
	void *context;
};

/*
 * A site that each call passes once, with the return address on top of the stack. Returns false if
 * there is none that is safe to probe.
 */
bool placement_find_entry(const struct function_code *code, struct site *site);

/*
 * The entry, and sites of which each call that returns passes exactly one as an exit. If the code
 * cannot be followed, there are no exits. If there is no entry, there is nothing.
 */
site_vec placement_find_all(const struct function_code *code);

/* Each `ret` itself, where the result can be read. */
site_vec placement_find_returns(const struct function_code *code);
