#include "sources/probes/probed_files.h"

#include <bpf/bpf.h>

#include "hold_maps.h"

static int kernel_map(const struct source_services *services)
{
	return services_shared_map(services, "probed_files");
}

bool probed_files_have(const struct process *process, const struct image *image)
{
	vec_for_each(probed, &process->probed) {
		if (*probed == image)
			return true;
	}
	return false;
}

void probed_files_watch_execs(struct source_services *services, const struct process *process)
{
	bpf_map_update_elem(kernel_map(services), &(struct probed_file_key){ process->id },
			    &(struct probed_range){}, BPF_NOEXIST);
}

static void widen_range(struct source_services *services, const struct link_request *request)
{
	struct probed_file_key key = { request->process->id, request->image->status.st_ino };
	struct probed_range range = { .first = UINT64_MAX };

	bpf_map_lookup_elem(kernel_map(services), &key, &range);
	vec_for_each(point, request->points) {
		range.first = MIN(range.first, point->offset);
		range.last = MAX(range.last, point->offset);
	}
	bpf_map_update_elem(kernel_map(services), &key, &range, BPF_ANY);
}

void probed_files_add(struct source_services *services, const struct link_request *request)
{
	struct process *process = request->process;

	if (!probed_files_have(process, request->image)) {
		image_retain(request->image);
		vec_push(&process->probed, request->image);
		probed_files_watch_execs(services, process);
	}
	/* A file that is probed ahead has yet to be loaded, which is not reading it as data. */
	if (space_maps(&process->space, request->image))
		widen_range(services, request);
}

void probed_files_remove(struct source_services *services, struct process *process,
			 struct image *image)
{
	for (size_t i = 0; i < process->probed.count; i++) {
		if (process->probed.items[i] != image)
			continue;
		bpf_map_delete_elem(kernel_map(services),
				    &(struct probed_file_key){ process->id, image->status.st_ino });
		vec_remove(&process->probed, i, 1);
		image_release(image);
		return;
	}
}

void probed_files_cleanup(struct source_services *services, struct process *process)
{
	while (process->probed.count)
		probed_files_remove(services, process, *vec_last(&process->probed));
	vec_free(&process->probed);
	bpf_map_delete_elem(kernel_map(services), &(struct probed_file_key){ process->id });
}
