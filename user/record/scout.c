#include "record/scout.h"

#include "runtimes/survey.h"

static void read_image(void *argument, const struct proc_mapping *mapping)
{
	const struct scout *scout = argument;
	struct source_context *context = scout->context;
	struct image *image = image_of_mapping(&context->library.images, scout->pid, mapping);
	sighting_vec *sightings;

	if (!image || !framework_is_large(image) || table_find(&context->surveys, &image))
		return;
	sightings = table_get(&context->surveys, &image, sighting_vec);
	if (context->config->ops != MODE_OFF)
		*sightings = survey_image(image);
	vec_for_each(sighting, sightings) {
		if (!(sighting->function.traits & OPERATOR_IS_METADATA))
			sighting_place(sighting, image, context->config->ops != MODE_AUTO);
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
