/* For each pc met in an address space, its names and its unwind rule, which the kernel is given
 * too. */
#pragma once

#include "stacks/unwind/space.h"

struct pc_info {
	struct unwind_rule rule;
	uint32_t frame;
	uint32_t inlined;	    /* the functions inlined there, as a stack of their own, or 0 */
	uint16_t rule_before_bytes; /* how far around the pc the rule is known to hold */
	uint16_t rule_after_bytes;
	bool is_python_loop;
	bool is_jit;
	bool shared; /* the kernel has been given the rule */
};

/* NULL if no code is mapped at pc. With in_call, pc is one less than a return address. */
struct pc_info *pc_cache_find(struct space *space, uint64_t pc, bool in_call);

/* Lets the kernel unwind through this pc from now on, and unless in_call, through its neighbours.
 */
void pc_cache_share(struct space *space, uint64_t pc, bool in_call, struct pc_info *info);

void pc_cache_forget(struct space *space, uint64_t start, uint64_t end);

/* Forgets the JIT code that its runtime has since named anew. */
void pc_cache_refresh_jit(struct space *space);
