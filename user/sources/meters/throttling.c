/* The time for which the targets' cgroups, and those above them, were held to a CPU limit. */
#include "base/cgroup.h"
#include "sources/meters/meters.h"
#include "sources/round_robin.h"

#define MAX_CGROUPS 4096
#define POLLS_PER_BUDGET_PERCENT 4 /* a second */

struct throttling_source {
	struct meter_source base;
	struct table seen; /* its keys are the paths of the meters */
	size_t ticks;
};

static bool has_limit(const char *directory)
{
	char text[64];

	return (proc_read(text, sizeof(text), "%s/cpu.max", directory) > 0 ||
		proc_read(text, sizeof(text), "%s/cpu.cfs_quota_us", directory) > 0) &&
	       strtol(text, NULL, 10) > 0;
}

static void watch(struct source *source, const char *directory)
{
	struct table *seen = &((struct throttling_source *)source)->seen;
	scoped(memory) char *path = concat(directory, "/cpu.stat", NULL);

	if (table_find_bytes(seen, path, strlen(path)) || !has_limit(directory))
		return;
	if (table_count(seen) >= MAX_CGROUPS) {
		source_caveat(source, CAVEAT_TOO_MANY_CGROUPS, .number = MAX_CGROUPS);
		return;
	}
	table_get_bytes(seen, path, strlen(path), 0);
	source_set_idle(source, CAVEAT_NONE);
	meters_add(source, directory, path,
		   (struct meter){ QUANTITY_THROTTLED_PERIODS, .line = "nr_throttled " });
	if (!meters_add(source, directory, path,
			(struct meter){ QUANTITY_THROTTLED_NS, .line = "throttled_usec ",
					.unit = NS_PER_US }))
		meters_add(source, directory, path,
			   (struct meter){ QUANTITY_THROTTLED_NS, .line = "throttled_time " });
}

static void watch_upwards(struct source *source, char *directory)
{
	for (; directory && starts_with(directory, CGROUP_ROOT); *strrchr(directory, '/') = '\0')
		watch(source, directory);
	free(directory);
}

static void watch_process(struct source *source, pid_t pid)
{
	bool is_out_of_sight;
	char *directory = cgroup_directory_of(pid, "cpu", &is_out_of_sight);

	if (!directory && is_out_of_sight)
		source_caveat(source, CAVEAT_CGROUP_OUT_OF_SIGHT);
	watch_upwards(source, directory);
}

static void throttling_set_active(struct source *source, bool active, uint64_t time_ns)
{
	if (!active)
		return;
	if (source->context->config->cgroup)
		watch_upwards(source, xstrdup(source->context->config->cgroup));
	table_for_each(const struct process, process, &source->context->processes)
		watch_process(source, process->pid);
}

/* A process can move, and a limit can be set, at any time. Many processes take turns. */
static void throttling_tick(struct source *source, uint64_t time_ns)
{
	size_t stride = round_robin_stride(source->context, POLLS_PER_BUDGET_PERCENT);
	size_t turn = ((struct throttling_source *)source)->ticks++;

	table_for_each(const struct process, process, &source->context->processes) {
		if (turn++ % stride == 0)
			watch_process(source, process->pid);
	}
}

/* A cgroup that has gone loses its meters, and another may be made under its name. */
static void throttling_flush(struct source *source, uint64_t time_ns)
{
	struct throttling_source *throttling = (void *)source;
	size_t count = throttling->base.meters.count;

	meters_flush(source, time_ns);
	if (throttling->base.meters.count == count)
		return;
	table_clear(&throttling->seen);
	vec_for_each(meter, &throttling->base.meters)
		table_get_bytes(&throttling->seen, meter->path, strlen(meter->path), 0);
}

static void throttling_destroy(struct source *source)
{
	table_clear(&((struct throttling_source *)source)->seen);
	meters_destroy(source);
}

const struct source_ops throttling_ops = {
	.purpose = "time lost to a cgroup's CPU limit",
	.size_bytes = sizeof(struct throttling_source),
	.idle = CAVEAT_NO_CPU_LIMIT,
	.set_active = throttling_set_active,
	.tick = throttling_tick,
	.flush = throttling_flush,
	.destroy = throttling_destroy,
};
