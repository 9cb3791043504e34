#include "sources/operators/ops_plan.h"

#include <fnmatch.h>

#include "runtimes/candidates.h"
#include "sources/probes/site_layouts.h"

struct ops_draft {
	struct ops_planner *planner;
	struct image *image;
	struct ops_plan *plan;
	struct selector *selector;
	struct table functions; /* the addresses planned, since aliases must count once */
};

/* Returns 0 if the table of recipes is full. */
static uint16_t recipe_id(struct ops_planner *planner, const struct recipe *recipe)
{
	uint16_t *id = table_get(&planner->recipe_ids, recipe, uint16_t);

	if (!*id && table_count(&planner->recipe_ids) < OPS_MAX_RECIPES) {
		*id = table_count(&planner->recipe_ids);
		planner->recipes[*id] = *recipe;
	}
	return *id;
}

static uint32_t function_id(const struct ops_draft *draft, const struct probe_candidate *candidate)
{
	const struct operator_function *function = &candidate->function;
	struct ops_planner *planner = draft->planner;
	uint32_t name = source_string(planner->source, function->name);
	uint32_t *group = table_get(&planner->groups, &name, uint32_t);

	if (!planner->functions.count)
		vec_push(&planner->functions, { 0 }); /* OP_GATE */
	if (!*group || function->traits & OPERATOR_STANDS_ALONE)
		*group = planner->functions.count;
	vec_push(&planner->functions, { .name = name,
					.group = *group,
					.recipe = recipe_id(planner, &function->recipe),
					.kind = function->kind,
					.traits = function->traits,
					.runtime = candidate->runtime,
					.detail = function->detail });
	return planner->functions.count - 1;
}

static bool has_room(const struct ops_draft *draft)
{
	struct source *source = draft->planner->source;

	if (table_count(&draft->functions) > SELECTOR_MAX_FUNCTIONS ||
	    draft->planner->functions.count >= OPS_MAX_FUNCTIONS) {
		source_caveat(source, CAVEAT_TOO_MANY_FUNCTIONS, .file = draft->image->name,
			      .number = SELECTOR_MAX_FUNCTIONS);
		return false;
	}
	return true;
}

/* Returns NULL if the function has to be left out. */
static const struct placed_function *place(const struct ops_draft *draft,
					   struct probe_candidate *candidate)
{
	struct source *source = draft->planner->source;
	const struct operator_function *function = &candidate->function;
	bool was_asked_for = !candidate->runtime || source->context->config->ops != MODE_AUTO;
	const struct placed_function *placed =
		candidate_place(candidate, draft->image, was_asked_for);

	if (function->symbol.is_resolver) {
		source_caveat(source, CAVEAT_IFUNC_RESOLVER, .name = function->name);
		return NULL;
	}
	return site_layouts_admit(source, placed, function->name, draft->image) ? placed : NULL;
}

static void add_function(struct ops_draft *draft, struct probe_candidate *candidate)
{
	const struct operator_function *function = &candidate->function;
	bool *is_planned =
		table_get(&draft->functions,
			  (&(uint64_t[]){ function->symbol.address, function->usdt.offset }), bool);
	const struct placed_function *placed;
	union ops_cookie cookie = { .bits = 0 };

	if (*is_planned || !has_room(draft))
		return;
	*is_planned = true;
	placed = place(draft, candidate);
	if (!placed)
		return;
	/* With any other recipe, even what a hit of its probe means could be wrong. */
	if (!recipe_id(draft->planner, &function->recipe)) {
		source_caveat(draft->planner->source, CAVEAT_TOO_MANY_RECIPES,
			      .file = draft->image->name, .number = OPS_MAX_RECIPES - 1);
		return;
	}
	cookie.function = function_id(draft, candidate);
	cookie.recipe = vec_last(&draft->planner->functions)->recipe;
	vec_for_each(site, &placed->sites) {
		cookie.layout = site_layout_id(draft->planner->source, &site->layout);
		vec_push(&draft->plan->points, { site->address + placed->to_file_offset,
						 cookie.bits, function->usdt.semaphore });
	}
	draft->plan->use_flag = function->use_flag;
	draft->plan->may_be_first |= !(function->traits & OPERATOR_IS_NEVER_FIRST);
	draft->plan->runs_while_loading |=
		!candidate->runtime || candidate->runtime->runs_while_loading;
}

static void add_operator(struct ops_draft *draft, struct probe_candidate *candidate)
{
	struct source *source = draft->planner->source;
	const struct config *config = source->context->config;
	struct operator_function *function = &candidate->function;

	if (function->traits & OPERATOR_IS_UNKNOWN_BUILD) {
		source_caveat(source, CAVEAT_UNKNOWN_BUILD, .name = function->name,
			      .file = draft->image->name);
		if (source->idle)
			source_set_idle(source, CAVEAT_ONLY_UNKNOWN_BUILDS);
		return;
	}
	if (function->frame_name)
		*(uint32_t *)table_get_bytes(&draft->planner->by_frame, function->frame_name,
					     strlen(function->frame_name), sizeof(uint32_t)) =
			source_string(source, function->name);
	if (config->step && fnmatch(config->step, function->name, 0) == 0) {
		function->traits = OPERATOR_STAYS_ON;
		draft->planner->has_step_function = true;
	}
	if (function->traits & OPERATOR_IS_METADATA && config->ops != MODE_ALL)
		return;
	if (candidate->runtime->forwards_to_injected && config->nvtx)
		return;
	add_function(draft, candidate);
}

static void add_selected(void *context, const struct symbol *symbol)
{
	struct ops_draft *draft = context;
	struct probe_candidate candidate = {
		NULL,
		{ symbol->name, .symbol = *symbol, .placing = PLACE_SPAN, .kind = OP_FUNCTION,
		  .traits = draft->selector->is_step ? OPERATOR_STAYS_ON : 0 }
	};

	draft->selector->matched = true;
	draft->planner->has_step_function |= draft->selector->is_step;
	add_function(draft, &candidate);
	placed_function_cleanup(&candidate.placed);
}

void ops_planner_prefetch(struct ops_planner *planner, struct source *source, pid_t pid)
{
	enum mode mode = source->context->config->ops;

	proc_for_each_code_mapping(mapping, pid) {
		struct image *image =
			image_of_mapping(&source_library(source)->images, pid, mapping);
		candidate_vec *candidates;

		if (!image || !runtime_is_large(image) || table_find(&planner->prefetched, &image))
			continue;
		candidates = table_get(&planner->prefetched, &image, candidate_vec);
		if (mode != MODE_OFF)
			*candidates = candidates_find(image);
		vec_for_each(candidate, candidates) {
			if (!(candidate->function.traits &
			      (OPERATOR_IS_METADATA | OPERATOR_IS_UNKNOWN_BUILD)))
				candidate_place(candidate, image, mode != MODE_AUTO);
		}
	}
}

static void add_operators(struct ops_draft *draft)
{
	struct table *prefetched_candidates = &draft->planner->prefetched;
	candidate_vec *made = table_find(prefetched_candidates, &draft->image);
	scoped(candidates) candidate_vec candidates = made ? *made : candidates_find(draft->image);

	if (made)
		table_remove(prefetched_candidates, made);
	vec_for_each(candidate, &candidates)
		add_operator(draft, candidate);
}

/* A function that both a runtime and --probe know is the runtime's, which knows more of it. */
const struct ops_plan *ops_planner_find(struct ops_planner *planner, struct image *image)
{
	struct ops_plan *plan = table_get(&planner->plans, &image, struct ops_plan);
	struct ops_draft draft = { .planner = planner, .image = image, .plan = plan };
	const struct config *config = planner->source->context->config;

	if (plan->is_made)
		return plan;
	plan->is_made = true;
	if (config->ops != MODE_OFF)
		add_operators(&draft);
	vec_for_each(selector, &config->selectors) {
		draft.selector = selector;
		selector_each_match(selector, image, add_selected, &draft);
	}
	table_clear(&draft.functions);
	return plan;
}

bool ops_plan_is_unused(const struct ops_plan *plan, const struct space *space,
			const struct mapping *mapping)
{
	uint8_t flag = 1;

	if (plan->use_flag && !plan->runs_while_loading)
		proc_read_memory(space->pid, plan->use_flag + space_load_bias(mapping), &flag,
				 sizeof(flag));
	return !flag;
}

probe_point_vec ops_plan_gate(struct image *image)
{
	scoped(placed_function) struct placed_function placed = {};
	probe_point_vec points = {};
	struct symbol gate;

	for (size_t i = 0; runtimes[i] && !placed.sites.count; i++) {
		if (runtimes[i]->gate && symbols_find_export(image, runtimes[i]->gate, &gate))
			placed = function_place(image, &gate, (struct site_needs){}, false);
	}
	vec_for_each(site, &placed.sites)
		vec_push(&points, { site->address + placed.to_file_offset,
				    (union ops_cookie){ .function = OP_GATE }.bits });
	return points;
}

void ops_planner_name_frames(struct ops_planner *planner)
{
	const struct dictionary *dictionary = source_dictionary(planner->source);

	for (; planner->by_frame.head && planner->frames_named < dictionary->frames.count;
	     planner->frames_named++) {
		uint32_t function = dictionary->frames.items[planner->frames_named].function;
		const char *text = dictionary_string(dictionary, function);
		const uint32_t *name = table_find_bytes(&planner->by_frame, text, strlen(text));

		if (name)
			source_write(planner->source, RECORD_OP_FUNCTION, 0, 0,
				     .op_function = { .function = function, .name = *name });
	}
}

void ops_planner_cleanup(struct ops_planner *planner)
{
	table_for_each(struct ops_plan, plan, &planner->plans)
		vec_free(&plan->points);
	table_for_each(candidate_vec, found, &planner->prefetched)
		candidates_cleanup(found);
	table_clear(&planner->prefetched);
	table_clear(&planner->plans);
	table_clear(&planner->groups);
	table_clear(&planner->recipe_ids);
	table_clear(&planner->by_frame);
	vec_free(&planner->functions);
}
