#include "sources/probes/links.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "sources/probes/probe_guard.h"
#include "sources/probes/probed_files.h"
#include "sources/services.h"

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
		source_caveat(source, CAVEAT_ENDED_UNPROBED);
	else if (code == -EPIPE)
		source_caveat(source, CAVEAT_CODE_UNPROBED, .cause = CAVEAT_KEEPER_DIED);
	else
		source_caveat(source, CAVEAT_CANNOT_PROBE, .file = image->name,
			      .message = strerror(-code));
}

static int ask_keeper(struct source *source, const struct link_request *request, pid_t pid)
{
	return keeper_attach(
		&source->services->keeper,
		&(struct uprobe_request){ bpf_program__fd(request->program), request->image->fd,
					  pid, request->points->items, request->points->count });
}

/* The kernel finds the memory through the main thread, and without it silently arms nothing. */
static struct link attach(struct source *source, struct link_request request)
{
	pid_t pid = request.process->pid;
	int id = proc_live_thread(pid) == pid ? ask_keeper(source, &request, pid) : -ESRCH;

	if (id < 0 && !request.is_optional)
		explain_failure(source, request.image, id);
	return (struct link){ .image = request.image, .id = MAX(id, 0), .attached_ns = now_ns() };
}

/* The file is made known first, so that the process is held if it does anything with it. */
struct link links_attach(struct source *source, struct link_request request)
{
	enum caveat_code refusal = CAVEAT_NONE;

	if (!request.is_repeat) {
		probed_files_add(source->services, &request);
		refusal = probe_guard_refusal(source, &request);
	}
	if (!refusal)
		return attach(source, request);
	if (!source->ops->has_auxiliary_probes)
		source_caveat(source, CAVEAT_PROBES_REFUSED, .file = request.image->name,
			      .cause = refusal);
	return (struct link){ .image = request.image, .is_refused = true };
}

int links_attach_everywhere(struct source *source, struct link_request request)
{
	return ask_keeper(source, &request, EVERY_PROCESS);
}

void links_detach(struct source *source, int id)
{
	keeper_detach(&source->services->keeper, id);
}

bool links_drop(struct source *source, link_vec *links, const struct image *image)
{
	size_t count = links->count;

	for (size_t i = count; i-- > 0;) {
		if (links->items[i].image != image)
			continue;
		links_detach(source, links->items[i].id);
		vec_remove(links, i, 1);
	}
	return links->count < count;
}

bool links_were_refused(const link_vec *links, const struct image *image)
{
	const struct link *link = links_find(links, image);

	return link && link->is_refused;
}

void links_pause(struct source *source, link_vec *links)
{
	vec_for_each(link, links) {
		links_detach(source, link->id);
		link->id = 0;
	}
}

void links_detach_all(struct source *source, link_vec *links)
{
	links_pause(source, links);
	vec_free(links);
}

bool links_cover(const link_vec *links, const struct mapping *mapping, enum arming arming)
{
	const struct link *link = links_find(links, mapping->image);

	return link && link->id &&
	       (arming == ARMING_IN_TIME || link->attached_ns <= mapping->mapped_ns);
}

bool links_is_in_dlopen(const struct source *source, const struct process *process,
			const struct mapping *mapping)
{
	struct loading loading;

	return bpf_map_lookup_elem(source_shared_map(source, "loadings"), &process->space.id,
				   &loading) == 0 &&
	       loading.depth > 0 && loading.began_ns <= mapping->mapped_ns;
}

const link_vec *probe_set_arm(struct probe_set *set, struct source *source,

			      struct process *process, const struct mapping *mapping,
			      enum arming arming)
{
	probe_point_vec *points = table_find(&set->plans, &mapping->image);
	link_vec *links;

	if (!points) {
		points = table_get(&set->plans, &mapping->image, probe_point_vec);
		set->plan(source, mapping->image, points);
	}
	if (!points->count)
		return NULL;
	links = table_get(&set->links, &process->id, link_vec);
	if (arming != ARMING_MISSED && !links_find(links, mapping->image))
		vec_push(links, links_attach(source, (struct link_request){ .process = process,
									    .image = mapping->image,
									    .program = set->program,
									    .points = points,
									    .is_optional = true }));
	return links;
}

bool probe_set_disarm(struct probe_set *set, struct source *source, const struct process *process,
		      const struct image *image)
{
	link_vec *links = table_find(&set->links, &process->id);

	return links && links_drop(source, links, image);
}

void probe_set_forget(struct probe_set *set, struct source *source, const struct process *process)
{
	link_vec *links = table_find(&set->links, &process->id);

	if (!links)
		return;
	links_detach_all(source, links);
	table_remove(&set->links, links);
}

void probe_set_cleanup(struct probe_set *set)
{
	table_for_each(probe_point_vec, points, &set->plans)
		vec_free(points);
	table_for_each(link_vec, links, &set->links)
		vec_free(links);
	table_clear(&set->plans);
	table_clear(&set->links);
}
