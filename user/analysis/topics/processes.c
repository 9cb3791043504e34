/* Processes, containers, and the hosts and ranks of a distributed job side by side. */
#include "analysis/topics/describe.h"

/* A launched command with this much of the CPU time is the whole story. */
#define SOLE_PROCESS_SHARE 0.98

struct rank_key {
	uint32_t host;
	uint32_t rank;
};

struct rank {
	struct rank_key key;
	const char *host;
	uint64_t processes;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t peak_rss_bytes;
	uint64_t state_ns[THREAD_STATES];
	uint64_t network_ns;
	uint64_t collective_wait_ns;
	bool has_collectives;
	bool has_queued; /* collectives that a device waits for, and not the host */
};

static struct rank *rank_of(struct table *ranks, const struct process_summary *process)
{
	return table_get(ranks, (&(struct rank_key){ process->host, process->rank }), struct rank);
}

static void add_process(const struct profile *profile, struct rank *rank,
			const struct process_summary *process)
{
	const struct participant *participant =
		collectives_participant(&profile->collectives, process);

	rank->key = (struct rank_key){ process->host, process->rank };
	rank->host = profile_string(profile, process->host);
	rank->start_ns =
		rank->processes++ ? MIN(rank->start_ns, process->start_ns) : process->start_ns;
	rank->end_ns = MAX(rank->end_ns, process->end_ns ?: profile->duration_ns);
	rank->peak_rss_bytes = MAX(rank->peak_rss_bytes, process->peak_rss_bytes);
	if (!participant)
		return;
	rank->collective_wait_ns += participant->held_ns;
	rank->has_collectives = true;
	rank->has_queued |= participant->has_queued;
}

/* What has no rank, such as a launcher, comes last. */
static int compare_ranks(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;

	return COMPARE(a->key.rank - 1, b->key.rank - 1) ?: strverscmp(a->host, b->host);
}

static void put_rank(struct field *row, const struct rank *rank)
{
	bool is_timed = profile_measured(profile_of(row), SOURCE_SCHED) &&
			rank->state_ns[THREAD_RUNNING] + rank->state_ns[THREAD_BLOCKED];

	put_text(row, "host", rank->host);
	put_id(row, "rank", IF_KNOWN(rank->key.rank, rank->key.rank - 1));
	put_count(row, "processes", rank->processes);
	put_ns(row, "start_ns", rank->start_ns);
	put_ns(row, "end_ns", rank->end_ns);
	put_bytes(row, "largest_rss_bytes", NONZERO(rank->peak_rss_bytes));
	row->status = status_of(row, SOURCE_SCHED);
	put_ns(row, "on_cpu_ns", IF_KNOWN(is_timed, rank->state_ns[THREAD_RUNNING]));
	put_ns(row, "runqueue_ns", IF_KNOWN(is_timed, rank->state_ns[THREAD_RUNNABLE]));
	put_ns(row, "blocked_ns", IF_KNOWN(is_timed, rank->state_ns[THREAD_BLOCKED]));
	put_ns(row, "network_ns", IF_KNOWN(is_timed, rank->network_ns))->status =
		profile_waits_status(profile_of(row));
	measured_by(SOURCE_COLLECTIVES, put_ns(row, "collective_wait_ns",
					       IF_KNOWN(rank->has_collectives && !rank->has_queued,
							rank->collective_wait_ns)));
}

/* One row would only repeat the totals. */
static void put_ranks(struct field *list, const struct profile *profile)
{
	scoped(table) struct table ranks = {};
	scoped(vec) vec(struct rank) rows = {};

	vec_for_each(process, &profile->tasks.processes)
		add_process(profile, rank_of(&ranks, *process), *process);
	vec_for_each(thread, &profile->tasks.threads) {
		struct rank *rank = rank_of(&ranks, (*thread)->process);

		for (int i = 0; i < THREAD_STATES; i++)
			rank->state_ns[i] += (*thread)->state_ns[i];
		rank->network_ns += (*thread)->blocked_ns[WAIT_NETWORK];
	}
	table_for_each(const struct rank, rank, &ranks) {
		if (table_count(&ranks) > 1)
			vec_push(&rows, *rank);
	}
	vec_sort(&rows, compare_ranks);
	vec_for_each(rank, &rows)
		put_rank(put_row(list), rank);
	list->is_ranked = true;
}

static void put_usage(struct field *row, uint64_t cpu_ns, uint64_t peak_rss_bytes)
{
	put_bytes(row, "peak_rss_bytes", NONZERO(peak_rss_bytes));
	measured_by(SOURCE_SCHED, put_ns(row, "cpu_ns", cpu_ns));
	measured_by(SOURCE_SCHED,
		    put_share(row, "cpu_share", RATIO(cpu_ns, profile_of(row)->duration_ns)));
}

static void fill_process(struct field *row, const void *item)
{
	const struct process_summary *process = item;
	const struct profile *profile = profile_of(row);
	const struct tasks *tasks = &profile->tasks;

	put_id(row, "pid", process->pid);
	put_string(row, "name", process->name);
	put_string(row, "command", process->command);
	for_views(put_string(row, "command_or_name", process->command ?: process->name));
	put_string(row, "container", process->container);
	put_string(row, "pod", process->pod);
	put_string(row, "host", process->host);
	put_id(row, "rank", IF_KNOWN(process->rank, process->rank - 1));
	put_flag(row, "oom_killed", process->is_oom_killed);
	put_usage(row, process->cpu_ns, process->peak_rss_bytes);
	demote_if(row, FOR_PEOPLE,
		  tasks->processes.count == 1 ||
			  (profile->command &&
			   RATIO(tasks->processes.items[0]->cpu_ns,
				 tasks->state_ns[THREAD_RUNNING]) > SOLE_PROCESS_SHARE));
}

static void fill_container(struct field *row, const void *item)
{
	const struct container_summary *container = item;

	put_string(row, "id", container->id);
	put_count(row, "processes", container->processes);
	put_usage(row, container->cpu_ns, container->peak_rss_bytes);
}

static void describe(struct field *root, const struct profile *profile)
{
	put_table(root, "processes", fill_process, &profile->tasks.processes);
	put_table(root, "containers", fill_container, &profile->tasks.containers);
	put_ranks(put_list(root, "ranks"), profile);
}

const struct topic processes_topic = {
	"Processes",
	VIEWS({ "ranks", "Hosts and ranks", "ranks.*", MAX_ORIGINS,
		COLUMNS({ "host", "Host" }, { "rank", "Rank" },
			{ "processes", "Processes", DETAIL }, { "start_ns", "From" },
			{ "end_ns", "To" }, { "on_cpu_ns", "On CPU" },
			{ "runqueue_ns", "Run queue" }, { "blocked_ns", "Blocked", DETAIL },
			{ "network_ns", "Network" }, { "largest_rss_bytes", "Largest" },
			{ STATUS_COLUMN }, { "collective_wait_ns", "Collectives" }) },
	      { "processes", "Processes", "processes.*", 4,
		COLUMNS({ "pid", "Pid" }, { "name", "Name", DETAIL },
			{ "command", "Command", .path = "command_or_name" }, { "cpu_ns", "On CPU" },
			{ "cpu_share", "Of a CPU" }, { "peak_rss_bytes", "Peak RSS" },
			{ "container", "Container", DETAIL }, { "host", "Host", DETAIL }) },
	      { "containers", "Containers", "containers.*", 3,
		COLUMNS({ "id", "Container" }, { "processes", "Processes" }, { "cpu_ns", "On CPU" },
			{ "cpu_share", "Of a CPU" }, { "peak_rss_bytes", "Peak RSS" }) }),
	.describe = describe,
};
