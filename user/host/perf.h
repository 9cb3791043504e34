/* perf_event_open(), which libc has no wrapper for. */
#pragma once

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns a descriptor, or a negative errno. A leader of -1 begins a group. */
static inline int perf_open_in_group(struct perf_event_attr *attributes, pid_t pid, int cpu,
				     int leader)
{
	long fd;

	attributes->size = sizeof(*attributes);
	fd = syscall(SYS_perf_event_open, attributes, pid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : (int)fd;
}

static inline int perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu)
{
	return perf_open_in_group(attributes, pid, cpu, -1);
}
