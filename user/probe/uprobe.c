#include "probe/uprobe.h"

#include <bpf/bpf.h>
#include <sched.h>

#include "base/util.h"
#include "probe/features.h"
#include "probe/perf.h"

#define UPROBE_ON_RETURN 1

/* BPF_LINK_CREATE's argument for uprobe_multi, which Debian 12's headers lack. */
struct link_attributes {
	uint32_t program;
	uint32_t target;
	uint32_t attach_type;
	uint32_t link_flags;
	const char *path;
	const uint64_t *offsets;
	const uint64_t *semaphores;
	const uint64_t *cookies;
	uint32_t count;
	uint32_t flags;
	uint32_t pid;
	uint32_t reserved;
};

int uprobe_link_many(const struct uprobe_request *request, const char *path)
{
	scoped(memory) uint64_t *offsets = xcalloc(request->count, sizeof(*offsets));
	scoped(memory) uint64_t *cookies = xcalloc(request->count, sizeof(*cookies));
	scoped(memory) uint64_t *semaphores = xcalloc(request->count, sizeof(*semaphores));
	struct link_attributes attributes = {
		.program = request->program,
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = path,
		.offsets = offsets,
		.semaphores = semaphores,
		.cookies = cookies,
		.count = request->count,
		.flags = request->on_return ? UPROBE_ON_RETURN : 0,
		.pid = request->pid == EVERY_PROCESS ? 0 : request->pid,
	};
	long link;

	for (size_t i = 0; i < request->count; i++) {
		offsets[i] = request->points[i].offset;
		semaphores[i] = request->points[i].semaphore;
		cookies[i] = request->points[i].cookie;
	}
	link = syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
	return link < 0 ? -errno : (int)link;
}

int uprobe_link_one(const struct uprobe_request *request, size_t index, const char *path, int pmu)
{
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .perf_event.bpf_cookie = request->points[index].cookie);
	struct perf_event_attr attributes = {
		.type = pmu,
		.config = request->points[index].semaphore << 32 |
			  (request->on_return ? UPROBE_ON_RETURN : 0),
		.uprobe_path = (uintptr_t)path,
		.probe_offset = request->points[index].offset,
	};
	scoped(fd) int event = request->pid == EVERY_PROCESS
				       ? perf_open(&attributes, -1, sched_getcpu())
				       : perf_open(&attributes, request->pid, -1);

	return event < 0 ? event
			 : bpf_link_create(request->program, event, BPF_PERF_EVENT, &options);
}
