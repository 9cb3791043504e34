#include "runtimes/survey.h"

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

static void need(struct site_needs *needs, size_t argument, uint8_t size_bytes)
{
	if (argument < RECIPE_REGISTERS)
		needs->argument_bytes[argument] = MAX(needs->argument_bytes[argument], size_bytes);
}

static struct site_needs needs_of(const struct operator_function *function)
{
	const struct recipe *recipe = &function->recipe;
	struct site_needs needs = { .placing = function->placing,
				    .may_follow_call = recipe->manner == MANNER_UNTIL_NEXT };

	for (size_t i = 0; i < RECIPE_MAX_STEPS && recipe->steps[i].reading; i++) {
		enum reading reading = recipe->steps[i].reading;
		size_t argument = recipe->steps[i].argument;

		if (reading == READ_BOOL)
			need(&needs, argument, 1);
		else if (reading == READ_3_BOOLS || reading == READ_INT)
			need(&needs, argument, 4);
		else
			need(&needs, argument, 8);
		if (reading == READ_INT_LIST || reading == READ_TENSOR_LIST)
			need(&needs, argument + 1, 8);
	}
	if (recipe->flags & RECIPE_ON_FIRST_THREAD)
		need(&needs, 0, 8);
	if (recipe->flags & RECIPE_CALLS_ITSELF)
		need(&needs, 1, 8);
	return needs;
}

static void place(struct sighting *sighting, struct image *image, bool may_use_hook_zone)
{
	struct operator_function *function = &sighting->function;
	struct operator_function plain = *function;
	struct placed_function without_arguments;

	sighting->placed =
		function_place(image, &function->symbol, needs_of(function), may_use_hook_zone);
	if (sighting->placed.is_placed || function->recipe.flags & RECIPE_NAMES_ITSELF)
		return;
	/* If its first instructions use up an argument, its calls can still be counted and timed.
	 */
	memset(plain.recipe.steps, 0, sizeof(plain.recipe.steps));
	without_arguments =
		function_place(image, &function->symbol, needs_of(&plain), may_use_hook_zone);
	if (without_arguments.is_placed) {
		sighting->placed = without_arguments;
		function->recipe = plain.recipe;
	}
}

const struct placed_function *sighting_place(struct sighting *sighting, struct image *image,
					     bool may_use_hook_zone)
{
	const struct operator_function *function = &sighting->function;

	if (sighting->placed.is_placed)
		return &sighting->placed;
	if (function->usdt.offset) {
		sighting->placed.is_placed = true;
		vec_push(&sighting->placed.sites,
			 { function->usdt.offset, placement_of_marker(SITE_ENTRY) });
	} else {
		place(sighting, image,
		      may_use_hook_zone ||
			      (sighting->framework && sighting->framework->may_use_hook_zone));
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
