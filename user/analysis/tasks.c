#include "analysis/tasks.h"

struct process_summary *tasks_process(struct tasks *tasks, uint64_t id)
{
	struct process_summary *process =
		table_get(&tasks->processes_by_id, &id, struct process_summary);

	process->id = id;
	return process;
}

struct thread_summary *tasks_thread(struct tasks *tasks, uint64_t process, uint64_t tid)
{
	struct thread_summary *thread = tasks->recent[tid % RECENT_THREADS];

	if (thread && thread->tid == tid && thread->process->id == process)
		return thread;
	thread = table_get(&tasks->threads_by_id, (&(uint64_t[]){ process, tid }),
			   struct thread_summary);
	tasks->recent[tid % RECENT_THREADS] = thread;
	if (!thread->process)
		*thread = (struct thread_summary){ .process = tasks_process(tasks, process),
						   .tid = tid };
	return thread;
}

static struct container_summary *container_of(struct tasks *tasks,
					      const struct process_summary *process)
{
	struct container_summary *container =
		table_get(&tasks->containers_by_id, &process->container, struct container_summary);

	container->id = process->container;
	return container;
}

static void add_scheduling(struct scheduling *scheduling, const struct record *record)
{
	if (record->type == RECORD_THREAD) {
		scheduling->switches += record->thread.switches;
		scheduling->preemptions += record->thread.preemptions;
		scheduling->migrations += record->thread.migrations;
		scheduling->max_runqueue_ns =
			MAX(scheduling->max_runqueue_ns, record->thread.max_runqueue_ns);
	} else if (record->runqueue.bucket < RUNQUEUE_BUCKETS) {
		scheduling->runqueue_waits[record->runqueue.bucket] += record->runqueue.waits;
	}
}

static void add_thread_times(struct tasks *tasks, struct process_summary *process,
			     const struct record *record)
{
	struct thread_summary *thread = tasks_thread(tasks, record->process, record->thread.tid);

	thread->name = record->thread.name;
	if (thread->tid == process->pid && thread->name)
		process->name = thread->name;
	add_scheduling(&thread->scheduling, record);
	add_scheduling(&tasks->scheduling, record);
	for (int i = 0; i < THREAD_STATES; i++) {
		thread->state_ns[i] += record->thread.state_ns[i];
		tasks->state_ns[i] += record->thread.state_ns[i];
	}
	process->cpu_ns += record->thread.state_ns[THREAD_RUNNING];
}

/* A page that only a process outside the selection is said to own still counts within it. */
static uint64_t repeated_bytes(const struct tasks *tasks, const struct record *record)
{
	if (tasks->selection == ONE_PROCESS)
		return 0;
	return tasks->selection == ONE_CONTAINER ? record->resident.container_repeated_bytes
						 : record->resident.repeated_bytes;
}

static void set_resident(struct tasks *tasks, struct process_summary *process,
			 const struct record *record)
{
	struct container_summary *container = container_of(tasks, process);
	uint64_t bytes = record->resident.bytes;
	uint64_t own_bytes = bytes - MIN(repeated_bytes(tasks, record), bytes);
	uint64_t container_own_bytes =
		tasks->selection == ONE_PROCESS
			? bytes
			: bytes - MIN(record->resident.container_repeated_bytes, bytes);

	container->rss_bytes += container_own_bytes - process->container_own_bytes;
	container->peak_rss_bytes = MAX(container->peak_rss_bytes, container->rss_bytes);
	series_set(&tasks->resident, record->time_ns,
		   tasks->resident.value - process->own_bytes + own_bytes);
	process->rss_bytes = bytes;
	process->own_bytes = own_bytes;
	process->container_own_bytes = container_own_bytes;
	if (tasks->resident.value)
		tasks->last_resident_bytes = tasks->resident.value;
}

void tasks_add(struct tasks *tasks, const struct record *record)
{
	struct process_summary *process = tasks_process(tasks, record->process);

	if (record->type == RECORD_PROCESS) {
		if (!process->pid)
			process->start_ns = record->time_ns;
		process->pid = record->identity.pid;
		process->name = record->identity.name;
		process->command = record->identity.command;
		process->pod = record->identity.pod;
		process->rank = record->identity.rank;
		container_of(tasks, process)->rss_bytes -= process->container_own_bytes;
		process->container = record->identity.container;
		container_of(tasks, process)->rss_bytes += process->container_own_bytes;
	} else if (record->type == RECORD_THREAD) {
		add_thread_times(tasks, process, record);
	} else if (record->type == RECORD_THREAD_NAME) {
		tasks_thread(tasks, record->process, record->thread_name.tid)->python_name =
			record->thread_name.name;
	} else if (record->type == RECORD_RUNQUEUE) {
		add_scheduling(
			&tasks_thread(tasks, record->process, record->runqueue.tid)->scheduling,
			record);
		add_scheduling(&tasks->scheduling, record);
	} else if (record->type == RECORD_RESIDENT) {
		set_resident(tasks, process, record);
		process->peak_rss_bytes = MAX(process->peak_rss_bytes, record->resident.peak_bytes);
	} else if (record->type == RECORD_EXIT) {
		process->has_ended = true;
		process->is_oom_killed = record->exit.is_oom_kill;
		process->end_ns = MAX(record->time_ns, process->start_ns);
		if (process->rss_bytes)
			set_resident(tasks, process,
				     &(struct record){ RECORD_RESIDENT, record->time_ns });
	}
}

void tasks_forget_past(struct tasks *tasks)
{
	uint64_t resident_bytes = tasks->resident.value;

	table_for_each(struct process_summary, process, &tasks->processes_by_id) {
		if (process->has_ended)
			process->pid = 0;
		process->peak_rss_bytes = process->rss_bytes;
	}
	table_for_each(struct container_summary, container, &tasks->containers_by_id)
		container->peak_rss_bytes = container->rss_bytes;
	series_cleanup(&tasks->resident);
	tasks->resident = (struct series){};
	series_set(&tasks->resident, 0, resident_bytes);
}

static int compare_processes(const void *left, const void *right)
{
	const struct process_summary *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->cpu_ns, a->cpu_ns) ?: COMPARE(a->id, b->id);
}

static int compare_threads(const void *left, const void *right)
{
	const struct thread_summary *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->state_ns[THREAD_RUNNING], a->state_ns[THREAD_RUNNING])
		       ?: COMPARE(a->tid, b->tid);
}

static int compare_containers(const void *left, const void *right)
{
	const struct container_summary *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->cpu_ns, a->cpu_ns) ?: COMPARE(a->id, b->id);
}

static void sum_containers(struct tasks *tasks)
{
	vec_for_each(process, &tasks->processes) {
		struct container_summary *container = container_of(tasks, *process);

		if (container->id && !container->processes++)
			vec_push(&tasks->containers, container);
		container->cpu_ns += (*process)->cpu_ns;
		container->peak_rss_bytes =
			MAX(container->peak_rss_bytes, (*process)->peak_rss_bytes);
	}
	vec_sort(&tasks->containers, compare_containers);
}

void tasks_finish(struct tasks *tasks, uint64_t end_ns)
{
	series_finish(&tasks->resident, end_ns);
	tasks->peak_resident_bytes = tasks->resident.peak;
	table_for_each(const struct process_summary, process, &tasks->processes_by_id) {
		if (process->pid)
			vec_push(&tasks->processes, process);
		tasks->peak_resident_bytes =
			MAX(tasks->peak_resident_bytes, process->peak_rss_bytes);
	}
	/* A thread without a name has had no totals, as in a capture that was cut short. */
	table_for_each(const struct thread_summary, thread, &tasks->threads_by_id) {
		if (thread->process->pid && (thread->name || thread->state_ns[THREAD_RUNNING]))
			vec_push(&tasks->threads, thread);
	}
	vec_sort(&tasks->processes, compare_processes);
	vec_sort(&tasks->threads, compare_threads);
	sum_containers(tasks);
}

void tasks_cleanup(struct tasks *tasks)
{
	vec_free(&tasks->processes);
	vec_free(&tasks->threads);
	series_cleanup(&tasks->resident);
	table_clear(&tasks->processes_by_id);
	table_clear(&tasks->threads_by_id);
	vec_free(&tasks->containers);
	table_clear(&tasks->containers_by_id);
}
