#include "runtimes/candidates.h"

candidate_vec candidates_find(struct image *image)
{
	candidate_vec candidates = {};

	for (size_t i = 0; runtimes[i]; i++) {
		scoped(vec) operator_vec found = {};

		runtimes[i]->find_operators(image, &found);
		vec_for_each(function, &found)
			vec_push(&candidates, { runtimes[i], *function });
	}
	return candidates;
}

static void need(struct site_needs *needs, size_t argument, uint8_t size_bytes)
{
	if (argument < ARGUMENT_REGISTERS)
		needs->argument_bytes[argument] = MAX(needs->argument_bytes[argument], size_bytes);
}

static struct site_needs needs_of(const struct operator_function *function)
{
	const struct recipe *recipe = &function->recipe;
	struct site_needs needs = { .placing = function->placing,
				    .may_follow_call = recipe->action == ACTION_UNTIL_NEXT };

	for (size_t i = 0; i < RECIPE_MAX_STEPS && recipe->steps[i].kind; i++) {
		enum read_kind kind = recipe->steps[i].kind;
		size_t argument = recipe->steps[i].argument;
		bool is_direct = !recipe->steps[i].loads;

		if (is_direct && kind == READ_BOOL)
			need(&needs, argument, 1);
		else if (is_direct && (kind == READ_3_BOOLS || kind == READ_INT))
			need(&needs, argument, 4);
		else
			need(&needs, argument, 8);
		if (kind == READ_INT_LIST || kind == READ_TENSOR_LIST || kind == READ_BOXED_TENSORS)
			need(&needs, argument + 1, 8);
	}
	if (recipe->flags & (RECIPE_ON_FIRST_THREAD | RECIPE_RETURNS_TENSOR))
		need(&needs, 0, 8);
	if (recipe->flags & RECIPE_CALLS_ITSELF)
		need(&needs, HIDDEN_RESULT_ARGUMENTS, 8);
	return needs;
}

static void place(struct probe_candidate *candidate, struct image *image, bool may_use_hook_zone)
{
	struct operator_function *function = &candidate->function;
	struct operator_function plain = *function;
	struct placed_function without_arguments;

	candidate->placed =
		function_place(image, &function->symbol, needs_of(function), may_use_hook_zone);
	if (!candidate->placed.is_placed && function->recipe.flags & RECIPE_RETURNS_TENSOR) {
		plain.recipe.flags = function->recipe.flags &= ~RECIPE_RETURNS_TENSOR;
		candidate->placed = function_place(image, &function->symbol, needs_of(function),
						   may_use_hook_zone);
	}
	if (candidate->placed.is_placed || function->recipe.flags & RECIPE_NAMES_ITSELF)
		return;
	/* If the first instructions overwrite an argument, the calls can still be timed. */
	memset(plain.recipe.steps, 0, sizeof(plain.recipe.steps));
	without_arguments =
		function_place(image, &function->symbol, needs_of(&plain), may_use_hook_zone);
	if (without_arguments.is_placed) {
		candidate->placed = without_arguments;
		function->recipe = plain.recipe;
	}
}

const struct placed_function *candidate_place(struct probe_candidate *candidate,
					      struct image *image, bool may_use_hook_zone)
{
	const struct operator_function *function = &candidate->function;

	if (candidate->placed.is_placed)
		return &candidate->placed;
	if (function->usdt.offset) {
		candidate->placed.is_placed = true;
		vec_push(&candidate->placed.sites,
			 { function->usdt.offset, placement_of_marker(SITE_ENTRY) });
	} else {
		place(candidate, image,
		      may_use_hook_zone ||
			      (candidate->runtime && candidate->runtime->may_use_hook_zone));
	}
	return &candidate->placed;
}

void candidates_cleanup(candidate_vec *candidates)
{
	vec_for_each(candidate, candidates) {
		free((char *)candidate->function.name);
		free((char *)candidate->function.frame_name);
		placed_function_cleanup(&candidate->placed);
	}
	vec_free(candidates);
}
