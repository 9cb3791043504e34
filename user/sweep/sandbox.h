/* One run of a workload within a setting's limits, directly or in a container, and its ending. */
#pragma once

#include <sys/resource.h>

#include "base/error.h"
#include "base/signals.h"
#include "sweep/plan.h"

/* What all of a sweep's runs share. */
struct sweep_host {
	const struct plan *plan;
	id_vec cpus;	     /* that it may use, with a core's second threads last */
	char name[32];	     /* of its cgroup and container, which follows from its directory */
	char *cgroup;	     /* NULL without cgroup v2 */
	int cgroup_lock;     /* the root cgroup, which each sweep holds with a shared lock, or -1 */
	char *cgroup_parent; /* the engine's name for `cgroup`, or NULL */
	bool has_enabled_memory; /* the controller, in the root cgroup */
	char *first_controllers; /* those that were on there before an engine ran, or NULL */
	struct signals *signals;
	int stop_signal; /* that has come, or 0 */
};

/*
 * Refuses a limit that cannot be enforced, and clears away what a killed sweep has left. It may
 * return in a new process, as reaper_start() does.
 */
int sweep_host_open(struct sweep_host *host, const struct plan *plan, struct error *err);
/* Call it before the first run. sweep_host_cleanup() undoes what it changes in the root cgroup. */
void sweep_host_enable_controller(struct sweep_host *host);
void sweep_host_cleanup(struct sweep_host *host);

/* Waits for the descriptor, if it is not -1. Returns false if the time or a signal comes first. */
bool sweep_host_wait(struct sweep_host *host, int fd, uint64_t until_ns);

/* What the child notes, in shared memory, just before it execs the workload. */
struct exec_note {
	uint64_t time_ns;
	long peak_kib; /* of our own pages, which the kernel counts in the command's peak */
};

struct sandbox {
	struct sweep_host *host;
	pid_t pid;
	int pidfd;
	int gate;
	struct exec_note *start;
	uint64_t end_ns; /* 0 until it has ended, like the next two */
	int status;
	struct rusage usage;
};

/* The process waits for sandbox_release(). Its output goes to log. Clean up even if it fails. */
int sandbox_open(struct sandbox *sandbox, struct sweep_host *host, const struct setting *setting,
		 char *const *command, int log, struct error *err);
void sandbox_release(struct sandbox *sandbox);
/* Returns whether it has ended by then. */
bool sandbox_wait(struct sandbox *sandbox, uint64_t until_ns);
/* Ends it and all that it has started, politely at first. The cgroup can still be read. */
void sandbox_stop(struct sandbox *sandbox);
void sandbox_cleanup(struct sandbox *sandbox);

/* The number after the label, which may be empty, in a file of the cgroup. NAN if there is none. */
double sweep_host_figure(const struct sweep_host *host, const char *file, const char *label);
