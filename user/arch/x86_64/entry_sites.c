#include "arch/x86_64/entry_sites.h"

#include "arch/x86_64/tracking.h"

#define MAX_ATTEMPTS 32
#define MAX_WALKED_STEPS 512
/* How far a site is put off in the hope of an instruction that the kernel emulates. */
#define MAX_LOOKAHEAD_STEPS 24

struct path {
	uint32_t step;
	struct tracking tracking;
};

struct choice {
	struct path path;
	bool is_in_time; /* on some path, it comes before the function has done anything */
};

struct walk {
	struct body *body;
	vec(struct path) open_paths;
	vec(struct choice) choices;
	size_t walked_steps;
	bool may_pass_two;
};

static bool find_places(const struct tracking *tracking, const struct site_needs *needs,
			struct frame_places *places)
{
	bool is_found = tracking_find_first(tracking, DWARF_SP, 8, &places->sp);

	for (size_t i = 0; i < ARGUMENT_REGISTERS; i++) {
		if (needs->argument_bytes[i])
			is_found &=
				tracking_find_first(tracking, (int)argument_register(i),
						    needs->argument_bytes[i], &places->values[i]);
	}
	for (uint32_t i = 0; needs->takes_stack_at_entry && i < UNWIND_SAVED_REGISTERS; i++)
		is_found &= tracking_find_first(tracking, (int)unwind_saved_register(i), 8,
						&places->saved[i]);
	return is_found;
}

static enum probing probing_on(const struct body *body, const struct path *path)
{
	const struct step *step = &body->steps.items[path->step];

	if (step->is_barred ||
	    !find_places(&path->tracking, &body->code->needs, &(struct frame_places){}))
		return PROBE_REFUSED;
	return body_probing(body, step);
}

static void choose(struct walk *walk, const struct path *path)
{
	const struct site_needs *needs = &walk->body->code->needs;
	bool is_in_time = needs->counts_only_work
				  ? !path->tracking.has_stored
				  : !path->tracking.has_called || needs->may_follow_call;

	vec_for_each(choice, &walk->choices) {
		if (choice->path.step == path->step) {
			tracking_merge(&choice->path.tracking, &path->tracking);
			choice->is_in_time |= is_in_time;
			return;
		}
	}
	vec_push(&walk->choices, { *path, is_in_time });
}

static void advance(const struct body *body, struct path *path)
{
	struct instruction instruction = step_decode(&body->steps.items[path->step]);

	tracking_step(&path->tracking, &instruction);
	path->step = body_next(body, path->step);
}

/* The path is at an instruction that can be a site. Takes a cheaper one, if it runs into one. */
static void choose_cheapest(struct walk *walk, const struct path *path)
{
	struct body *body = walk->body;
	struct path ahead = *path;

	for (int i = 0; i < MAX_LOOKAHEAD_STEPS && ahead.step != NO_STEP; i++) {
		if (probing_on(body, &ahead) == PROBE_EMULATED) {
			for (uint32_t passed = path->step; passed < ahead.step; passed++)
				body->steps.items[passed].is_before_entry = true;
			choose(walk, &ahead);
			return;
		}
		if (body->steps.items[ahead.step].flow != FLOW_NEXT)
			break;
		advance(body, &ahead);
	}
	choose(walk, path);
}

static bool is_passed_on(const struct body *body, const struct path *path)
{
	const struct step *step = &body->steps.items[path->step];

	return body->code->needs.counts_only_work &&
	       (step->flow != FLOW_CALL || !path->tracking.has_called) && step->target == NO_STEP &&
	       body_destination(body, step).kind == DESTINATION_PROBED;
}

/* Whether the path runs straight to where the call needs no site. */
static bool needs_no_site(const struct body *body, struct path path)
{
	for (int i = 0; i < MAX_LOOKAHEAD_STEPS && path.step != NO_STEP; i++) {
		const struct step *step = &body->steps.items[path.step];

		if (step->flow == FLOW_RETURN)
			return (body->code->needs.counts_only_work && !path.tracking.has_stored) ||
			       (body->code->needs.ignores_null && path.tracking.is_result_zero);
		if (step->flow != FLOW_NEXT)
			return step->flow == FLOW_TRAP ||
			       (step->flow != FLOW_BRANCH && step->flow != FLOW_CALL &&
				is_passed_on(body, &path));
		advance(body, &path);
	}
	return false;
}

/* Returns false if the path leaves the function before it can have a site. */
static bool walk_path(struct walk *walk, struct path path)
{
	struct body *body = walk->body;

	while (walk->walked_steps++ < MAX_WALKED_STEPS) {
		struct step *step = &body->steps.items[path.step];

		if (probing_on(body, &path) != PROBE_REFUSED && !needs_no_site(body, path)) {
			choose_cheapest(walk, &path);
			return true;
		}
		step->is_before_entry = true;
		if (step->flow == FLOW_RETURN || step->flow == FLOW_TRAP)
			return needs_no_site(body, path);
		if (step->flow == FLOW_CALL && is_passed_on(body, &path))
			return true;
		if (step->target != NO_STEP)
			vec_push(&walk->open_paths, { step->target, path.tracking });
		else if (step->flow != FLOW_NEXT && step->flow != FLOW_CALL &&
			 !is_passed_on(body, &path))
			return false;
		if (step->flow == FLOW_CALL && step->target != NO_STEP)
			return true;
		advance(body, &path);
		/* Code can end in a call, which then never returns. */
		if (path.step == NO_STEP)
			return step->is_padding ||
			       (step->flow != FLOW_NEXT && step->flow != FLOW_BRANCH);
	}
	return false;
}

static bool walk_paths(struct walk *walk)
{
	vec_for_each(step, &walk->body->steps)
		step->is_before_entry = false;
	walk->open_paths.count = walk->choices.count = walk->walked_steps = 0;
	vec_push(&walk->open_paths, { walk->body->start, tracking_begin() });
	while (walk->open_paths.count) {
		if (!walk_path(walk, walk->open_paths.items[--walk->open_paths.count]))
			return false;
	}
	return true;
}

/*
 * A site must not lead to a site, or one call would count twice. Nor may it come after a call,
 * which could be the function's work, unless that is a detour which others skip, as to initialise.
 */
static bool is_sound(struct walk *walk, const struct choice *choice)
{
	if (!choice->is_in_time || !find_places(&choice->path.tracking, &walk->body->code->needs,
						&(struct frame_places){}))
		return false;
	body_search_from(walk->body, choice->path.step, true);
	vec_for_each(other, &walk->choices) {
		if (body_was_reached(walk->body, other->path.step) &&
		    (other == choice || !walk->may_pass_two))
			return false;
	}
	return true;
}

static const struct choice *find_unsound(struct walk *walk)
{
	vec_for_each(choice, &walk->choices) {
		if (!is_sound(walk, choice))
			return choice;
	}
	return NULL;
}

/* A site that will not do is barred, and its path then goes on until it joins another. */
static bool choose_sites(struct walk *walk)
{
	vec_for_each(step, &walk->body->steps)
		step->is_barred = false;
	for (int attempt = 0; attempt < MAX_ATTEMPTS && walk_paths(walk); attempt++) {
		const struct choice *unsound = find_unsound(walk);

		if (!unsound)
			return true;
		walk->body->steps.items[unsound->path.step].is_barred = true;
	}
	return false;
}

bool entry_sites_find(struct body *body, entry_site_vec *sites)
{
	/* Where a result is awaited, the BPF programs take a second site for a nested call. */
	struct walk walk = { body, .may_pass_two = body->code->needs.placing >= PLACE_RESULT };
	bool is_found = body->start != NO_STEP && choose_sites(&walk);

	/* Two paths may still join further on, where one site serves both. */
	if (!is_found && body->start != NO_STEP && walk.may_pass_two) {
		walk.may_pass_two = false;
		is_found = choose_sites(&walk);
	}
	for (size_t i = 0; is_found && i < walk.choices.count; i++) {
		const struct path *path = &walk.choices.items[i].path;

		find_places(&path->tracking, &body->code->needs,
			    &vec_push(sites, { path->step })->places);
	}
	vec_free(&walk.open_paths);
	vec_free(&walk.choices);
	return is_found && (sites->count || body->code->needs.counts_only_work);
}
