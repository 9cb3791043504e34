/*
 * Decides whether a file of a process may have probes. A probe is a breakpoint written into the
 * code, so it must stay out of code that the program will copy, read or has already patched.
 */
#pragma once

#include "sources/probes/links.h"

#define DATA_MAPPING_REASON "the process maps the file as data, and would read the breakpoints"

/* Looks at the files that the process has newly mapped. Returns whether it found a new hazard. */
bool probe_guard_examine(struct source_context *context, struct process *process);

/* Why the process's hazards rule out this source's probes in the file, or NULL if they do not. */
const char *probe_guard_hazard(const struct source *source, const struct process *process,
			       const struct image *image);

/* Why these probes must not be attached now, for that or any other reason, or NULL. */
const char *probe_guard_refusal(struct source *source, const struct link_request *request);
