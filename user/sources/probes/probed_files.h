/*
 * The files in which a process has probes. Each is kept open for its links' sake, and is made known
 * to bpf/hold.h, which has the process held when it execs or maps one of them as data.
 */
#pragma once

#include "sources/probes/link_request.h"
#include "sources/services.h"

void probed_files_add(struct source_services *services, const struct link_request *request);
bool probed_files_have(const struct process *process, const struct image *image);
void probed_files_remove(struct source_services *services, struct process *process,
			 struct image *image);

/* Has the process's execs held from now on, even if it has no probes. */
void probed_files_watch_execs(struct source_services *services, const struct process *process);

/* For a process that has ended. */
void probed_files_cleanup(struct source_services *services, struct process *process);
