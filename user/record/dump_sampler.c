#include "record/dump_sampler.h"

#include <bpf/bpf.h>

#include "host/perf.h"

#include "cpu.skel.h"

#define PERIOD_NS (NS_PER_MS / 2) /* of the thread's own time on a CPU */
#define PATIENCE_NS (200 * NS_PER_MS)
#define POLL_MS 1
#define RING_BYTES (16 << 20)

struct timer {
	struct wanted_sample *wanted;
	struct bpf_link *link;
};

struct sampler {
	struct code_library *library;
	struct table timers; /* of the threads that have no sample yet, by tid */
};

static struct cpu_bpf *load(const struct features *features, struct kernel_types *types)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types->path);
	struct cpu_bpf *bpf = cpu_bpf__open_opts(&options);
	uint32_t slots = libbpf_num_possible_cpus() + SCRATCH_TRIES;

	if (!bpf)
		xmalloc_failed(0);
	bpf->rodata->host = (struct host_facts){ .pid_namespace = features->pid_namespace,
						 .page_bytes = getpagesize(),
						 .ring_bytes = RING_BYTES,
						 .scratch_slots = slots };
	bpf->bss->active = true;
	bpf_map__set_max_entries(bpf->maps.shared_ring, RING_BYTES);
	bpf_map__set_max_entries(bpf->maps.shared_scratch, slots);
	bpf_map__set_autocreate(bpf->maps.shared_resumed, false);
	if (kernel_types_select(types, bpf_object__btf(bpf->obj)) == 0 && cpu_bpf__load(bpf) == 0)
		return bpf;
	cpu_bpf__destroy(bpf);
	return NULL;
}

static void start_timer(struct sampler *sampler, const struct cpu_bpf *bpf,
			struct wanted_sample *wanted)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_CPU_CLOCK,
					      .sample_period = PERIOD_NS,
					      .disabled = true };
	scoped(fd) int event = perf_open(&attributes, (pid_t)wanted->id.tid, -1);
	struct target target = { wanted->id.pid, wanted->id.pid };
	struct bpf_link *link;

	if (!wanted->space->id)
		space_set_id(wanted->space, target.space);
	bpf_map_update_elem(bpf_map__fd(bpf->maps.shared_targets), &wanted->id.pid, &target,
			    BPF_ANY);
	link = event < 0 ? NULL : bpf_program__attach_perf_event(bpf->progs.on_timer, event);
	if (!link)
		return;
	fd_take(&event);
	*table_get(&sampler->timers, &wanted->id.tid, struct timer) =
		(struct timer){ wanted, link };
}

static void stop_timer(struct sampler *sampler, struct timer *timer)
{
	bpf_link__destroy(timer->link);
	table_remove(&sampler->timers, timer);
}

static int on_event(void *context, void *bytes, size_t size_bytes)
{
	struct sampler *sampler = context;
	struct code_library *library = sampler->library;
	const struct event *event = bytes;
	struct timer *timer = table_find(&sampler->timers, &event->tid);

	if (!interpreters_consume(&library->interpreters, library->dictionary, event) && timer) {
		timer->wanted->event = xmemdup(bytes, size_bytes, size_bytes);
		stop_timer(sampler, timer);
	}
	return 0;
}

void dump_sampler_run(wanted_sample_vec *wanted, const struct features *features,
		      struct kernel_types *types)
{
	struct cpu_bpf *bpf = wanted->count ? load(features, types) : NULL;
	struct sampler sampler = {};
	struct ring_buffer *ring;

	if (!bpf)
		return;
	sampler.library = wanted->items[0].space->library;
	for (size_t i = 0; i < INTERPRETER_COUNT; i++)
		sampler.library->interpreters.maps[i] =
			bpf_object__find_map_fd_by_name(bpf->obj, all_interpreters[i]->map_name);
	ring = ring_buffer__new(bpf_map__fd(bpf->maps.shared_ring), on_event, &sampler, NULL);
	for (size_t i = 0; ring && i < wanted->count; i++) {
		start_timer(&sampler, bpf, &wanted->items[i]);
		ring_buffer__consume(ring);
	}
	for (uint64_t until_ns = now_ns() + PATIENCE_NS;
	     table_count(&sampler.timers) && now_ns() < until_ns;) {
		usleep(POLL_MS * 1000);
		ring_buffer__consume(ring);
	}
	table_for_each(struct timer, timer, &sampler.timers)
		stop_timer(&sampler, timer);
	ring_buffer__free(ring);
	cpu_bpf__destroy(bpf);
	for (size_t i = 0; i < INTERPRETER_COUNT; i++)
		sampler.library->interpreters.maps[i] = -1;
}
