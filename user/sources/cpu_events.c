#include "sources/cpu_events.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>

int cpu_events_open(struct cpu_events *events, struct perf_event_attr attributes,
		    const struct bpf_program *program, const char *purpose, struct error *err)
{
	scoped(vec) id_vec cpus = proc_online_cpus();

	attributes.disabled = true;
	vec_for_each(cpu, &cpus) {
		int result = perf_open(&attributes, -1, (int)*cpu);

		if (result >= 0) {
			vec_push(&events->events, result);
			result = bpf_link_create(bpf_program__fd(program), result, BPF_PERF_EVENT,
						 NULL);
		}
		if (result < 0)
			return error_set(err, result,
					 "cannot %s on CPU %u (%s); allow perf_event_open", purpose,
					 *cpu, strerror(-result));
		vec_push(&events->links, result);
	}
	return 0;
}

void cpu_events_switch(const struct cpu_events *events, bool is_on)
{
	vec_for_each(event, &events->events)
		ioctl((int)*event, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void cpu_events_set_period(const struct cpu_events *events, uint64_t period)
{
	vec_for_each(event, &events->events)
		ioctl((int)*event, PERF_EVENT_IOC_PERIOD, &period);
}

void cpu_events_cleanup(struct cpu_events *events)
{
	vec_for_each(link, &events->links)
		close((int)*link);
	vec_for_each(event, &events->events)
		close((int)*event);
	vec_free(&events->links);
	vec_free(&events->events);
}
