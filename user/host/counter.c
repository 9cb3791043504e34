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
		counter->type,
		sizeof(attributes),
		counter->config,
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
	uint64_t sums[3] = {};

	vec_for_each(part, &counter->parts) {
		uint64_t now[ARRAY_SIZE(sums)] = {};

		if (read(part->fd, now, sizeof(now)) != sizeof(now))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
			sums[i] += take_delta(now[i], &part->seen[i]);
	}
	*rise = sums[0];
	if (sums[2] && sums[2] < sums[1]) {
		counter->is_scaled = true;
		*rise = (uint64_t)((double)sums[0] * (double)sums[1] / (double)sums[2]);
	}
	return sums[2] || !sums[1];
}

void event_counter_cleanup(struct event_counter *counter)
{
	vec_for_each(part, &counter->parts)
		close(part->fd);
	vec_free(&counter->parts);
}
