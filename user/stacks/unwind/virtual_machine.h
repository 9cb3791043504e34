/*
 * Unwind rules for the code of V8 and HotSpot. It has no tables, and mostly leaves by computed
 * jumps, so no epilogue can be found. Each machine lays its frames out in a known way instead.
 * It also notes Go's runtime, whose rules come from elf/golang.h.
 */
#pragma once

#include "goroutine.h"
#include "stacks/unwind/hotspot.h"

struct mapping;
struct pc_info;
struct space;

/* Zeroed, the process has none. */
struct virtual_machine {
	const struct image *v8;	 /* the file with its builtins */
	uint64_t hotspot_fields; /* the address of gHotSpotVMStructs */
	struct hotspot jvm;	 /* once it has been found */
	unsigned int searches;	 /* for that */
	struct go_layout go_layout;
};

/* Call it for each new mapping of a file's code. */
void virtual_machine_note(struct virtual_machine *machine, const struct mapping *mapping);

/* Replaces a rule that no table gave, if the pc is a machine's. Returns whether it did. */
bool virtual_machine_mend_rule(struct space *space, const struct mapping *mapping, uint64_t pc,
			       bool in_call, struct pc_info *info);

/* Whether HotSpot has put another method where the one with info's compile_id was. */
bool virtual_machine_has_replaced(const struct space *space, uint64_t pc,
				  const struct pc_info *info);
