/* Names for kernel addresses, from /proc/kallsyms. */
#pragma once

#include <pthread.h>

#include "base/vec.h"

struct kernel_symbol {
	uint64_t address;
	uint32_t name; /* an offset into names */
};

struct kallsyms {
	pthread_t loader; /* until it has been waited for */
	vec(struct kernel_symbol) symbols;
	vec(char) names;
};

/* The kernel takes a tenth of a second to list them, so that happens in a thread. */
void kallsyms_start_loading(struct kallsyms *kallsyms);
void kallsyms_finish_loading(struct kallsyms *kallsyms);

/* NULL if the kernel hides its addresses. */
const char *kallsyms_name_at(struct kallsyms *kallsyms, uint64_t address);
void kallsyms_cleanup(struct kallsyms *kallsyms);
