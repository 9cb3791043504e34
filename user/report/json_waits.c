/* The report's `waits`: what threads did when they were not running. */
#include "report/json_document.h"

/* Only the buckets that hold something. */
static cJSON *latencies(const uint64_t *counts)
{
	cJSON *buckets = cJSON_CreateArray();

	for (uint32_t i = 0; i < RUNQUEUE_BUCKETS; i++) {
		if (!counts[i])
			continue;
		cJSON_AddItemToArray(
			buckets,
			JSON_OBJECT({ "from_ns", json_count(runqueue_bucket_start_ns(i)) },
				    { "below_ns", json_count_if(i + 1 < RUNQUEUE_BUCKETS,
								runqueue_bucket_start_ns(i + 1)) },
				    { "count", json_count(counts[i]) }));
	}
	return buckets;
}

static cJSON *with_scheduling(cJSON *object, const struct scheduling *scheduling)
{
	return JSON_EXTEND(object, { "switches", json_count(scheduling->switches) },
			   { "preemptions", json_count(scheduling->preemptions) },
			   { "migrations", json_count(scheduling->migrations) },
			   { "max_runqueue_ns", json_count_if(scheduling->max_runqueue_ns,
							      scheduling->max_runqueue_ns) },
			   { "runqueue_latency", latencies(scheduling->runqueue_waits) });
}

static cJSON *with_times(cJSON *object, const uint64_t *state_ns)
{
	return JSON_EXTEND(object, { "on_cpu_ns", json_count(state_ns[THREAD_RUNNING]) },
			   { "runqueue_ns", json_count(state_ns[THREAD_RUNNABLE]) },
			   { "blocked_ns", json_count(state_ns[THREAD_BLOCKED]) },
			   { "stopped_ns", json_count(state_ns[THREAD_STOPPED]) });
}

static cJSON *sum_of(const struct wait_sum *sum)
{
	return JSON_OBJECT({ "reason", json_text(wait_reason_name(sum->reason)) },
			   { "total_ns", json_count(sum->total_ns) },
			   { "count", json_count(sum->count) });
}

static cJSON *site_of(const struct document *document, const struct wait_sum *site)
{
	return JSON_EXTEND(sum_of(site), { "kind", json_text(wait_kind_name(site->kind)) },
			   { "stack", stack_of(document, site->stack) });
}

static cJSON *lock_of(const struct document *document, const struct contended_lock *lock)
{
	cJSON *sites = cJSON_CreateArray();

	for (size_t i = 0; i < rows(document, lock->sites.count); i++)
		cJSON_AddItemToArray(sites, site_of(document, &lock->sites.items[i]));
	return JSON_OBJECT({ "pid", pid_of(document, lock->process) },
			   { "total_ns", json_count(lock->sum.total_ns) },
			   { "count", json_count(lock->sum.count) },
			   { "threads", json_count(lock->threads) }, { "sites", sites });
}

static cJSON *thread_of(const struct document *document, const struct thread_summary *thread)
{
	return JSON_OBJECT({ "pid", json_count(thread->process->pid) },
			   { "tid", json_count(thread->tid) },
			   { "host", string(document, thread->process->host) },
			   { "name", string(document, thread->name) });
}

static void write_blocked(struct document *document)
{
	const struct waits *waits = &document->profile->waits;
	struct json_stream *stream = &document->stream;

	json_open_array(stream, "reasons");
	vec_for_each(reason, &waits->reasons)
		json_put(stream, NULL, sum_of(reason));
	json_close(stream);
	json_put(stream, "sites_status",
		 json_text(status_name(profile_wait_sites_status(document->profile))));
	WRITE_ROWS(document, "sites", site, &waits->sites, site_of(document, site));
	json_put(stream, "contention_ns", json_count(waits->kinds[KIND_CONTENTION].total_ns));
	json_put(stream, "gil_ns", json_count(waits->kinds[KIND_GIL].total_ns));
	json_put(stream, "idle_ns", json_count(waits->kinds[KIND_IDLE].total_ns));
	WRITE_ROWS(document, "locks", lock, &waits->locks, lock_of(document, *lock));
	json_put(stream, "wakers_status",
		 json_text(status_name(profile_wakers_status(document->profile))));
	WRITE_ROWS(document, "wakers", waker, &waits->wakers,
		   JSON_OBJECT({ "waker", thread_of(document, (*waker)->from) },
			       { "woken", thread_of(document, (*waker)->to) },
			       { "count", json_count((*waker)->sum.count) },
			       { "blocked_ns", json_count((*waker)->sum.total_ns) }));
}

static void write_spinning(struct document *document)
{
	const struct cpu_profile *cpu = &document->profile->cpu;

	if (!has_section(document, "spinning", SOURCE_CPU))
		return;
	json_open_object(&document->stream, "spinning");
	json_put(&document->stream, "status", status_of(document, SOURCE_CPU));
	json_put(&document->stream, "total_ns", json_count(cpu->spinning_ns));
	WRITE_ROWS(document, "sites", site, &cpu->spinning_stacks,
		   JSON_OBJECT({ "total_ns", json_count(site->weight) },
			       { "stack", stack_of(document, site->stack) }));
	json_close(&document->stream);
}

static cJSON *throttling_of(const struct document *document, const struct reading *time)
{
	return JSON_OBJECT(
		{ "cgroup", string(document, time->subject) },
		{ "throttled_ns", json_count(time->total) },
		{ "periods", total_of(readings_find(&document->profile->readings,
						    QUANTITY_THROTTLED_PERIODS, time->subject)) },
		{ "measured_ns", json_count(time->measured_ns) });
}

void json_write_waits(struct document *document)
{
	const struct tasks *tasks = &document->profile->tasks;
	struct json_stream *stream = &document->stream;

	if (!has_section(document, "waits", SOURCE_SCHED))
		return;
	json_open_object(stream, "waits");
	json_put(stream, "totals",
		 with_scheduling(with_times(cJSON_CreateObject(), tasks->state_ns),
				 &tasks->scheduling));
	WRITE_ROWS(document, "threads", thread, &tasks->threads,
		   with_scheduling(with_times(thread_of(document, *thread), (*thread)->state_ns),
				   &(*thread)->scheduling));
	write_blocked(document);
	write_spinning(document);
	if (has_section(document, "throttling", SOURCE_THROTTLING))
		WRITE_READINGS(document, "throttling", QUANTITY_THROTTLED_NS,
			       throttling_of(document, reading));
	json_close(stream);
}
