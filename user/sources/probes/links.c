#include "sources/probes/links.h"

#include <bpf/bpf.h>

#include "sources/probes/probe_guard.h"
#include "sources/probes/probed_files.h"
#include "sources/services.h"

struct links_key {
	enum source_id source;
	enum link_group group;
};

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
	return keeper_attach(&source->services->keeper,
			     &(struct uprobe_request){
				     bpf_program__fd(source->uprobe_program), request->image->fd,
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

int links_attach_everywhere(struct source *source, struct image *image)
{
	struct link_request request = { NULL, image,
					&links_plan(source, image)->points[LINKS_STEADY] };

	return ask_keeper(source, &request, EVERY_PROCESS);
}

void links_detach(struct source *source, int id)
{
	keeper_detach(&source->services->keeper, id);
}

bool links_drop(struct source *source, struct process *process, const struct image *image)
{
	bool had_links = false;

	for (struct links_key key = { source->id }; key.group < LINK_GROUPS; key.group++) {
		link_vec *links = table_find(&process->links, &key);
		const struct link *link = links ? links_find(links, image) : NULL;

		if (!link)
			continue;
		links_detach(source, link->id);
		vec_remove(links, link - links->items, 1);
		had_links = true;
	}
	return had_links;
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

struct probe_plan *links_plan(struct source *source, struct image *image)
{
	const void *key[] = { source, image };
	struct probe_plan *plan = table_find(&source->services->plans, &key);

	if (!plan) {
		plan = table_get(&source->services->plans, &key, struct probe_plan);
		source->ops->plan(source, image, plan);
	}
	return plan;
}

link_vec *links_of(const struct source *source, struct process *process, enum link_group group)
{
	return table_get(&process->links, (&(struct links_key){ source->id, group }), link_vec);
}

static struct link attach_planned(struct source *source, struct process *process,
				  enum link_group group, struct image *image)
{
	const struct probe_plan *plan = links_plan(source, image);

	return links_attach(source, (struct link_request){ process, image, &plan->points[group],
							   plan->is_optional });
}

link_vec *links_arm(struct source *source, struct process *process, enum link_group group,
		    struct image *image, enum arming arming, bool is_paused)
{
	link_vec *links;

	if (!links_plan(source, image)->points[group].count)
		return NULL;
	links = links_of(source, process, group);
	if (arming != ARMING_MISSED && !links_find(links, image))
		vec_push(links, is_paused ? (struct link){ image }
					  : attach_planned(source, process, group, image));
	return links;
}

bool links_resume(struct source *source, struct process *process, enum link_group group)
{
	link_vec *links = links_of(source, process, group);
	bool are_attached = true;

	vec_for_each(link, links) {
		*link = attach_planned(source, process, group, link->image);
		are_attached &= link->id != 0;
	}
	return are_attached;
}

void links_forget(struct source_services *services, struct process *process)
{
	table_for_each(link_vec, links, &process->links) {
		vec_for_each(link, links)
			keeper_detach(&services->keeper, link->id);
		vec_free(links);
	}
	table_clear(&process->links);
}
