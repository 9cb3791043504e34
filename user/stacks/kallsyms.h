/* Names for kernel addresses, read from /proc/kallsyms on first use. */
#pragma once

#include "base/vec.h"

struct kernel_symbol {
	uint64_t address;
	uint32_t name; /* an offset into names */
};

struct kallsyms {
	bool loaded;
	vec(struct kernel_symbol) symbols;
	vec(char) names;
};

/* NULL if the kernel hides its addresses. */
const char *kallsyms_name_at(struct kallsyms *kallsyms, uint64_t address);
void kallsyms_cleanup(struct kallsyms *kallsyms);
