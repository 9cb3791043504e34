#include "record/dump.h"

#include "base/cgroup.h"
#include "objects/threads.h"
#include "record/dump_sampler.h"
#include "record/processes.h"
#include "sources/waits/blocked.h"
#include "stacks/unwind/stack_reader.h"
#include "stacks/unwind/unwinder.h"

/* A thread that has woken during one copy has mostly gone back to sleep by the next. */
#define COPY_ROUNDS 3

struct dumped_process {
	struct space space;
	uint32_t rank;
	bool has_children;
	thread_name_vec names;
};

struct taking {
	struct dump *dump;
	struct features features;
	struct kernel_types types;
	struct snapshots snapshots;
	struct table processes; /* struct dumped_process, by pid */
	thread_copy_vec copies; /* the best of each thread so far */
};

static void taking_cleanup(struct taking *taking)
{
	table_for_each(struct dumped_process, process, &taking->processes) {
		space_cleanup(&process->space);
		thread_names_cleanup(&process->names);
	}
	table_clear(&taking->processes);
	thread_copies_cleanup(&taking->copies);
	snapshots_cleanup(&taking->snapshots);
	kernel_types_cleanup(&taking->types);
}

static struct dumped_process *process_of(const struct taking *taking, uint32_t pid)
{
	return table_find(&taking->processes, &pid);
}

/* Returns whether it found any. */
static bool add_listed(struct taking *taking, const id_vec *pids, bool needs_added_parent)
{
	bool found = false;

	vec_for_each(each, pids) {
		struct dumped_process *process, *parent;
		struct proc_stat stat;
		pid_t pid = (pid_t)*each;

		if (pid == getpid() || process_of(taking, pid) ||
		    !proc_read_stat(pid, pid, &stat) || stat.is_kernel_thread)
			continue;
		parent = process_of(taking, stat.parent);
		if (parent)
			parent->has_children = true;
		else if (needs_added_parent)
			continue;
		process = table_get(&taking->processes, each, struct dumped_process);
		process->rank = processes_rank_of(pid);
		space_init(&process->space, &taking->dump->library, pid, 0);
		if (!snapshots_add_process(&taking->snapshots, pid))
			code_library_add_problem(&taking->dump->library,
						 "processes beyond %d are left out", MAX_TARGETS);
		found = true;
	}
	return found;
}

static void add_targets(struct taking *taking, const struct config *config)
{
	scoped(vec) id_vec listed =
		config->cgroup ? cgroup_list_processes(config->cgroup) : proc_list_processes();

	add_listed(taking, &config->pids, false);
	while (add_listed(taking, &listed, config->pids.count))
		;
	table_for_each(struct dumped_process, process, &taking->processes)
		space_map_from_proc(&process->space, 0);
}

/* Only for the threads that have no sound copy yet. Later rounds leave out any new ones. */
static thread_copy_vec copy_stacks(struct taking *taking, bool is_first)
{
	thread_copy_vec copies = snapshots_list(&taking->snapshots);
	scoped(stack_reader) struct stack_reader reader = {};

	vec_for_each(copy, &copies) {
		const struct thread_copy *best =
			thread_copies_find(&taking->copies, copy->thread.id);
		struct space *space = &process_of(taking, copy->thread.id.pid)->space;

		if (!copy->thread.has_user_stack || !(is_first || (best && best->has_run)))
			continue;
		if (reader.space != space) {
			stack_reader_cleanup(&reader);
			stack_reader_open(&reader, space);
		}
		copy->stack = stack_reader_copy(&reader, &copy->thread);
		copy->holds_gil = stack_reader_holds_gil(&reader, &copy->thread);
	}
	snapshots_recheck(&taking->snapshots, &copies);
	return copies;
}

/* It leaves a thread that was on a CPU to be sampled, so that a busy one is shown at its work. */
static bool is_worth_retrying(const struct thread_copy *copy)
{
	return copy->stack && copy->has_run && copy->thread.state != THREAD_RUNNING;
}

static void retry_copies(struct taking *taking)
{
	scoped(thread_copies) thread_copy_vec later = {};

	vec_for_each(copy, &taking->copies) {
		struct thread_copy *retry, former = *copy;

		if (!is_worth_retrying(copy))
			continue;
		if (!later.count)
			later = copy_stacks(taking, false);
		retry = thread_copies_find(&later, copy->thread.id);
		if (retry && retry->stack) {
			*copy = *retry;
			retry->stack = former.stack;
		}
	}
}

static void sample_the_rest(struct taking *taking)
{
	scoped(vec) wanted_sample_vec wanted = {};

	vec_for_each(copy, &taking->copies) {
		if (copy->stack && copy->has_run)
			vec_push(&wanted, { copy->thread.id,
					    &process_of(taking, copy->thread.id.pid)->space });
	}
	dump_sampler_run(&wanted, &taking->features, &taking->types);
	vec_for_each(sample, &wanted) {
		struct thread_copy *copy = thread_copies_find(&taking->copies, sample->id);

		if (!sample->event)
			continue;
		free(copy->stack);
		copy->stack = sample->event;
		copy->thread.state = THREAD_RUNNING;
		copy->has_run = false;
	}
}

static enum wait_reason reason_of(const struct taking *taking, const struct thread_snapshot *thread)
{
	const struct registers *regs = &thread->regs;
	struct blocked_call call = { syscall_number(regs), syscall_argument(regs, 0),
				     syscall_argument(regs, 1) };
	enum wait_reason reason = WAIT_OTHER;

	if (thread->has_user_stack && registers_are_native(regs))
		reason = blocked_reason((pid_t)thread->id.pid, (pid_t)thread->id.tid, &call,
					&taking->features.gpu_majors, &(struct awaited_file){});
	return thread->is_in_disk_wait && reason != WAIT_GPU ? WAIT_DISK : reason;
}

static uint32_t python_name_of(struct taking *taking, const struct dumped_process *process,
			       uint32_t tid)
{
	vec_for_each(thread, &process->names) {
		if (thread->tid == tid)
			return dictionary_add_string(&taking->dump->dictionary, thread->name);
	}
	return 0;
}

static void read_names(struct taking *taking)
{
	table_for_each(struct dumped_process, process, &taking->processes) {
		const struct interpreter_instance *instance = &process->space.interpreter;

		if (cpython_of(instance->file))
			process->names =
				thread_names_read(process->space.pid, cpython_of(instance->file),
						  instance->load_bias);
	}
}

static void add_tasks(struct taking *taking)
{
	scoped(stack_reader) struct stack_reader reader = {};

	vec_for_each(copy, &taking->copies) {
		struct space *space = &process_of(taking, copy->thread.id.pid)->space;
		scoped(vec) named_stack_vec tasks = {};

		if (reader.space != space) {
			stack_reader_cleanup(&reader);
			stack_reader_open(&reader, space);
		}
		tasks = stack_reader_tasks(&reader, &copy->thread);
		vec_for_each(task, &tasks)
			vec_push(&taking->dump->tasks, { copy->thread.id.pid, copy->thread.id.tid,
							 task->name, task->stack });
	}
}

/* All but the stack, which takes longer. */
static void add_thread(struct taking *taking, const struct thread_copy *copy)
{
	const struct thread_snapshot *thread = &copy->thread;
	const struct dumped_process *process = process_of(taking, thread->id.pid);
	struct proc_stat stat = {};

	proc_read_stat((pid_t)thread->id.pid, (pid_t)thread->id.tid, &stat);
	vec_push(&taking->dump->threads,
		 { .pid = thread->id.pid,
		   .tid = thread->id.tid,
		   .name = dictionary_add_string(&taking->dump->dictionary, stat.name),
		   .python_name = python_name_of(taking, process, thread->id.tid),
		   .rank = process->rank,
		   .state = thread->state,
		   .reason = thread->state == THREAD_BLOCKED ? reason_of(taking, thread) : 0,
		   .has_children = process->has_children,
		   .has_gil = space_has_interpreter(&process->space),
		   .holds_gil = copy->holds_gil,
		   .may_be_torn = copy->stack && copy->has_run });
}

/* Only samples have the kernel's frames, so none are kept. */
static uint32_t unwind(struct taking *taking, const struct thread_copy *copy)
{
	struct dictionary *dictionary = &taking->dump->dictionary;
	uint32_t stack = 0;

	if (copy->stack)
		stack = unwinder_stack(&process_of(taking, copy->thread.id.pid)->space,
				       copy->stack);
	while (dictionary_top(dictionary, stack)->kind == FRAME_KERNEL)
		stack = dictionary_caller(dictionary, stack);
	return stack ?: dictionary_add_gap(dictionary, FRAME_UNKNOWN);
}

int dump_take(struct dump *dump, const struct config *config, struct error *err)
{
	scoped(taking) struct taking taking = { dump, features_probe() };
	int result;

	dictionary_init(&dump->dictionary);
	dump->library = (struct code_library){ &dump->dictionary, -1, -1 };
	for (size_t i = 0; i < INTERPRETER_COUNT; i++)
		dump->library.interpreters.maps[i] = -1;
	/* Each mapped file stays open, and each thread that is sampled takes two descriptors. */
	proc_raise_file_limit();
	kernel_types_open(&taking.types);
	result = snapshots_open(&taking.snapshots, &taking.features, &taking.types, err);
	if (result)
		return result;
	add_targets(&taking, config);
	taking.copies = copy_stacks(&taking, true);
	if (!taking.copies.count)
		return error_set(err, -ESRCH,
				 "the target has no threads; check that it is still running");
	for (int round = 1; round < COPY_ROUNDS; round++)
		retry_copies(&taking);
	sample_the_rest(&taking);
	read_names(&taking);
	add_tasks(&taking);
	vec_for_each(copy, &taking.copies)
		add_thread(&taking, copy);
	for (size_t i = 0; i < taking.copies.count; i++)
		dump->threads.items[i].stack = unwind(&taking, &taking.copies.items[i]);
	return 0;
}

void dump_cleanup(struct dump *dump)
{
	if (!dump->library.dictionary)
		return;
	code_library_cleanup(&dump->library);
	dictionary_cleanup(&dump->dictionary);
	vec_free(&dump->threads);
	vec_free(&dump->tasks);
}
