/* Processes and threads: who they were, how their time was split, and their resident memory. */
#pragma once

#include "analysis/memory/series.h"
#include "base/table.h"
#include "capture/records.h"
#include "thread_state.h"
#include "wait_reason.h"

#define RECENT_THREADS 64

struct process_summary {
	uint64_t id;
	uint32_t pid;
	uint32_t name;
	uint32_t command;
	uint32_t container;
	uint32_t pod;
	uint32_t host;
	uint32_t origin;
	uint32_t rank; /* plus one, or 0 */
	bool is_oom_killed;
	uint64_t start_ns;
	uint64_t end_ns; /* 0 if it outlived the recording */
	bool has_ended;
	uint64_t cpu_ns;
	uint64_t rss_bytes;
	/* What it adds to the total, and to its container's, which count a shared page once. */
	uint64_t own_bytes;
	uint64_t container_own_bytes;
	uint64_t peak_rss_bytes; /* 0 if it was never measured */
};

struct scheduling {
	uint64_t switches;
	uint64_t preemptions;
	uint64_t migrations;
	uint64_t max_runqueue_ns; /* 0 if no wait ended */
	uint64_t runqueue_waits[RUNQUEUE_BUCKETS];
};

struct thread_summary {
	const struct process_summary *process;
	uint32_t tid;
	uint32_t name;
	uint32_t python_name; /* or 0 */
	struct scheduling scheduling;
	uint64_t state_ns[THREAD_STATES];
	uint64_t blocked_ns[WAIT_REASONS];
	uint64_t operators_ns;	 /* the self time of its calls that the capture has one by one */
	struct history *history; /* see path/history.h; NULL until something has happened to it */
};

static inline uint32_t thread_shown_name(const struct thread_summary *thread)
{
	return thread->python_name ?: thread->name;
}

struct container_summary {
	uint32_t id;
	uint64_t processes;
	uint64_t cpu_ns;
	uint64_t rss_bytes;
	uint64_t peak_rss_bytes; /* 0 if it was never measured */
};

/* Which of the targets a profile is of. */
enum task_selection {
	ALL_TARGETS,
	ONE_CONTAINER,
	ONE_PROCESS,
};

struct tasks {
	enum task_selection selection;
	vec(const struct process_summary *) processes;	  /* by CPU time */
	vec(const struct thread_summary *) threads;	  /* likewise */
	vec(const struct container_summary *) containers; /* likewise */
	uint64_t state_ns[THREAD_STATES];
	struct scheduling scheduling;
	struct series resident;
	uint64_t peak_resident_bytes;
	uint64_t last_resident_bytes; /* at the end, or just before the last process exited */

	struct thread_summary *recent[RECENT_THREADS]; /* by tid, as most records name one */
	struct table processes_by_id;
	struct table threads_by_id;
	struct table containers_by_id;
};

void tasks_add(struct tasks *tasks, const struct record *record);
struct process_summary *tasks_process(struct tasks *tasks, uint64_t id);
struct thread_summary *tasks_thread(struct tasks *tasks, uint64_t process, uint64_t tid);
/* Drops the processes that have ended, and the peaks of the rest. */
void tasks_forget_past(struct tasks *tasks);
void tasks_finish(struct tasks *tasks, uint64_t end_ns);
void tasks_cleanup(struct tasks *tasks);
