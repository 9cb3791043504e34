#include "frameworks/survey.h"

struct search {
	const struct framework *framework;
	sighting_vec sightings;
};

static void keep(void *context, const struct operator_function *found)
{
	struct search *search = context;
	struct operator_function *function =
		&vec_push(&search->sightings, { search->framework, *found })->function;

	function->name = xstrdup(found->name);
	function->frame_name = found->frame_name ? xstrdup(found->frame_name) : NULL;
	function->symbol.name = function->name;
}

sighting_vec survey_image(struct image *image)
{
	struct search search = {};

	for (size_t i = 0; (search.framework = frameworks[i]); i++)
		search.framework->each_operator(image, keep, &search);
	return search.sightings;
}

static size_t registers_read(const struct recipe *recipe)
{
	size_t count = 0;

	for (size_t i = 0; i < RECIPE_MAX_STEPS && recipe->steps[i].reading; i++) {
		enum reading reading = recipe->steps[i].reading;

		if (recipe->steps[i].argument < RECIPE_REGISTERS)
			count = MAX(count, recipe->steps[i].argument + 1U +
						   (reading == READ_INT_LIST ||
						    reading == READ_TENSOR_LIST));
	}
	return count;
}

const struct placed_function *sighting_place(struct sighting *sighting, struct image *image)
{
	const struct operator_function *function = &sighting->function;

	if (sighting->placed.sites.count)
		return &sighting->placed;
	if (function->usdt.offset) {
		sighting->placed.file_offset = function->usdt.offset;
		vec_push(&sighting->placed.sites, { 0, SITE_ENTRY, SITE_ALWAYS });
	} else {
		sighting->placed = function_place(image, &function->symbol, function->placing,
						  registers_read(&function->recipe));
	}
	return &sighting->placed;
}

void survey_cleanup(sighting_vec *sightings)
{
	vec_for_each(sighting, sightings) {
		free((char *)sighting->function.name);
		free((char *)sighting->function.frame_name);
		placed_function_cleanup(&sighting->placed);
	}
	vec_free(sightings);
}
