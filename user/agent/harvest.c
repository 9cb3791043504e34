#include "agent/harvest.h"

#include <glob.h>

#include "capture/files.h"

#define POD_LOGS "/var/log/pods/"

struct crop {
	struct dictionary dictionary;
	vec(struct record) records;
	id_vec of_session;	 /* indexes of those */
	struct table containers; /* a string, by process */
	struct table groups;	 /* an id_vec of indexes, by container */
};

static void take_record(void *context, struct record *record)
{
	struct crop *crop = context;

	/* Only a timeline needs them, and they are most of a capture. */
	if (record->type == RECORD_STATE || record->type == RECORD_SPAN)
		return;
	vec_push(&crop->records, *record);
	if (record->type == RECORD_PROCESS)
		*table_get(&crop->containers, &record->process, uint32_t) =
			record->identity.container;
}

/* A process belongs to the container that it was last in. The session's records go to every group.
 */
static void sort_out(struct crop *crop)
{
	table_get(&crop->groups, &(uint32_t){ 0 }, id_vec);
	for (uint32_t i = 0; i < crop->records.count; i++) {
		const uint64_t *process = &crop->records.items[i].process;

		vec_push(*process ? table_get(&crop->groups,
					      table_get(&crop->containers, process, uint32_t),
					      id_vec)
				  : &crop->of_session,
			 i);
	}
}

/* The kubelet keeps a pod's logs in NAMESPACE_NAME_UID. Without those, the UID names it. */
static void name_pod(struct tenancy *tenancy, const char *uid)
{
	scoped(memory) char *pattern = concat(POD_LOGS "*_*_", uid, NULL);
	glob_t found = {};

	snprintf(tenancy->pod, sizeof(tenancy->pod), "%s", uid);
	if (*uid && glob(pattern, 0, NULL, &found) == 0)
		sscanf(found.gl_pathv[0] + strlen(POD_LOGS), "%63[^_]_%255[^_]", tenancy->namespace,
		       tenancy->pod);
	globfree(&found);
}

static int visit_group(struct crop *crop, const id_vec *group, const char *path,
		       harvest_visitor *visit, void *context, struct error *err)
{
	const uint32_t *own = group->items, *shared = crop->of_session.items;
	size_t own_left = group->count, shared_left = crop->of_session.count;
	scoped(profile) struct profile profile = {};
	struct tenancy tenancy = {};
	int result;

	profile_begin(&profile, crop->dictionary, (struct profile_options){});
	profile.tasks.selection = ONE_CONTAINER;
	while (own_left || shared_left) {
		bool is_own = own_left && (!shared_left || *own < *shared);
		struct record copy = crop->records.items[is_own ? *own++ : *shared++];

		(*(is_own ? &own_left : &shared_left))--;
		profile_add(&profile, &copy);
	}
	result = profile_finish(&profile, path, err);
	tenancy.container = profile_string(&profile, *(const uint32_t *)table_key(group));
	if (*tenancy.container && profile.tasks.processes.count)
		name_pod(&tenancy, profile_string(&profile, profile.tasks.processes.items[0]->pod));
	if (!result)
		visit(context, &profile, &tenancy);
	crop->dictionary = profile.dictionary;
	profile.dictionary = (struct dictionary){};
	return result;
}

int harvest(const char *path, harvest_visitor *visit, void *context, struct error *err)
{
	scoped(file) FILE *file = NULL;
	struct crop crop = {};
	int result;

	dictionary_init(&crop.dictionary);
	result = capture_open_own(path, &file, err)
			 ?: capture_read(file, path, &crop.dictionary, take_record, &crop, err);
	result = MIN(result, 0);
	sort_out(&crop);
	table_for_each(id_vec, group, &crop.groups) {
		result = result ?: visit_group(&crop, group, path, visit, context, err);
		vec_free(group);
	}
	table_clear(&crop.groups);
	table_clear(&crop.containers);
	vec_free(&crop.of_session);
	vec_free(&crop.records);
	dictionary_cleanup(&crop.dictionary);
	return result;
}
