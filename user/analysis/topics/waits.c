/* What threads did when they were not running. */
#include "analysis/topics/describe.h"

/* Of the recording. A summary leaves out what took less. */
#define NOTABLE_SHARE 0.05

static bool is_slight(const struct field *row, uint64_t total_ns)
{
	return RATIO(total_ns, profile_of(row)->duration_ns) < NOTABLE_SHARE;
}

static void put_scheduling(struct field *row, const uint64_t *state_ns,
			   const struct scheduling *scheduling)
{
	enum status of_singles = profile_waits_status(profile_of(row));
	struct field *latencies;

	put_ns(row, "on_cpu_ns", state_ns[THREAD_RUNNING]);
	put_ns(row, "runqueue_ns", state_ns[THREAD_RUNNABLE]);
	put_ns(row, "blocked_ns", state_ns[THREAD_BLOCKED]);
	put_ns(row, "stopped_ns", state_ns[THREAD_STOPPED]);
	put_count(row, "switches", scheduling->switches);
	put_count(row, "preemptions", scheduling->preemptions);
	put_count(row, "migrations", scheduling->migrations);
	put_ns(row, "max_runqueue_ns", NONZERO(scheduling->max_runqueue_ns))->status = of_singles;
	latencies = put_list(row, "runqueue_latency");
	latencies->status = of_singles;
	for (uint32_t i = 0; i < RUNQUEUE_BUCKETS; i++) {
		struct field *bucket;

		if (!scheduling->runqueue_waits[i])
			continue;
		bucket = put_row(latencies);
		put_ns(bucket, "from_ns", runqueue_bucket_start_ns(i));
		put_ns(bucket, "below_ns",
		       IF_KNOWN(i + 1 < RUNQUEUE_BUCKETS, runqueue_bucket_start_ns(i + 1)));
		put_count(bucket, "count", scheduling->runqueue_waits[i]);
	}
}

static void put_identity(struct field *group, const struct thread_summary *thread)
{
	put_id(group, "pid", thread->process->pid);
	put_id(group, "tid", thread->tid);
	put_string(group, "host", thread->process->host);
	put_string(group, "name", thread->name);
	put_string(group, "python_name", thread->python_name);
}

static void fill_thread(struct field *row, const void *item)
{
	const struct thread_summary *thread = item;

	put_identity(row, thread);
	put_scheduling(row, thread->state_ns, &thread->scheduling);
	demote_if(row, FOR_PEOPLE,
		  profile_of(row)->tasks.threads.count == 1 ||
			  is_slight(row, thread->state_ns[THREAD_RUNNING] +
						 thread->state_ns[THREAD_RUNNABLE]));
}

static void fill_reason(struct field *row, const void *item)
{
	const struct wait_sum *sum = item;

	put_text(row, "reason", wait_reason_name(sum->reason));
	put_ns(row, "total_ns", sum->total_ns);
	put_count(row, "count", sum->count);
}

static void fill_site(struct field *row, const void *item)
{
	const struct wait_sum *site = item;

	fill_reason(row, site);
	put_text(row, "kind", wait_kind_name(site->kind));
	put_stack(row, site->stack);
	put_label(row, "site", label_wait, site->stack);
	demote_if(row, FOR_PEOPLE, is_slight(row, site->total_ns));
}

static void fill_lock(struct field *row, const void *item)
{
	const struct contended_lock *lock = item;

	put_pid(row, lock->process);
	put_ns(row, "total_ns", lock->sum.total_ns);
	put_count(row, "count", lock->sum.count);
	put_count(row, "threads", lock->threads);
	put_table(row, "sites", fill_site, &lock->sites);
}

static void fill_waker(struct field *row, const void *item)
{
	const struct waker *waker = item;

	put_identity(put_group(row, "waker"), waker->from);
	put_identity(put_group(row, "woken"), waker->to);
	put_count(row, "count", waker->sum.count);
	put_ns(row, "blocked_ns", waker->sum.total_ns);
}

static void fill_spinning(struct field *row, const void *item)
{
	const struct weighted_stack *site = item;

	put_ns(row, "total_ns", site->weight);
	put_stack(row, site->stack);
}

static void fill_throttling(struct field *row, const void *item)
{
	const struct reading *time = item;
	const struct reading *periods =
		readings_beside(&profile_of(row)->readings, time, QUANTITY_THROTTLED_PERIODS);

	put_string(row, "cgroup", time->name);
	put_ns(row, "throttled_ns", time->total);
	put_count(row, "periods", IF_KNOWN(periods, periods->total));
	put_ns(row, "measured_ns", time->measured_ns);
}

/* A part of a list in a sentence, such as "1.2 s for the GIL". */
static void put_cause(struct field *list, const char *cause, uint64_t total_ns, enum status status)
{
	struct field *row = put_row(list);

	row->status = status;
	put_text(row, "cause", cause);
	put_ns(row, "total_ns", total_ns);
	demote_if(row, FOR_PEOPLE, is_slight(row, total_ns));
}

static void put_causes(struct field *causes, const struct profile *profile)
{
	const struct reading *throttled =
		readings_greatest(&profile->readings, QUANTITY_THROTTLED_NS);
	const struct wait_sum *kinds = profile->waits.kinds;
	enum status of_sites = profile_wait_sites_status(profile);

	causes->sentence = "{total_ns} {cause}";
	put_cause(causes, "for contended locks", kinds[KIND_CONTENTION].total_ns, of_sites);
	put_cause(causes, "for the GIL", kinds[KIND_GIL].total_ns, of_sites);
	put_cause(causes, "spinning in barriers", profile->cpu.spinning_ns,
		  status_of(causes, SOURCE_CPU));
	if (throttled)
		put_cause(causes, "throttled", throttled->total,
			  status_of(causes, SOURCE_THROTTLING));
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *group = put_measured(root, "waits", SOURCE_SCHED), *spinning;
	const struct tasks *tasks = &profile->tasks;
	const struct waits *waits = &profile->waits;
	/* Wakers come from single changes of state, of which a thread may send only so many. */
	bool lacks_wakers = profile_source(profile, SOURCE_SCHED)->lacks_wakers;

	if (!group)
		return;
	put_scheduling(put_group(group, "totals"), tasks->state_ns, &tasks->scheduling);
	field_find(group, "totals.on_cpu_ns")->headline = "on CPU";
	put_table(group, "threads", fill_thread, &tasks->threads);
	put_status(group, "reasons_status", profile_waits_status(profile));
	put_table(group, "reasons", fill_reason, &waits->reasons)->is_ranked = false;
	put_causes(for_views(put_list(group, "causes")), profile);
	spinning = put_measured(group, "spinning", SOURCE_CPU);
	if (spinning) {
		put_ns(spinning, "total_ns", profile->cpu.spinning_ns);
		put_table(spinning, "sites", fill_spinning, &profile->cpu.spinning_stacks);
	}
	measured_by(SOURCE_THROTTLING,
		    put_readings(group, "throttling", QUANTITY_THROTTLED_NS, fill_throttling));
	put_status(group, "wakers_status", lacks_wakers ? STATUS_PARTIAL : group->status);
	put_table(group, "wakers", fill_waker, &waits->wakers);
	put_status(group, "sites_status", profile_wait_sites_status(profile));
	put_table(group, "sites", fill_site, &waits->sites);
	put_ns(group, "contention_ns", waits->kinds[KIND_CONTENTION].total_ns);
	put_ns(group, "gil_ns", waits->kinds[KIND_GIL].total_ns);
	put_ns(group, "idle_ns", waits->kinds[KIND_IDLE].total_ns);
	put_table(group, "locks", fill_lock, &waits->locks);
}

const struct topic waits_topic = {
	"Waits",
	VIEWS({ .rows = "waits",
		.summary_rows = 1,
		.sentence = "Waits, over all threads: {causes}" },
	      { "waits", "Waits of all threads", "waits.sites.*", 0,
		COLUMNS({ "site", "Site" }, { "reason", "Reason" }, { "kind", "Kind" },
			{ "total_ns", "Blocked" }, { "count", "Waits" }),
		.sort_key = "total_ns", .sums_namesakes = true },
	      { "threads", "Threads", "waits.threads.*", 3,
		COLUMNS({ "name", "Thread" }, { "pid", "Pid", DETAIL }, { "tid", "Tid" },
			{ "on_cpu_ns", "On CPU" }, { "runqueue_ns", "Run queue" },
			{ "blocked_ns", "Blocked" }, { "preemptions", "Preempted" },
			{ STATUS_COLUMN }, { "max_runqueue_ns", "At worst" },
			{ "python_name", "In Python" }) },
	      { "path_parts", "All of the critical path, by thread", "path.parts.*", 0,
		COLUMNS({ "total_ns", "Time" }, { "share", "Share" }, { "kind", "Kind" },
			{ "line", "Line" }, { "pid", "Pid" }, { "tid", "Tid" }, { "rank", "Rank" },
			{ "host", "Host", DETAIL }) }),
	{ "waits", "Waits, over all threads, idle ones too", UNIT_NS,
	  MEASURES({ "waits.totals", "run queue", "runqueue_ns", PER_STEP,
		     .is_by_the_second = true },
		   { "waits.reasons.*", "{reason}", "total_ns", PER_STEP,
		     .is_by_the_second = true }),
	  .is_minor = true },
	describe,
};
