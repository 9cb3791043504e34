#include "host/cpu_events.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>

#include "base/proc.h"

/* A member of a group is left on, so that it runs whenever its leader does. */
static int open_on_cpu(struct cpu_events *events, struct cpu_event event, int cpu,
		       const struct bpf_program *program)
{
	int leader = -1, fd, link;

	event.leader.disabled = true;
	event.attributes.disabled = !event.has_leader;
	if (event.has_leader) {
		leader = perf_open(&event.leader, -1, cpu);
		if (leader < 0)
			return leader;
		vec_push(&events->descriptors, leader);
	}
	fd = perf_open_in_group(&event.attributes, -1, cpu, leader);
	if (fd < 0)
		return fd;
	vec_push(&events->descriptors, fd);
	vec_push(&events->leaders, event.has_leader ? leader : fd);
	link = bpf_link_create(bpf_program__fd(program), fd, BPF_PERF_EVENT, NULL);
	if (link < 0)
		return link;
	vec_push(&events->descriptors, link);
	return 0;
}

int cpu_events_add(struct cpu_events *events, const struct cpu_event *event,
		   const struct bpf_program *program, const char *purpose, struct error *err)
{
	scoped(vec) id_vec cpus =
		*event->cpus ? proc_parse_cpu_list(event->cpus) : proc_online_cpus();

	vec_for_each(cpu, &cpus) {
		int result = open_on_cpu(events, *event, (int)*cpu, program);

		if (result)
			return error_set(
				err, result, "cannot %s on CPU %u (%s); %s", purpose, *cpu,
				strerror(-result),
				result == -EPERM || result == -EACCES || result == -ENOSYS
					? "allow perf_event_open"
					: "the kernel or its hypervisor refuses this event");
	}
	return 0;
}

void cpu_events_switch(const struct cpu_events *events, bool is_on)
{
	vec_for_each(event, &events->leaders)
		ioctl((int)*event, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void cpu_events_set_period(const struct cpu_events *events, uint64_t period)
{
	vec_for_each(event, &events->leaders)
		ioctl((int)*event, PERF_EVENT_IOC_PERIOD, &period);
}

void cpu_events_cleanup(struct cpu_events *events)
{
	while (events->descriptors.count)
		close((int)events->descriptors.items[--events->descriptors.count]);
	vec_free(&events->descriptors);
	vec_free(&events->leaders);
}
