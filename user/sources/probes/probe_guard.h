/*
 * Decides whether a file of a process may have probes. A probe is a breakpoint written into the
 * code, so it must stay out of code that the program will copy, read or has already patched.
 */
#pragma once

#include "sources/probes/link_request.h"
#include "sources/services.h"

/* Looks at the files that the process has newly mapped. Returns whether it found a new hazard. */
bool probe_guard_examine(struct source_services *services, struct process *process);

/* Why the process's hazards rule out this source's probes in the file, or CAVEAT_NONE. */
enum caveat_code probe_guard_hazard(const struct source *source, const struct process *process,
				    const struct image *image);

/* Why these probes must not be attached now, for that or any other reason, or CAVEAT_NONE. */
enum caveat_code probe_guard_refusal(struct source *source, const struct link_request *request);
