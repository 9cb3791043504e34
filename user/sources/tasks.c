/* Forks, execs and exits. The recorder acts on these events itself, and cannot do without them. */
#include <errno.h>

#include "base/cgroup.h"
#include "sources/source.h"
#include "tasks.skel.h"

struct tasks_source {
	struct source base;
	struct tasks_bpf *bpf;
};

static int tasks_load(struct source *source, struct error *err)
{
	const struct config *config = source->context->config;
	struct tasks_source *tasks = (void *)source;

	tasks->bpf = source_open_object(source, tasks);
	tasks->bpf->rodata->recorder_pid = getpid();
	tasks->bpf->rodata->follows_all = config->is_whole_host;
	tasks->bpf->rodata->followed_cgroup = config->cgroup ? cgroup_id_of(config->cgroup) : 0;
	bpf_program__set_autoload(tasks->bpf->progs.on_cgroup_attach,
				  tasks->bpf->rodata->followed_cgroup);
	return source_load_object(source, tasks->bpf->skeleton, &tasks->bpf->rodata->host, err);
}

static int tasks_attach(struct source *source, struct error *err)
{
	if (tasks_bpf__attach(((struct tasks_source *)source)->bpf) != 0)
		return error_set(
			err, -errno,
			"cannot attach to the scheduler's tracepoints: %m; use Linux 6.1 or later");
	return 0;
}

static void tasks_flush(struct source *source, uint64_t time_ns)
{
	const struct tasks_bpf__bss *counts = ((struct tasks_source *)source)->bpf->bss;

	source_write_cost(source, time_ns, 0, counts->lost_events);
	if (counts->lost_events)
		source_caveat(source, STATUS_PARTIAL, "some forks, execs or exits were lost");
	if (counts->unfollowed_processes)
		source_caveat(source, STATUS_PARTIAL,
			      "processes beyond %d at once were not followed", MAX_TARGETS);
}

static void tasks_destroy(struct source *source)
{
	tasks_bpf__destroy(((struct tasks_source *)source)->bpf);
}

const struct source_ops tasks_ops = {
	.name = "processes",
	.purpose = "forks, execs and exits",
	.size_bytes = sizeof(struct tasks_source),
	.load = tasks_load,
	.attach = tasks_attach,
	.flush = tasks_flush,
	.destroy = tasks_destroy,
};
