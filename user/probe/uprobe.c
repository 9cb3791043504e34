#include "probe/uprobe.h"

#include <bpf/bpf.h>

#include "base/util.h"

int uprobe_link_many(const struct uprobe_request *request)
{
	scoped(memory) char *path = string_printf("/proc/self/fd/%d", request->file);
	scoped(memory) unsigned long *offsets = xcalloc(request->count, sizeof(*offsets));
	scoped(memory) __u64 *cookies = xcalloc(request->count, sizeof(*cookies));
	scoped(memory) unsigned long *semaphores = xcalloc(request->count, sizeof(*semaphores));
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .uprobe_multi = {
			    .path = path,
			    .offsets = offsets,
			    .ref_ctr_offsets = semaphores,
			    .cookies = cookies,
			    .cnt = request->count,
			    .pid = request->pid == EVERY_PROCESS ? 0 : request->pid,
		    });

	for (size_t i = 0; i < request->count; i++) {
		offsets[i] = request->points[i].offset;
		semaphores[i] = request->points[i].semaphore;
		cookies[i] = request->points[i].cookie;
	}
	return bpf_link_create(request->program, 0, BPF_TRACE_UPROBE_MULTI, &options);
}
