/* One process's operator probes: those that stay on, and those that are on only in windows. */
#pragma once

#include "base/proc.h"
#include "sources/operators/cost_meter.h"
#include "sources/operators/ops_writer.h"

/* How far a process has got, in all and within windows. */
struct progress_marks {
	uint64_t always_on_calls;
	uint64_t always_on_window_calls;
	uint64_t boundary_calls;
	uint64_t boundary_window_calls;
	uint64_t work_ns; /* the callers' CPU time, less that of probes */
	uint64_t window_work_ns;
	uint64_t window_cost_ns;
	uint64_t window_waited_ns;
	uint64_t window_active_ns;
	struct proc_schedstat caller;
};

/* For the groups that were moved to windows together, and what had passed by then. */
struct ops_scale {
	uint32_t id;
	struct progress_marks start;
	bool has_one_boundary; /* its windows' boundaries have all been called equally often */
};

enum window_state {
	WINDOW_NONE,
	WINDOW_DUE_LATER,
	WINDOW_OPENING, /* at the next boundary between steps, like closing */
	WINDOW_OPEN,
	WINDOW_CLOSING,
	WINDOW_CLOSED, /* its probes stay a moment, for the exits of calls that began in it */
};

struct ops_window {
	enum window_state state;
	link_vec links;
	uint64_t next_ns; /* when to look at it again */
	uint64_t due_work_ns;
	uint64_t boundary_key; /* a name key, or 0 */
	unsigned int missed_boundaries;
	uint64_t cost_at_miss_ns; /* of all the process's probes, at the first of those misses */
	uint64_t asked_cost_ns;
	uint64_t changed_ns; /* its state */
	struct progress_marks at_opening;
	uint64_t last_work_ns; /* for once the process has gone */
	uint64_t mean_cost_ns;
	uint64_t past_work_ns;	  /* within those that have closed */
	uint64_t aligned_work_ns; /* within the last that held whole steps */
	uint64_t cycle_cost_ns;	  /* the state's costs when the last one closed */
	uint64_t cycle_window_cost_ns;
	uint64_t cycle_work_ns;
	uint64_t attaching_ns; /* in all */
	uint64_t cycles;
	int callers_clock; /* of the one thread that had made all the calls by the first move; or 0
			    */
	uint32_t thread_changes; /* by then, like the next */
	uint64_t cost_before_clock_ns;
	pid_t caller;			    /* the thread that had called last by then */
	struct proc_schedstat caller_times; /* as last read, for once it has gone */
	struct stretch_start {
		uint64_t time_ns;
		uint64_t cpu_ns;
		uint64_t calls;
		uint64_t cost_ns;
	} stretch;
	struct stretch gap; /* before the window that is attached */
};

struct ops_process {
	struct process *process;
	struct ops_state *state; /* NULL until it has probes */
	link_vec *links;	 /* those that stay on, from links_of() */
	uint32_t generation;
	struct table moved; /* the id of its scale, by group */
	vec(struct ops_scale) scales;
	struct ops_window window;
	struct runtime_facts facts;
};

/* What they all share. */
struct ops_prober {
	struct source *source;
	struct ops_planner planner;
	struct ops_writer writer;
	struct ops_state *states;
	struct cost_meter meter;
	uint32_t last_scale;
	struct table busy_groups; /* its keys are the groups that may be moved to windows */
};

/* Links the planned points that are windowed, or those that are not. With none, its id is 0. */
struct link ops_process_attach(struct ops_prober *prober, const struct ops_process *traced,
			       struct image *image, const probe_point_vec *planned,
			       bool is_windowed);
