#include "record/processes.h"

#include <ctype.h>

#include "base/cgroup.h"
#include "base/secrets.h"
#include "base/text.h"
#include "record/arming.h"
#include "record/disarming.h"
#include "sources/probes/links.h"
#include "sources/probes/probed_files.h"

#define ENVIRONMENT_BYTES (128 << 10)

static void announce(struct recorder *recorder, const struct process *process, uint64_t time_ns)
{
	struct capture_writer *capture = &recorder->services.capture;

	if (recorder->is_active && process->id != recorder->launcher)
		recorder_write(recorder, RECORD_PROCESS, time_ns, process->id,
			       .identity = { .pid = process->pid,
					     .name = capture_string(capture, process->name),
					     .command = process->command,
					     .container = process->container,
					     .pod = process->pod,
					     .rank = process->rank });
}

void processes_announce(struct recorder *recorder)
{
	table_for_each(struct process, process, &recorder->context.processes)
		announce(recorder, process, 0);
}

static void set_command(struct recorder *recorder, struct process *process, const char *words,
			size_t size_bytes)
{
	scoped(memory) char *line = text_command_line(words, size_bytes);
	scoped(memory) char *masked = secrets_mask_line(line);

	process->command = dictionary_add_transient(&recorder->services.capture.dictionary, masked);
}

/* torchrun's variable, and then those of Open MPI, MPICH and Slurm. */
uint32_t processes_rank_of(pid_t pid)
{
	static const char *const names[] = { "RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK=",
					     "SLURM_PROCID=" };
	char text[ENVIRONMENT_BYTES];
	ssize_t size_bytes = proc_read(text, sizeof(text), "/proc/%d/environ", pid);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		for (const char *at = text; at < text + size_bytes; at += strlen(at) + 1) {
			if (starts_with(at, names[i]) && isdigit(at[strlen(names[i])]))
				return MIN(strtoul(at + strlen(names[i]), NULL, 10), INT32_MAX) + 1;
		}
	}
	return 0;
}

static void set_place(struct recorder *recorder, struct process *process, uint64_t cgroup_id)
{
	struct container_id container = cgroup_container_of(process->pid, cgroup_id);

	/* A container that ends at once is gone before its exec is read. The fork has named it. */
	if (container.is_unknown)
		return;
	process->container =
		dictionary_add_transient(&recorder->services.capture.dictionary, container.text);
	process->pod =
		dictionary_add_transient(&recorder->services.capture.dictionary, container.pod);
	process->rank = processes_rank_of(process->pid);
}

static void pass_on(struct recorder *recorder, struct process *process, const struct event *event)
{
	if (!recorder->is_active)
		return;
	recorder_tell(recorder, consume, process, event);
	governor_consume(recorder, event);
	disarming_consume(recorder, process, event);
}

void processes_end_program(struct recorder *recorder, struct process *process, uint64_t time_ns)
{
	if (!recorder->is_active || process->is_execing)
		return;
	arming_offer(recorder, process, ARMING_MISSED);
	recorder_tell(recorder, end_program, process, time_ns);
}

static void on_process_exit(struct recorder *recorder, struct process *process,
			    const struct event *event)
{
	processes_end_program(recorder, process, event->time_ns);
	if (recorder->is_active)
		governor_end_process(recorder, process, event->time_ns);
	pass_on(recorder, process, event);
	if (recorder->is_active)
		recorder_write(recorder, RECORD_EXIT, event->time_ns, process->id,
			       .exit.is_oom_kill = ((const struct exit_event *)event)->is_oom_kill);
	links_forget(&recorder->services, process);
	probed_files_cleanup(&recorder->services, process);
	space_cleanup(&process->space);
	process_memory_cleanup(&process->memory);
	table_remove(&recorder->context.processes, process);
}

static struct process *add_process(struct recorder *recorder, pid_t pid, struct target target,
				   uint64_t time_ns)
{
	struct source_context *context = &recorder->context;
	struct process *process = table_find(&context->processes, &pid);
	struct exit_event lost_exit = { .head = { .time_ns = time_ns, .type = EVENT_EXIT } };

	if (process)
		on_process_exit(recorder, process, &lost_exit.head);
	process = table_get(&context->processes, &pid, struct process);
	*process = (struct process){
		.id = target.process, .pid = pid, .space_began_ns = time_ns, .has_new_code = true
	};
	space_init(&process->space, &recorder->services.library, pid, target.space);
	return process;
}

void processes_watch(struct recorder *recorder, pid_t pid)
{
	int result = sideband_watch(&recorder->sideband, pid);

	if (result)
		source_caveat(recorder_process_source(recorder), CAVEAT_UNWATCHED_THREADS,
			      .message = strerror(-result));
}

struct process *processes_add_running(struct recorder *recorder, pid_t pid, struct target target,
				      uint64_t time_ns)
{
	struct process *process = add_process(recorder, pid, target, time_ns);
	char words[COMMAND_BYTES + 1];
	ssize_t size_bytes =
		proc_read(words, sizeof(words), "/proc/%d/cmdline", proc_live_thread(process->pid));
	struct proc_stat stat = {};

	proc_read_stat(process->pid, process->pid, &stat);
	memcpy(process->name, stat.name, sizeof(process->name));
	set_command(recorder, process, words, MAX(size_bytes, 0));
	set_place(recorder, process, 0);
	space_map_from_proc(&process->space, time_ns);
	process->is_stand_in = stat.is_kernel_thread;
	announce(recorder, process, time_ns);
	return process;
}

static void on_fork(struct recorder *recorder, const struct fork_event *event)
{
	const struct process *parent = table_find(&recorder->context.processes, &event->parent_pid);
	const struct event *head = &event->head;
	struct process *child;

	if (!parent) {
		processes_add_running(recorder, (pid_t)head->pid, head->target, head->time_ns);
		return;
	}
	child = add_process(recorder, (pid_t)head->pid, head->target, head->time_ns);
	child->is_stand_in = event->shares_memory;
	child->inherited_bytes = event->anonymous_pages * getpagesize();
	memcpy(child->name, parent->name, sizeof(child->name));
	child->command = parent->command;
	child->container = parent->container;
	child->pod = parent->pod;
	child->rank = parent->rank;
	space_inherit(&child->space, &parent->space, head->time_ns);
	announce(recorder, child, head->time_ns);
}

static void on_exec_begins(struct recorder *recorder, struct process *process,
			   const struct event *event)
{
	/* Each watcher of a thread reports it, and a thread can have two. */
	if (process->is_execing)
		return;
	processes_end_program(recorder, process, event->time_ns);
	pass_on(recorder, process, event);
	space_cleanup(&process->space);
	space_init(&process->space, &recorder->services.library, process->pid, 0);
	process->space_began_ns = event->time_ns;
	process->is_execing = process->has_lost_code = true;
	process->is_examined = false;
	process->hazards = HAZARD_NONE;
	process->has_fresh_memory = recorder->is_active;
	process_memory_cleanup(&process->memory);
}

static void on_exec(struct recorder *recorder, struct process *process,
		    const struct exec_event *event)
{
	const struct event *head = &event->head;

	/* The kernel drops a task's perf events as it execs a set-user-ID program. */
	if (!process->is_execing) {
		on_exec_begins(recorder, process,
			       &(struct event){ head->time_ns, EVENT_EXEC_BEGINS });
		processes_watch(recorder, process->pid);
		space_map_from_proc(&process->space, head->time_ns);
	}
	if (process->id == recorder->launcher)
		recorder->launcher = 0;
	space_set_id(&process->space, head->target.space);
	process->is_execing = process->is_stand_in = false;
	process->has_new_code = true;
	memcpy(process->name, event->name, sizeof(process->name));
	set_command(recorder, process, event->command,
		    head->size_bytes - offsetof(struct exec_event, command));
	set_place(recorder, process, event->cgroup_id);
	announce(recorder, process, head->time_ns);
	pass_on(recorder, process, head);
}

static void on_mapping(struct process *process, const struct mapping_event *event)
{
	struct proc_mapping mapping = { event->start,  event->end,   event->offset,
					event->device, event->inode, event->path };

	space_map(&process->space, &mapping, event->head.time_ns);
	process->has_new_code = true;
}

/* Each CPU's ring tells of its own loss, and one reading makes up for all that came before it. */
static void on_mappings_lost(struct recorder *recorder, uint64_t time_ns)
{
	if (time_ns < recorder->reread_mappings_ns)
		return;
	recorder->reread_mappings_ns = now_ns();
	source_caveat(recorder_process_source(recorder), CAVEAT_LOST_MAPPINGS);
	table_for_each(struct process, process, &recorder->context.processes) {
		space_map_from_proc(&process->space, process->space_began_ns);
		process->has_new_code = true;
	}
}

void processes_follow(void *context, const struct event *event)
{
	struct recorder *recorder = context;
	struct code_library *library = &recorder->services.library;
	struct process *process = table_find(&recorder->context.processes, &event->pid);

	if (interpreters_consume(&library->interpreters, library->dictionary, event))
		return;
	if (event->type == EVENT_FORK)
		on_fork(recorder, (const void *)event);
	else if (event->type == EVENT_MAPPINGS_LOST)
		on_mappings_lost(recorder, event->time_ns);
	else if (!process || (event->target.process && event->target.process != process->id))
		return;
	else if (event->type == EVENT_MAPPING)
		on_mapping(process, (const void *)event);
	else if (event->type == EVENT_EXEC_BEGINS)
		on_exec_begins(recorder, process, event);
	else if (event->type == EVENT_EXEC)
		on_exec(recorder, process, (const void *)event);
	else if (event->type == EVENT_EXIT)
		on_process_exit(recorder, process, event);
	else if (event->type != EVENT_SAMPLE || process->id != recorder->launcher)
		pass_on(recorder, process, event);
}
