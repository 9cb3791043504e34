#include "record/disarming.h"

#include "sources/probes/links.h"
#include "sources/probes/probe_guard.h"
#include "sources/probes/probed_files.h"

/* Links outlive an exec. The new program has this long to map their files, and so to keep them. */
#define LOADING_NS (100 * NS_PER_MS)

/* Returns whether the source had links to the file. */
static bool disarm_source(struct source *source, struct process *process, const struct image *image,
			  enum caveat_code cause)
{
	struct caveat loss = { .code = CAVEAT_PROBES_REMOVED, .cause = cause, .file = image->name };
	bool is_loss = cause && space_maps(&process->space, image);

	if (!links_drop(source, process, image))
		return false;
	if (source->ops->disarmed)
		source->ops->disarmed(source, process, is_loss ? &loss : NULL);
	if (is_loss && !source->ops->has_auxiliary_probes)
		source_add_caveat(source, &loss);
	return true;
}

/* Without a cause, no call is lost: the file's code cannot run until it has been armed again. */
static void disarm_file(struct recorder *recorder, struct process *process, struct image *image,
			enum caveat_code cause)
{
	vec_for_each(source, &recorder->sources)
		disarm_source(*source, process, image, cause);
	probed_files_remove(&recorder->services, process, image);
}

static void disarm_process(struct recorder *recorder, struct process *process,
			   enum caveat_code cause)
{
	while (process->probed.count)
		disarm_file(recorder, process, *vec_last(&process->probed), cause);
}

void disarming_for_hazards(struct recorder *recorder, struct process *process)
{
	bool has_detached = false;

	vec_for_each(image, &process->probed) {
		vec_for_each(source, &recorder->sources) {
			enum caveat_code hazard = probe_guard_hazard(*source, process, *image);

			if (hazard)
				has_detached |= disarm_source(*source, process, *image, hazard);
		}
	}
	if (has_detached)
		keeper_finish_detaching(&recorder->services.keeper);
}

/* A link belongs to the main thread, which this exec has replaced. */
static void on_exec_from_other_thread(struct recorder *recorder, struct process *process)
{
	if (!process->probed.count)
		return;
	disarm_process(recorder, process, CAVEAT_NONE);
	/* The old links would still run their programs at the new links' breakpoints. */
	keeper_finish_detaching(&recorder->services.keeper);
}

static void on_data_mapping(struct recorder *recorder, struct process *process, uint64_t inode)
{
	vec_for_each(image, &process->probed) {
		if ((*image)->status.st_ino == inode) {
			disarm_file(recorder, process, *image, CAVEAT_MAPPED_AS_DATA);
			keeper_finish_detaching(&recorder->services.keeper);
			return;
		}
	}
}

/* Breakpoints live in private copies of the code's pages, which madvise can throw away. */
static void on_pages_dropped(struct recorder *recorder, struct process *process,
			     const struct release_event *event)
{
	const struct space *space = &process->space;

	for (size_t i = vec_count_until(&space->mappings, end, event->start);
	     i < space->mappings.count && space->mappings.items[i].start < event->end; i++) {
		if (probed_files_have(process, space->mappings.items[i].image))
			disarm_file(recorder, process, space->mappings.items[i].image,
				    CAVEAT_DROPPED_PAGES);
	}
}

void disarming_consume(struct recorder *recorder, struct process *process,
		       const struct event *event)
{
	const struct release_event *release = (const void *)event;

	if (event->type == EVENT_EXEC && ((const struct exec_event *)event)->is_from_other_thread)
		on_exec_from_other_thread(recorder, process);
	else if (event->type == EVENT_DATA_MAPPING)
		on_data_mapping(recorder, process,
				((const struct data_mapping_event *)event)->inode);
	else if (event->type == EVENT_MAIN_THREAD_EXIT)
		disarm_process(recorder, process, CAVEAT_MAIN_THREAD_EXITED);
	else if (event->type == EVENT_RELEASE && release->stays_mapped)
		on_pages_dropped(recorder, process, release);
	else if (event->type == EVENT_RELEASE && release->is_munmap)
		process->has_lost_code |=
			space_unmap(&process->space, release->start, release->end);
}

static void let_go_of_unmapped(struct recorder *recorder, struct process *process)
{
	for (size_t i = process->probed.count; i-- > 0;) {
		struct image *image = process->probed.items[i];

		if (!image->stays_open && !space_maps(&process->space, image))
			disarm_file(recorder, process, image, CAVEAT_NONE);
	}
	process->has_lost_code = false;
}

void disarming_review(struct recorder *recorder, uint64_t time_ns)
{
	table_for_each(struct process, process, &recorder->context.processes) {
		if (process->has_lost_code && time_ns > process->space_began_ns + LOADING_NS &&
		    !hold_has_process(&recorder->hold, process->pid))
			let_go_of_unmapped(recorder, process);
	}
}

void disarming_check_keeper(struct recorder *recorder)
{
	if (recorder->has_lost_keeper || !keeper_has_died(&recorder->services.keeper))
		return;
	recorder->has_lost_keeper = true;
	table_for_each(struct process, process, &recorder->context.processes)
		disarm_process(recorder, process, CAVEAT_KEEPER_DIED);
	recorder_tell(recorder, keeper_died);
}
