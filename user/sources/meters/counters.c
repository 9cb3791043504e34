/* The CPU's own counts of cycles, instructions and misses, over all of the targets together. */
#include "host/counter.h"
#include "sources/source.h"

struct counters_source {
	struct source base;
	struct event_counter counters[HARDWARE_EVENTS];
	uint64_t read_ns;
};

static int counters_load(struct source *source, struct error *err)
{
	scoped(event_counter) struct event_counter trial = hardware_events[0].counter;

	if (event_counter_add_thread(&trial, 0) != 0)
		return source_decline(source, CAVEAT_NO_CYCLE_COUNTER);
	return 0;
}

/* A count that lacks some threads would be false, so it is all of them or none. */
static void open_on_threads(struct source *source, struct event_counter *counter)
{
	table_for_each(const struct process, process, &source->context->processes) {
		scoped(vec) id_vec tids = proc_list_threads(process->pid);

		vec_for_each(tid, &tids) {
			int result = event_counter_add_thread(counter, (pid_t)*tid);

			if (result && result != -ESRCH) {
				event_counter_cleanup(counter);
				return;
			}
		}
	}
}

static void counters_set_active(struct source *source, bool active, uint64_t time_ns)
{
	struct counters_source *counters = (void *)source;
	const struct config *config = source->context->config;

	for (size_t i = 0; active && i < HARDWARE_EVENTS; i++) {
		counters->counters[i] = hardware_events[i].counter;
		if (config->cgroup || config->is_whole_host)
			event_counter_add_cpus(&counters->counters[i], config->cgroup);
		else
			open_on_threads(source, &counters->counters[i]);
		if (!counters->counters[i].parts.count)
			source_caveat(source, CAVEAT_UNCOUNTED_EVENT,
				      .name = hardware_events[i].name);
		counters->read_ns = time_ns;
	}
}

static void counters_flush(struct source *source, uint64_t time_ns)
{
	struct counters_source *counters = (void *)source;
	uint64_t measured_ns = take_delta(time_ns, &counters->read_ns), rise;

	for (size_t i = 0; i < HARDWARE_EVENTS; i++) {
		struct event_counter *counter = &counters->counters[i];

		if (!event_counter_take_delta(counter, &rise))
			source_caveat(source, CAVEAT_COUNTERS_TAKEN);
		else if (counter->parts.count)
			source_write(source, RECORD_READING, time_ns, 0,
				     .reading = { .quantity = QUANTITY_COUNT,
						  .subject = source_string(source,
									   hardware_events[i].name),
						  .value = rise,
						  .measured_ns = measured_ns });
		if (counter->is_scaled)
			source_caveat(source, CAVEAT_COUNTERS_MULTIPLEXED);
	}
}

static void counters_destroy(struct source *source)
{
	for (size_t i = 0; i < HARDWARE_EVENTS; i++)
		event_counter_cleanup(&((struct counters_source *)source)->counters[i]);
}

const struct source_ops counters_ops = {
	.purpose = "cycles, instructions, and cache, branch and TLB misses",
	.size_bytes = sizeof(struct counters_source),
	.is_optional = true,
	.load = counters_load,
	.set_active = counters_set_active,
	.flush = counters_flush,
	.destroy = counters_destroy,
};
