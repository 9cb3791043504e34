/* Finds a pc's unwind rule and names, from its file or from JIT code, and caches them. */
#pragma once

#include "stacks/unwind/space.h"

/*
 * NULL if no code is mapped at pc. With in_call, pc is one less than a return address. time_ns is
 * when the stack was taken.
 */
struct pc_info *pc_lookup(struct space *space, uint64_t pc, bool in_call, uint64_t time_ns);

/* Forgets the JIT code that its runtime has since given another name. */
void pc_lookup_refresh_jit(struct space *space);
