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
	json_open_array(stream, "sites");
	for (size_t i = 0; i < rows(document, waits->sites.count); i++) {
		const struct wait_sum *site = &waits->sites.items[i];

		json_put(stream, NULL,
			 JSON_EXTEND(sum_of(site), { "stack", stack_of(document, site->stack) }));
	}
	json_close(stream);
}

void json_write_waits(struct document *document)
{
	const struct tasks *tasks = &document->profile->tasks;
	struct json_stream *stream = &document->stream;

	if (!has_section(document, "waits", "sched"))
		return;
	json_open_object(stream, "waits");
	json_put(stream, "totals",
		 with_scheduling(with_times(cJSON_CreateObject(), tasks->state_ns),
				 &tasks->scheduling));
	json_open_array(stream, "threads");
	for (size_t i = 0; i < rows(document, tasks->threads.count); i++) {
		const struct thread_summary *thread = tasks->threads.items[i];
		cJSON *row = JSON_OBJECT({ "pid", json_count(thread->process->pid) },
					 { "tid", json_count(thread->tid) },
					 { "name", string(document, thread->name) });

		json_put(stream, NULL,
			 with_scheduling(with_times(row, thread->state_ns), &thread->scheduling));
	}
	json_close(stream);
	write_blocked(document);
	json_close(stream);
}
