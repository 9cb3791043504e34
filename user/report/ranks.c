/* The table that sets the hosts and ranks of a distributed job side by side. */
#include "report/sheet.h"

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
};

static struct rank *rank_of(struct table *ranks, const struct process_summary *process)
{
	return table_get(ranks, (&(struct rank_key){ process->host, process->rank }), struct rank);
}

static void add_process(const struct profile *profile, struct rank *rank,
			const struct process_summary *process)
{
	rank->key = (struct rank_key){ process->host, process->rank };
	rank->host = profile_string(profile, process->host);
	rank->start_ns =
		rank->processes++ ? MIN(rank->start_ns, process->start_ns) : process->start_ns;
	rank->end_ns = MAX(rank->end_ns, process->end_ns ?: profile->duration_ns);
	rank->peak_rss_bytes = MAX(rank->peak_rss_bytes, process->peak_rss_bytes);
}

/* What has no rank, such as a launcher, comes last. */
static int compare_ranks(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;

	return COMPARE(a->key.rank - 1, b->key.rank - 1) ?: strverscmp(a->host, b->host);
}

static void fill_ranks(struct sheet *sheet)
{
	const struct profile *profile = sheet->profile;
	bool has_times = profile_measured(profile, SOURCE_SCHED);
	scoped(table) struct table ranks = {};
	scoped(vec) vec(struct rank) rows = {};

	sheet->status = has_times ? profile_source(profile, SOURCE_SCHED)->status : STATUS_EXACT;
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
	vec_for_each(row, &rows) {
		bool is_timed =
			has_times && row->state_ns[THREAD_RUNNING] + row->state_ns[THREAD_BLOCKED];

		SHEET_ADD(sheet, 0, TEXT(row->host), NUMBER_IF(row->key.rank, row->key.rank - 1),
			  NUMBER(row->processes), NUMBER(row->start_ns), NUMBER(row->end_ns),
			  NUMBER_IF(is_timed, row->state_ns[THREAD_RUNNING]),
			  NUMBER_IF(is_timed, row->state_ns[THREAD_RUNNABLE]),
			  NUMBER_IF(is_timed, row->state_ns[THREAD_BLOCKED]),
			  NUMBER_IF(is_timed, row->network_ns),
			  NUMBER_IF(row->peak_rss_bytes, row->peak_rss_bytes));
	}
}

const struct sheet_kind ranks_sheet = { "ranks", "Hosts and ranks", SOURCE_PROCESSES, fill_ranks,
					(const struct column[]){
						{ "host", "Host" },
						{ "rank", "Rank", UNIT_ID },
						{ "processes", "Processes", UNIT_COUNT, true },
						{ "start_ns", "From", UNIT_NS },
						{ "end_ns", "To", UNIT_NS },
						{ "on_cpu_ns", "On CPU", UNIT_NS },
						{ "runqueue_ns", "Run queue", UNIT_NS },
						{ "blocked_ns", "Blocked", UNIT_NS, true },
						{ "network_ns", "Network", UNIT_NS },
						{ "largest_rss_bytes", "Largest", UNIT_BYTES },
						{} } };
