#include "sources/links.h"

#include <errno.h>

int accounts_take(struct account_pool *pool, struct source *source)
{
	if (pool->returned.count)
		return (int)pool->returned.items[--pool->returned.count];
	if (pool->used < MAX_ARMED_PROCESSES)
		return (int)pool->used++;
	source_caveat(source, STATUS_PARTIAL, "processes beyond %d at once were not probed",
		      MAX_ARMED_PROCESSES);
	return -1;
}

struct link *links_find(const link_vec *links, const struct image *image)
{
	vec_for_each(link, links) {
		if (link->image == image)
			return link;
	}
	return NULL;
}

static void explain_failure(struct source *source, const struct image *image, int code)
{
	if (code == -ESRCH)
		source_caveat(source, STATUS_PARTIAL,
			      "a process or its main thread ended before it could be probed");
	else if (code == -E2BIG)
		source_caveat(source, STATUS_PARTIAL,
			      "this kernel lacks uprobe_multi, so probes past %d were left out; "
			      "use Linux 6.10 or later",
			      KEEPER_MAX_SINGLE_PROBES);
	else
		source_caveat(source, STATUS_PARTIAL, "cannot probe %s: %s", image->name,
			      strerror(-code));
}

struct link links_attach(struct source *source, const struct process *process, struct image *image,
			 const struct bpf_program *program, const probe_point_vec *points)
{
	struct uprobe_request request = {
		.program = bpf_program__fd(program),
		.file = image->fd,
		.pid = process->pid,
		.on_return = starts_with(bpf_program__section_name(program), "uretprobe"),
		.points = points->items,
		.count = points->count,
	};
	/* The kernel finds the memory through the main thread, and without it silently arms
	 * nothing. */
	int id = proc_live_thread(process->pid) == process->pid
			 ? keeper_attach(&source->context->keeper, &request)
			 : -ESRCH;

	if (id < 0)
		explain_failure(source, image, id);
	return (struct link){ .image = image, .id = MAX(id, 0), .attached_ns = now_ns() };
}

void links_detach_all(struct source *source, link_vec *links)
{
	vec_for_each(link, links)
		keeper_detach(&source->context->keeper, link->id);
	vec_free(links);
}

bool links_cover(const link_vec *links, const struct mapping *mapping, enum arming arming)
{
	const struct link *link = links_find(links, mapping->image);

	return link && link->id &&
	       (arming == ARMING_IN_TIME || link->attached_ns <= mapping->mapped_ns);
}
