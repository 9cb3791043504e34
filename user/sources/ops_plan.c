#include "sources/ops_plan.h"

#include "frameworks/framework.h"

/* Without uprobe_multi. The rest of the keeper's few are for the heap. */
#define MAX_SINGLE_PROBES 32

struct draft {
	struct ops_planner *planner;
	struct image *image;
	struct ops_plan *plan;
	struct selector *selector;
	struct table functions; /* the addresses planned, since aliases must count once */
};

static uint32_t op_id(struct ops_planner *planner, const char *name)
{
	uint32_t string = source_string(planner->source, name);
	uint32_t *id = table_get(&planner->op_ids, &string, uint32_t);

	while (planner->op_names.count < OP_FIRST)
		vec_push(&planner->op_names, 0);
	if (!*id) {
		*id = planner->op_names.count;
		vec_push(&planner->op_names, string);
	}
	return *id;
}

static bool has_room(const struct draft *draft, size_t points)
{
	struct source *source = draft->planner->source;

	if (table_count(&draft->functions) > SELECTOR_MAX_FUNCTIONS) {
		source_caveat(source, STATUS_PARTIAL,
			      "functions of %s past %d were left out; narrow --probe",
			      draft->image->name, SELECTOR_MAX_FUNCTIONS);
		return false;
	}
	if (!source->context->features.has_uprobe_multi &&
	    draft->plan->points.count + points > MAX_SINGLE_PROBES) {
		source_caveat(
			source, STATUS_PARTIAL,
			"this kernel lacks uprobe_multi, so only a few operators were probed; "
			"use Linux 6.10 or later");
		return false;
	}
	return true;
}

static void add_function(struct draft *draft, const struct symbol *symbol, enum placing placing,
			 uint32_t op)
{
	bool *is_planned = table_get(&draft->functions, &symbol->address, bool);
	scoped(placed_function) struct placed_function placed = {};

	if (*is_planned || !has_room(draft, 1))
		return;
	*is_planned = true;
	placed = function_place(draft->image, symbol, placing, 0);
	if (!placed.sites.count)
		source_caveat(draft->planner->source, STATUS_PARTIAL, "%s was not probed: %s",
			      symbol->name,
			      symbol->is_resolver
				      ? "it only picks the function that runs, so name that one"
				      : "it has no safe instruction that each call passes once");
	if (!has_room(draft, placed.sites.count))
		return;
	vec_for_each(site, &placed.sites) {
		union ops_cookie cookie = { .op = op,
					    .roles = site->roles,
					    .condition = site->condition };

		vec_push(&draft->plan->points, { placed.file_offset + site->offset, cookie.bits });
	}
}

static void add_operator(void *context, const struct operator_function *function)
{
	struct draft *draft = context;
	const struct source_context *shared = draft->planner->source->context;

	*(uint32_t *)table_get_bytes(&draft->planner->by_function, function->function,
				     strlen(function->function), sizeof(uint32_t)) =
		source_string(draft->planner->source, function->symbol.name);
	if (function->is_metadata && shared->config->ops != MODE_ALL)
		return;
	if (!shared->features.has_uprobe_multi && !function->is_essential &&
	    !has_room(draft, MAX_SINGLE_PROBES + 1))
		return;
	add_function(draft, &function->symbol, function->placing,
		     op_id(draft->planner, function->symbol.name));
}

static void add_selected(void *context, const struct symbol *symbol)
{
	struct draft *draft = context;

	draft->selector->matched = true;
	add_function(draft, symbol, PLACE_SPAN, op_id(draft->planner, symbol->name));
}

const struct ops_plan *ops_planner_find(struct ops_planner *planner, struct image *image)
{
	struct ops_plan *plan = table_get(&planner->plans, &image, struct ops_plan);
	struct draft draft = { .planner = planner, .image = image, .plan = plan };
	const struct source_context *context = planner->source->context;

	if (plan->is_made)
		return plan;
	plan->is_made = true;
	vec_for_each(selector, &context->config->selectors) {
		draft.selector = selector;
		selector_each_match(selector, image, add_selected, &draft);
	}
	if (context->config->ops != MODE_OFF) {
		size_t selected = plan->points.count;

		if (framework_of(image))
			framework_of(image)->each_operator(image, add_operator, &draft);
		plan->is_framework = plan->points.count && !selected;
	}
	table_clear(&draft.functions);
	return plan;
}

probe_point_vec ops_plan_gate(struct image *image)
{
	const struct framework *framework = framework_of(image);
	scoped(placed_function) struct placed_function placed = {};
	probe_point_vec points = {};
	struct symbol gate;

	if (framework && symbols_find_export(image, framework->gate, &gate))
		placed = function_place(image, &gate, PLACE_ENTRY, 0);
	vec_for_each(site, &placed.sites)
		vec_push(&points, { placed.file_offset + site->offset,
				    (union ops_cookie){ .op = OP_GATE }.bits });
	return points;
}

void ops_planner_name_frames(struct ops_planner *planner)
{
	const struct dictionary *dictionary = &planner->source->context->capture.dictionary;

	for (; planner->by_function.head && planner->frames_named < dictionary->frames.count;
	     planner->frames_named++) {
		uint32_t function = dictionary->frames.items[planner->frames_named].function;
		const char *text = dictionary_string(dictionary, function);
		const uint32_t *name = table_find_bytes(&planner->by_function, text, strlen(text));

		if (name)
			source_write(planner->source, RECORD_OP_FUNCTION,
				     .op_function = { function, *name });
	}
}

void ops_planner_cleanup(struct ops_planner *planner)
{
	table_for_each(struct ops_plan, plan, &planner->plans)
		vec_free(&plan->points);
	table_clear(&planner->plans);
	table_clear(&planner->op_ids);
	table_clear(&planner->by_function);
	vec_free(&planner->op_names);
}
