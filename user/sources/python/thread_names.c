/* The names of Python's threads, which are read when a thread is first seen to run its code. */
#include "objects/threads.h"
#include "sources/round_robin.h"

#define MAX_SEEN_THREADS 65536 /* of a process, after which they are forgotten */

struct names_source {
	struct source base;
	struct round_robin turns;
};

/* The kernel's name for the main thread says more than "MainThread". */
static void names_consume(struct source *source, struct process *process, const struct event *event)
{
	struct table *seen = &process->thread_names.by_tid;

	if ((event->type != EVENT_SAMPLE && event->type != EVENT_WAIT) ||
	    event->tid == event->pid || !((const struct stack_event *)event)->script_depth ||
	    table_find(seen, &event->tid))
		return;
	if (table_count(seen) >= MAX_SEEN_THREADS)
		table_clear(seen);
	table_get(seen, &event->tid, bool);
	process->thread_names.are_stale = true;
}

static bool wants_names(const struct process *process)
{
	return (process->thread_names.are_stale ||
		(process->is_older && !process->thread_names.were_read)) &&
	       cpython_of(process->space.interpreter.file);
}

static void read_names(struct source *source, struct process *process, uint64_t time_ns)
{
	scoped(thread_names) thread_name_vec names =
		thread_names_read(process->pid, cpython_of(process->space.interpreter.file),
				  process->space.interpreter.load_bias);

	process->thread_names.are_stale = false;
	process->thread_names.were_read = true;
	vec_for_each(thread, &names) {
		bool *is_named = table_get(&process->thread_names.by_tid, &thread->tid, bool);

		if (*is_named || thread->tid == (uint32_t)process->pid)
			continue;
		*is_named = true;
		source_write(source, RECORD_THREAD_NAME, time_ns, process->id,
			     .thread_name = { thread->tid,
					      dictionary_add_transient(source_dictionary(source),
								       thread->name) });
		source_set_idle(source, CAVEAT_NONE);
	}
}

static void names_tick(struct source *source, uint64_t time_ns)
{
	struct round_robin *turns = &((struct names_source *)source)->turns;
	struct process *process = round_robin_begin(turns, source->context, wants_names, NULL);

	if (!process)
		return;
	read_names(source, process, time_ns);
	round_robin_end(turns);
}

static void names_end_program(struct source *source, struct process *process, uint64_t time_ns)
{
	table_clear(&process->thread_names.by_tid);
}

const struct source_ops thread_names_ops = {
	.purpose = "the names of Python's threads",
	.size_bytes = sizeof(struct names_source),
	.idle = CAVEAT_NO_PYTHON_THREAD,
	.consume = names_consume,
	.tick = names_tick,
	.end_program = names_end_program,
};
