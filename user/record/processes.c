#include "record/processes.h"

#include <bpf/bpf.h>

#include "base/text.h"
#include "record/arming.h"

static int targets_map(const struct recorder *recorder)
{
	return source_shared_map(&recorder->context, "shared_targets");
}

static void announce(struct recorder *recorder, const struct process *process, uint64_t time_ns)
{
	struct capture_writer *capture = &recorder->context.capture;

	if (recorder->is_active && process->id != recorder->launcher)
		capture_write(capture, &(struct record){
					       RECORD_PROCESS, time_ns, process->id,
					       .identity = { process->pid,
							     capture_string(capture, process->name),
							     process->command } });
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

	process->command = capture_string(&recorder->context.capture, line);
}

static void pass_on(struct recorder *recorder, struct process *process, const struct event *event)
{
	if (recorder->is_active)
		recorder_tell(recorder, consume, process, event);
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
	pass_on(recorder, process, event);
	if (recorder->is_active)
		capture_write(&recorder->context.capture,
			      &(struct record){ RECORD_EXIT, event->time_ns, process->id });
	space_cleanup(&process->space);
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
	space_init(&process->space, &context->library, pid, target.space);
	return process;
}

static void watch(struct recorder *recorder, pid_t pid)
{
	int result = sideband_watch(&recorder->sideband, pid);

	if (result)
		source_caveat(recorder_tasks(recorder), STATUS_PARTIAL,
			      "code that some threads load goes unseen (%s); raise `ulimit -Hn`",
			      strerror(-result));
}

static void read_from_proc(struct recorder *recorder, struct process *process, uint64_t time_ns)
{
	char words[COMMAND_BYTES + 1];
	ssize_t size_bytes =
		proc_read(words, sizeof(words), "/proc/%d/cmdline", proc_live_thread(process->pid));
	struct proc_stat stat = {};

	proc_read_stat(process->pid, process->pid, &stat);
	memcpy(process->name, stat.name, sizeof(process->name));
	set_command(recorder, process, words, MAX(size_bytes, 0));
	space_map_from_proc(&process->space, time_ns);
}

/* Watching comes first and reading last, so that a mapping is seen twice rather than never. */
static struct process *adopt(struct recorder *recorder, pid_t pid)
{
	struct target target = { .process = ++recorder->last_id, .space = recorder->last_id };
	struct process *process;

	if (pid == getpid() ||
	    bpf_map_lookup_elem(targets_map(recorder), &pid, &(struct target){}) == 0)
		return NULL;
	watch(recorder, pid);
	if (bpf_map_update_elem(targets_map(recorder), &pid, &target, BPF_NOEXIST) != 0)
		return NULL;
	/* If it has exited, no event will remove it, and a stranger could be given its pid. */
	if (!proc_live_thread(pid) && bpf_map_delete_elem(targets_map(recorder), &pid) == 0)
		return NULL;
	process = add_process(recorder, pid, target, now_ns());
	read_from_proc(recorder, process, process->space_began_ns);
	return process;
}

/* Returns whether it found any. Those born after their parent was adopted follow by themselves. */
static bool adopt_children(struct recorder *recorder)
{
	scoped(vec) id_vec pids = proc_list_processes();
	bool found = false;

	vec_for_each(pid, &pids) {
		struct proc_stat stat;

		if (proc_read_stat((pid_t)*pid, (pid_t)*pid, &stat) &&
		    table_find(&recorder->context.processes, &stat.parent))
			found |= adopt(recorder, (pid_t)*pid) != NULL;
	}
	return found;
}

int processes_adopt(struct recorder *recorder, const id_vec *pids, struct error *err)
{
	vec_for_each(pid, pids)
		adopt(recorder, (pid_t)*pid);
	if (!table_count(&recorder->context.processes))
		return error_set(err, -ESRCH,
				 "process %u ended before recording began; launch it with `record "
				 "-- COMMAND`",
				 pids->items[0]);
	while (adopt_children(recorder))
		;
	return 0;
}

int processes_adopt_launcher(struct recorder *recorder, pid_t pid, struct error *err)
{
	struct process *process = adopt(recorder, pid);

	if (!process)
		return error_set(err, -ESRCH, "the command's process ended before it could be run");
	process->is_stand_in = true;
	recorder->launcher = process->id;
	return 0;
}

bool processes_have_ended(const struct recorder *recorder)
{
	uint32_t pid;

	return bpf_map_get_next_key(targets_map(recorder), NULL, &pid) != 0;
}

static void on_fork(struct recorder *recorder, const struct fork_event *event)
{
	const struct event *head = &event->head;
	struct process *child =
		add_process(recorder, (pid_t)head->pid, head->target, head->time_ns);
	const struct process *parent = table_find(&recorder->context.processes, &event->parent_pid);

	child->is_stand_in = event->shares_memory;
	if (parent) {
		memcpy(child->name, parent->name, sizeof(child->name));
		child->command = parent->command;
		space_inherit(&child->space, &parent->space, head->time_ns);
	} else {
		read_from_proc(recorder, child, head->time_ns);
	}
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
	space_init(&process->space, &recorder->context.library, process->pid, process->space.id);
	process->space_began_ns = event->time_ns;
	process->is_execing = true;
}

static void on_exec(struct recorder *recorder, struct process *process,
		    const struct exec_event *event)
{
	const struct event *head = &event->head;

	/* The kernel drops a task's perf events as it execs a set-user-ID program. */
	if (!process->is_execing) {
		on_exec_begins(recorder, process,
			       &(struct event){ head->time_ns, EVENT_EXEC_BEGINS });
		watch(recorder, process->pid);
		space_map_from_proc(&process->space, head->time_ns);
	}
	if (process->id == recorder->launcher)
		recorder->launcher = 0;
	process->space.id = head->target.space;
	process->is_execing = process->is_stand_in = false;
	process->has_new_code = true;
	memcpy(process->name, event->name, sizeof(process->name));
	set_command(recorder, process, event->command,
		    head->size_bytes - offsetof(struct exec_event, command));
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

static void on_mappings_lost(struct recorder *recorder)
{
	source_caveat(recorder_tasks(recorder), STATUS_PARTIAL,
		      "code was mapped too fast to follow, so some stacks are incomplete");
	table_for_each(struct process, process, &recorder->context.processes) {
		space_map_from_proc(&process->space, process->space_began_ns);
		process->has_new_code = true;
	}
}

void processes_follow(void *context, const struct event *event)
{
	struct recorder *recorder = context;
	struct process *process = table_find(&recorder->context.processes, &event->pid);

	if (event->type == EVENT_FORK)
		on_fork(recorder, (const void *)event);
	else if (event->type == EVENT_MAPPINGS_LOST)
		on_mappings_lost(recorder);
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
