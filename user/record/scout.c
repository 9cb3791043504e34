#include "record/scout.h"

#include "runtimes/candidates.h"

static void read_image(void *argument, const struct proc_mapping *mapping)
{
	const struct scout *scout = argument;
	struct source_context *context = scout->context;
	struct image *image = image_of_mapping(&context->library.images, scout->pid, mapping);
	candidate_vec *candidates;

	if (!image || !runtime_is_large(image) ||
	    table_find(&context->prefetched_candidates, &image))
		return;
	candidates = table_get(&context->prefetched_candidates, &image, candidate_vec);
	if (context->config->ops != MODE_OFF)
		*candidates = candidates_find(image);
	vec_for_each(candidate, candidates) {
		if (!(candidate->function.traits & OPERATOR_IS_METADATA))
			candidate_place(candidate, image, context->config->ops != MODE_AUTO);
	}
}

static void *explore(void *argument)
{
	struct scout *scout = argument;

	vec_for_each(pid, &scout->context->config->pids)
		proc_each_code_mapping(scout->pid = (pid_t)*pid, read_image, scout);
	return NULL;
}

/* The sources open the libraries that a command is given, as they load. */
void scout_start(struct scout *scout, struct source_context *context)
{
	*scout = (struct scout){ context };
	if (context->config->preload || context->config->nvtx ||
	    pthread_create(&scout->thread, NULL, explore, scout) != 0)
		scout->thread = 0;
}

void scout_cleanup(struct scout *scout)
{
	if (scout->thread)
		pthread_join(scout->thread, NULL);
	scout->thread = 0;
}
