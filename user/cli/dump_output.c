#include "cli/dump_output.h"

#include "analysis/stacks/places.h"
#include "analysis/tables/put.h"
#include "report/report.h"

#define MAX_NAMED_THREADS 8
#define MAX_COLUMNS 200

static const char *const state_names[THREAD_STATES] = { "running", "runnable", "blocked",
							"stopped" };

/*
 * A thread takes or drops the GIL only while it runs. So the reading belongs with its stack only if
 * it stayed off the CPUs. A running thread's stack is a sample, which was taken later.
 */
static bool is_gil_known(const struct dumped_thread *thread)
{
	return thread->has_gil && thread->state != THREAD_RUNNING && !thread->may_be_torn;
}

static void fill_thread(struct field *row, const void *item)
{
	const struct dumped_thread *thread = item;

	put_id(row, "pid", thread->pid);
	put_id(row, "tid", thread->tid);
	put_string(row, "name", thread->name);
	put_string(row, "python_name", thread->python_name);
	put_id(row, "rank", IF_KNOWN(thread->rank, thread->rank - 1));
	put_text(row, "state", state_names[thread->state]);
	put_text(row, "reason",
		 thread->state == THREAD_BLOCKED ? wait_reason_name(thread->reason) : NULL);
	put_number(row, "holds_gil", UNIT_FLAG, IF_KNOWN(is_gil_known(thread), thread->holds_gil));
	put_flag(row, "may_be_torn", thread->may_be_torn);
	put_stack(row, thread->stack);
}

static void fill_task(struct field *row, const void *item)
{
	const struct dumped_task *task = item;

	put_id(row, "pid", task->pid);
	put_id(row, "tid", task->tid);
	put_string(row, "name", task->name);
	put_stack(row, task->stack);
}

void dump_write_json(FILE *out, const struct dump *dump)
{
	scoped(document) struct document document = { .dictionary = &dump->dictionary };

	document_init(&document);
	put_table(document.root, "threads", fill_thread, &dump->threads);
	put_table(document.root, "tasks", fill_task, &dump->tasks);
	json_format.write(out, &document, &(struct report_options){}, NULL);
}

struct group {
	vec(const struct dumped_thread *) threads;
	bool is_programs;      /* it has a main thread, or a line of the program's own Python */
	bool waits_for_others; /* in a join, or for a child, so they are the ones to look at */
};

/* A launcher's threads are each alone too, but it is the workers that are compared. */
static int compare_groups(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	const struct dumped_thread *first = a->threads.items[0], *second = b->threads.items[0];
	int by_role = FIRST_OF(COMPARE(b->is_programs, a->is_programs),
			       COMPARE(!first->rank, !second->rank),
			       COMPARE(a->waits_for_others, b->waits_for_others));

	return FIRST_OF(by_role, COMPARE(a->threads.count, b->threads.count),
			COMPARE(first->has_children, second->has_children), COMPARE(first, second));
}

static void write_thread(FILE *out, const struct dump *dump, const struct dumped_thread *thread)
{
	scoped(memory) char *name =
		text_printable(dictionary_string(&dump->dictionary,
						 thread->tid != thread->pid && thread->python_name
							 ? thread->python_name
							 : thread->name),
			       MAX_COLUMNS);

	fputs("  ", out);
	if (thread->rank)
		fprintf(out, "rank %u, ", thread->rank - 1);
	fprintf(out, "pid %u, tid %u, %s%s\n", thread->pid, thread->tid, name,
		is_gil_known(thread) && thread->holds_gil ? ", holds the GIL" : "");
}

/* Python's frames have their whole paths, and stand out from the native ones around them. */
static void write_frame(FILE *out, const struct dictionary *dictionary, const struct frame *frame)
{
	const char *file = dictionary_string(dictionary, frame->file);
	bool is_python = frame->kind == FRAME_PYTHON;
	scoped(memory) char *function =
		text_printable(dictionary_string(dictionary, frame->function), MAX_COLUMNS);
	scoped(memory) char *place =
		text_printable(is_python     ? file
			       : frame->line ? lbasename(file)
					     : dictionary_string(dictionary, frame->module),
			       MAX_COLUMNS);

	fprintf(out, "%s%s", is_python ? "    " : "      ", function);
	if (frame->line)
		fprintf(out, " (%s:%u)", place, frame->line);
	else if (*place && !starts_with(function, place))
		fprintf(out, " (%s)", place);
	fputc('\n', out);
}

static void write_group(FILE *out, const struct dump *dump, const struct group *group)
{
	const struct dumped_thread *first = group->threads.items[0];
	const struct dictionary *dictionary = &dump->dictionary;
	size_t count = group->threads.count;

	fprintf(out, "%zu thread%s %s", count, count == 1 ? "" : "s", state_names[first->state]);
	if (first->state == THREAD_BLOCKED)
		fprintf(out, " (%s)", wait_reason_name(first->reason));
	fputs(first->may_be_torn ? "; it ran while it was read, so the stack may be torn\n" : "\n",
	      out);
	for (size_t i = 0; i < MIN(count, MAX_NAMED_THREADS); i++)
		write_thread(out, dump, group->threads.items[i]);
	if (count > MAX_NAMED_THREADS)
		fprintf(out, "  and %zu more, which -f json lists\n", count - MAX_NAMED_THREADS);
	for (uint32_t stack = first->stack; stack; stack = dictionary_caller(dictionary, stack))
		write_frame(out, dictionary, dictionary_top(dictionary, stack));
}

/* A server has many tasks at one line, so each stack is shown once, with the first that has it. */
static void write_tasks(FILE *out, const struct dump *dump)
{
	const struct dictionary *dictionary = &dump->dictionary;
	scoped(table) struct table counts = {};

	vec_for_each(task, &dump->tasks)
		++*table_get(&counts, &task->stack, size_t);
	vec_for_each(task, &dump->tasks) {
		size_t *count = table_find(&counts, &task->stack);
		scoped(memory) char *name =
			text_printable(dictionary_string(dictionary, task->name), MAX_COLUMNS);

		if (!*count)
			continue;
		fprintf(out, "\n%zu task%s of asyncio waiting\n  pid %u, tid %u, %s%s\n", *count,
			*count == 1 ? "" : "s", task->pid, task->tid, name,
			*count == 1 ? "" : ", and others");
		for (uint32_t stack = task->stack; stack;
		     stack = dictionary_caller(dictionary, stack))
			write_frame(out, dictionary, dictionary_top(dictionary, stack));
		*count = 0;
	}
}

void dump_write_text(FILE *out, const struct dump *dump)
{
	const struct dictionary *dictionary = &dump->dictionary;
	scoped(table) struct table by_likeness = {};
	scoped(vec) vec(struct group) groups = {};

	vec_for_each(thread, &dump->threads) {
		uint32_t key[] = { thread->stack, thread->state, thread->reason,
				   thread->may_be_torn };
		struct group *group = table_get(&by_likeness, &key, struct group);
		uint32_t line = place_python_line(dictionary, thread->stack);

		vec_push(&group->threads, thread);
		group->waits_for_others = thread->reason == WAIT_CHILD ||
					  stack_waits_for_others(dictionary, thread->stack);
		group->is_programs |=
			thread->tid == thread->pid ||
			place_is_own_python(dictionary, dictionary->stacks.items[line].frame);
	}
	table_for_each(const struct group, group, &by_likeness)
		vec_push(&groups, *group);
	vec_sort(&groups, compare_groups);
	vec_for_each(group, &groups) {
		fputs(group == groups.items ? "" : "\n", out);
		write_group(out, dump, group);
		vec_free(&group->threads);
	}
	write_tasks(out, dump);
}
