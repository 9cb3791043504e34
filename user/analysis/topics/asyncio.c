/* CPU samples by asyncio's task, which Python says from 3.14. */
#include "analysis/topics/describe.h"

struct task_time {
	uint32_t name;
	uint64_t sampled_ns;
};

static void add(void *state, const struct record *record)
{
	struct task_time *task;

	if (record->type != RECORD_SAMPLE || !record->sample.task)
		return;
	task = table_get(state, &record->sample.task, struct task_time);
	task->name = record->sample.task;
	task->sampled_ns += record->sample.weight_ns;
}

static int compare_tasks(const void *left, const void *right)
{
	const struct task_time *a = left, *b = right;

	return COMPARE(b->sampled_ns, a->sampled_ns) ?: COMPARE(a->name, b->name);
}

static void fill_task(struct field *row, const void *item)
{
	const struct task_time *task = item;

	put_string(row, "name", task->name);
	put_ns(row, "sampled_ns", task->sampled_ns);
	put_share(row, "share", RATIO(task->sampled_ns, profile_of(row)->cpu.sampled_ns));
}

static void describe(struct field *root, const struct profile *profile)
{
	scoped(vec) vec(struct task_time) tasks = {};

	table_for_each(const struct task_time, task, (const struct table *)root->context)
		vec_push(&tasks, *task);
	vec_sort(&tasks, compare_tasks);
	if (tasks.count)
		measured_by(SOURCE_CPU, put_items(root, "asyncio_tasks", fill_task,
						  document_copy_vec(root->document, &tasks),
						  tasks.count, sizeof(*tasks.items)));
	else
		put_absent(root, "asyncio_tasks",
			   "no sample was in a task of asyncio, which Python names from 3.14");
}

static void cleanup(void *state)
{
	table_clear(state);
}

const struct topic asyncio_topic = {
	.views = VIEWS(
		{ "asyncio_tasks", "CPU time by asyncio's task", "asyncio_tasks.*", 3,
		  COLUMNS({ "name", "Task" }, { "sampled_ns", "CPU" }, { "share", "Share" }) }),
	.describe = describe,
	.state_bytes = sizeof(struct table),
	.add = add,
	.cleanup = cleanup,
};
