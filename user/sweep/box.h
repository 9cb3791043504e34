/* One run of a workload within a setting's limits, directly or in a container, and its ending. */
#pragma once

#include <sys/resource.h>

#include "base/error.h"
#include "base/signals.h"
#include "sweep/plan.h"

/* What all of a sweep's runs share. */
struct site {
	const struct plan *plan;
	id_vec cpus;	 /* that it may use, with a core's second threads last */
	char name[32];	 /* of its cgroup and container, which follows from its directory */
	char *cgroup;	 /* NULL without cgroup v2 */
	int cgroup_lock; /* the root cgroup, which each sweep holds with a shared lock, or -1 */
	bool has_enabled_memory; /* the controller, in the root cgroup */
	struct signals *signals;
	int stop_signal; /* that has come, or 0 */
};

/* Refuses a limit that cannot be enforced, and clears away what a killed sweep has left. */
int site_open(struct site *site, const struct plan *plan, struct error *err);
/* Call it before the first run. site_cleanup() undoes what it changes in the root cgroup. */
void site_enable_controller(struct site *site);
void site_cleanup(struct site *site);

/* Waits for the descriptor, if it is not -1. Returns false if the time or a signal comes first. */
bool site_wait(struct site *site, int fd, uint64_t until_ns);

/* What the child notes as it execs. */
struct departure {
	uint64_t time_ns;
	long peak_kib; /* of our own pages, which the kernel counts in the command's peak */
};

struct box {
	struct site *site;
	pid_t pid;
	int pidfd;
	int gate;
	struct departure *start;
	uint64_t end_ns; /* 0 until it has ended, like the rest */
	int status;
	struct rusage usage;
};

/* The process waits for box_release(). Its output goes to log. Clean up even if it fails. */
int box_open(struct box *box, struct site *site, const struct setting *setting,
	     char *const *command, int log, struct error *err);
void box_release(struct box *box);
/* Returns whether it has ended by then. */
bool box_wait(struct box *box, uint64_t until_ns);
/* Ends it and all that it has started, politely at first. The cgroup can still be read. */
void box_stop(struct box *box);
void box_cleanup(struct box *box);

/* A figure from a file of the cgroup, after a label if there is one. NAN if there is none. */
double site_figure(const struct site *site, const char *file, const char *label);
