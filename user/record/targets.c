#include "record/targets.h"

#include <bpf/bpf.h>

#include "base/cgroup.h"
#include "record/processes.h"
#include "sources/probes/probed_files.h"

static int targets_map(const struct recorder *recorder)
{
	return services_shared_map(&recorder->services, "shared_targets");
}

/* Watching comes first and reading last, so that a mapping is seen twice rather than never. */
static struct process *adopt(struct recorder *recorder, pid_t pid)
{
	struct target target = { .process = recorder->last_id + 1, .space = recorder->last_id + 1 };
	struct proc_stat stat = {};

	if (bpf_map_lookup_elem(targets_map(recorder), &pid, &(struct target){}) == 0)
		return NULL;
	processes_watch(recorder, pid);
	if (bpf_map_update_elem(targets_map(recorder), &pid, &target, BPF_NOEXIST) != 0) {
		if (errno == E2BIG)
			source_caveat(recorder_process_source(recorder), CAVEAT_TOO_MANY_PROCESSES,
				      .number = MAX_TARGETS);
		return NULL;
	}
	recorder->last_id++;
	proc_read_stat(pid, pid, &stat);
	/* If it has exited, no event will remove it, and a stranger could be given its pid. */
	if (!stat.is_kernel_thread && !proc_live_thread(pid) &&
	    bpf_map_delete_elem(targets_map(recorder), &pid) == 0)
		return NULL;
	return processes_add_running(recorder, pid, target, now_ns());
}

/* Returns whether it found any. It skips us and our helpers, whose events would cause more. */
static bool adopt_listed(struct recorder *recorder, id_vec list, bool needs_followed_parent)
{
	scoped(vec) id_vec pids = list;
	bool found = false;

	vec_for_each(pid, &pids) {
		struct proc_stat stat;

		if (proc_read_stat((pid_t)*pid, (pid_t)*pid, &stat) && (pid_t)*pid != getpid() &&
		    stat.parent != getpid() &&
		    (!needs_followed_parent ||
		     table_find(&recorder->context.processes, &stat.parent)))
			found |= adopt(recorder, (pid_t)*pid) != NULL;
	}
	return found;
}

static int adopt_trees(struct recorder *recorder, const id_vec *pids, struct error *err)
{
	vec_for_each(pid, pids)
		adopt(recorder, (pid_t)*pid);
	if (!table_count(&recorder->context.processes))
		return error_set(err, -ESRCH,
				 "process %u ended before recording began; launch it with `record "
				 "-- COMMAND`",
				 pids->items[0]);
	/* Those born after their parent was adopted follow by themselves. */
	while (adopt_listed(recorder, proc_list_processes(), true))
		;
	return 0;
}

int targets_adopt(struct recorder *recorder, struct error *err)
{
	const struct config *config = recorder->context.config;
	int result;

	if (config->is_pid_launcher)
		return targets_adopt_launcher(recorder, (pid_t)config->pids.items[0], err);
	if (config->pids.count)
		return adopt_trees(recorder, &config->pids, err);
	result = sideband_watch_all(&recorder->sideband);
	if (result)
		return error_set(
			err, result,
			"cannot open a perf event for every process: %s; run opscope privileged",
			strerror(-result));
	adopt_listed(recorder,
		     config->cgroup ? cgroup_list_processes(config->cgroup) : proc_list_processes(),
		     false);
	return 0;
}

int targets_adopt_launcher(struct recorder *recorder, pid_t pid, struct error *err)
{
	struct process *process = adopt(recorder, pid);

	if (!process)
		return error_set(err, -ESRCH, "the command's process ended before it could be run");
	process->is_stand_in = true;
	recorder->launcher = process->id;
	probed_files_watch_execs(&recorder->services, process);
	return 0;
}

void targets_refresh(struct recorder *recorder)
{
	const char *cgroup = recorder->context.config->cgroup;

	if (cgroup && !cgroup_id_of(cgroup) &&
	    adopt_listed(recorder, cgroup_list_processes(cgroup), false))
		source_caveat(recorder_process_source(recorder), CAVEAT_CGROUP_V1);
}

bool targets_have_ended(const struct recorder *recorder)
{
	const struct config *config = recorder->context.config;
	const struct process *first = table_first(&recorder->context.processes);
	uint32_t pid;

	/* A search of the whole map is slow, and the likeliest entry mostly answers. */
	if (config->is_whole_host ||
	    (first &&
	     bpf_map_lookup_elem(targets_map(recorder), &first->pid, &(struct target){}) == 0) ||
	    bpf_map_get_next_key(targets_map(recorder), NULL, &pid) == 0)
		return false;
	/* An empty cgroup may be about to get its job, but an empty container has stopped. */
	return !config->cgroup || config->container || access(config->cgroup, F_OK) != 0;
}
