#include "host/counter.h"

#include <fcntl.h>

#include "base/proc.h"

#define DATA_TLB_READ_MISSES                                           \
	(PERF_COUNT_HW_CACHE_DTLB | PERF_COUNT_HW_CACHE_OP_READ << 8 | \
	 PERF_COUNT_HW_CACHE_RESULT_MISS << 16)

const struct hardware_event hardware_events[HARDWARE_EVENTS] = {
	{ "cycles", { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES } },
	{ "instructions", { PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS } },
	{ "cache_misses", { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES } },
	{ "branch_misses", { PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES } },
	{ "tlb_misses", { PERF_TYPE_HW_CACHE, DATA_TLB_READ_MISSES } },
};

static int add(struct event_counter *counter, pid_t pid, int cpu, unsigned long flags)
{
	struct perf_event_attr attributes = {
		.type = counter->type,
		.size = sizeof(attributes),
		.config = counter->config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.inherit = cpu < 0,
	};
	long fd = syscall(SYS_perf_event_open, &attributes, pid, cpu, -1,
			  flags | PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		return -errno;
	vec_push(&counter->parts, { (int)fd });
	return 0;
}

int event_counter_add_thread(struct event_counter *counter, pid_t tid)
{
	return add(counter, tid, -1, 0);
}

void event_counter_add_cpus(struct event_counter *counter, const char *cgroup)
{
	scoped(fd) int fd = cgroup ? open(cgroup, O_RDONLY | O_CLOEXEC) : -1;
	scoped(vec) id_vec cpus = proc_online_cpus();

	vec_for_each(cpu, &cpus) {
		if ((cgroup && fd < 0) ||
		    add(counter, fd, (int)*cpu, cgroup ? PERF_FLAG_PID_CGROUP : 0) != 0) {
			event_counter_cleanup(counter);
			return;
		}
	}
}

bool event_counter_take_delta(struct event_counter *counter, uint64_t *rise)
{
	struct perf_counts sum = {}, now;

	vec_for_each(part, &counter->parts) {
		if (read(part->fd, &now, sizeof(now)) != sizeof(now))
			continue;
		sum.value += take_delta(now.value, &part->seen.value);
		sum.enabled_ns += take_delta(now.enabled_ns, &part->seen.enabled_ns);
		sum.running_ns += take_delta(now.running_ns, &part->seen.running_ns);
	}
	*rise = sum.value;
	if (sum.running_ns && sum.running_ns < sum.enabled_ns) {
		counter->is_scaled = true;
		*rise = (uint64_t)((double)sum.value * (double)sum.enabled_ns /
				   (double)sum.running_ns);
	}
	return sum.running_ns || !sum.enabled_ns;
}

void event_counter_cleanup(struct event_counter *counter)
{
	vec_for_each(part, &counter->parts)
		close(part->fd);
	vec_free(&counter->parts);
}
