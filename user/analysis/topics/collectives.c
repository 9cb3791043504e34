/* The collectives of a distributed job, and which rank waited for which. */
#include "analysis/topics/describe.h"

/* Of the recording. A summary leaves out what took less. */
#define NOTABLE_SHARE 0.02
/* Of the calls. A few at either end of a recording have no peer in it. */
#define NOTABLE_UNMATCHED_SHARE 0.1

static void put_rank(struct field *row, const char *rank_key, const char *pid_key,
		     const struct process_summary *process)
{
	put_id(row, rank_key, IF_KNOWN(process->rank, process->rank - 1));
	put_id(row, pid_key, process->pid);
}

static void fill_sum(struct field *row, const void *item)
{
	const struct collective_sum *sum = item;

	put_string(row, "name", sum->key.name);
	put_string(row, "backend", sum->key.backend);
	put_rank(row, "rank", "pid", sum->key.process);
	put_count(row, "calls", sum->calls);
	put_bytes(row, "bytes", IF_KNOWN(!sum->lacks_bytes, sum->bytes));
	put_ns(row, "total_ns", sum->total_ns);
	demote_if(row, FOR_PEOPLE,
		  row->index && RATIO(sum->total_ns, profile_of(row)->duration_ns) < NOTABLE_SHARE);
}

static void fill_wait(struct field *row, const void *item)
{
	const struct rank_wait *wait = item;
	const struct profile *profile = profile_of(row);
	enum status status = row->status;

	/* Between hosts, the time rests on an estimate of their clocks. */
	if (wait->waiter->origin != wait->late->origin)
		status = MAX(status, STATUS_ESTIMATED);
	put_rank(row, "rank", "pid", wait->waiter);
	put_rank(row, "late_rank", "late_pid", wait->late);
	put_status(row, "status", wait->is_partial ? MAX(status, STATUS_PARTIAL) : status);
	put_count(row, "calls", wait->calls);
	put_ns(row, "total_ns", IF_KNOWN(!wait->has_queued, wait->total_ns));
	demote_if(row, FOR_PEOPLE, RATIO(wait->total_ns, profile->duration_ns) < NOTABLE_SHARE);
}

static void describe(struct field *root, const struct profile *profile)
{
	const struct collectives *collectives = &profile->collectives;
	uint64_t unmatched = collectives->matchable_calls -
			     MIN(collectives->matched_calls, collectives->matchable_calls);
	struct field *matching;

	measured_by(SOURCE_COLLECTIVES,
		    put_table(root, "collectives", fill_sum, &collectives->sums));
	matching = put_measured(root, "collective_matching", SOURCE_COLLECTIVES);
	if (!matching)
		return;
	put_count(matching, "matched_calls", collectives->matched_calls);
	put_count(matching, "unmatched_calls", unmatched);
	demote_if(matching, FOR_PEOPLE,
		  !(RATIO(unmatched, collectives->matchable_calls) >= NOTABLE_UNMATCHED_SHARE));
	put_table(matching, "waits", fill_wait, &collectives->waits);
}

const struct topic collectives_topic = {
	"Collectives",
	VIEWS({ "collectives", "Collectives", "collectives.*", 4,
		COLUMNS({ "name", "Collective" }, { "backend", "Back end" }, { "rank", "Rank" },
			{ "pid", "Pid", DETAIL }, { "calls", "Calls" }, { "bytes", "Input" },
			{ "total_ns", "Time" }) },
	      { "rank_waits", "Who waited for whom", "collective_matching.waits.*", 3,
		COLUMNS({ "rank", "Rank" }, { "pid", "Pid", DETAIL },
			{ "late_rank", "Waited for rank" }, { "late_pid", "Its pid", DETAIL },
			{ "calls", "Calls" }, { "total_ns", "Time" }) },
	      { .rows = "collective_matching",
		.summary_rows = 1,
		.sentence = "Calls matched across ranks: {matched_calls}, not matched: "
			    "{unmatched_calls}" }),
	{ "collectives", "Collectives, by time", UNIT_NS,
	  MEASURES({ "collectives.*", "{name}", "total_ns", PER_STEP }) },
	describe,
};
