#include "agent/by_container.h"

#include <glob.h>

#include "capture/files.h"

#define POD_LOGS "/var/log/pods/"

struct grouping {
	struct dictionary dictionary;
	vec(struct record) records;
	id_vec of_session;	 /* indexes of the records that are of no process */
	struct table containers; /* a string, by process */
	struct table groups;	 /* an id_vec of indexes, by container */
};

static void take_record(void *context, struct record *record)
{
	struct grouping *grouping = context;

	/* Only a timeline needs them, and they are most of a capture. */
	if (record->type == RECORD_STATE || record->type == RECORD_SPAN)
		return;
	vec_push(&grouping->records, *record);
	if (record->type == RECORD_PROCESS)
		*table_get(&grouping->containers, &record->process, uint32_t) =
			record->identity.container;
}

/* A process belongs to the container that it was last in. Every group has the session's records. */
static void group_by_container(struct grouping *grouping)
{
	table_get(&grouping->groups, &(uint32_t){ 0 }, id_vec);
	for (uint32_t i = 0; i < grouping->records.count; i++) {
		const uint64_t *process = &grouping->records.items[i].process;

		vec_push(*process ? table_get(&grouping->groups,
					      table_get(&grouping->containers, process, uint32_t),
					      id_vec)
				  : &grouping->of_session,
			 i);
	}
}

/* The kubelet keeps a pod's logs in NAMESPACE_NAME_UID. Without those, the UID names it. */
static void name_pod(struct container_labels *container, const char *uid)
{
	scoped(memory) char *pattern = concat(POD_LOGS "*_*_", uid, NULL);
	glob_t found = {};

	snprintf(container->pod, sizeof(container->pod), "%s", uid);
	if (*uid && glob(pattern, 0, NULL, &found) == 0)
		sscanf(found.gl_pathv[0] + strlen(POD_LOGS), "%63[^_]_%255[^_]",
		       container->namespace, container->pod);
	globfree(&found);
}

static int visit_group(struct grouping *grouping, const id_vec *group, const char *path,
		       by_container_visitor *visit, void *context, struct error *err)
{
	const id_vec *shared = &grouping->of_session;
	scoped(profile) struct profile profile = {};
	struct container_labels container = {};
	int result;

	profile_begin(&profile, grouping->dictionary, (struct profile_options){});
	profile.tasks.selection = ONE_CONTAINER;
	for (size_t i = 0, j = 0; i < group->count || j < shared->count;) {
		bool is_own = i < group->count &&
			      (j == shared->count || group->items[i] < shared->items[j]);
		struct record copy =
			grouping->records.items[is_own ? group->items[i++] : shared->items[j++]];

		profile_add(&profile, &copy);
	}
	result = profile_finish(&profile, path, err);
	container.id = profile_string(&profile, *(const uint32_t *)table_key(group));
	if (*container.id && profile.tasks.processes.count)
		name_pod(&container,
			 profile_string(&profile, profile.tasks.processes.items[0]->pod));
	if (!result)
		visit(context, &profile, &container);
	grouping->dictionary = profile.dictionary;
	profile.dictionary = (struct dictionary){};
	return result;
}

int by_container_read(const char *path, by_container_visitor *visit, void *context,
		      struct error *err)
{
	scoped(file) FILE *file = NULL;
	struct grouping grouping = {};
	int result;

	dictionary_init(&grouping.dictionary);
	result = capture_open_own(path, &file, err)
			 ?: capture_read(file, path, &grouping.dictionary, take_record, &grouping,
					 err);
	result = MIN(result, 0);
	group_by_container(&grouping);
	table_for_each(id_vec, group, &grouping.groups) {
		if (!result)
			result = visit_group(&grouping, group, path, visit, context, err);
		vec_free(group);
	}
	table_clear(&grouping.groups);
	table_clear(&grouping.containers);
	vec_free(&grouping.of_session);
	vec_free(&grouping.records);
	dictionary_cleanup(&grouping.dictionary);
	return result;
}
