#include "arch/x86_64/entry_sites.h"

#include "arch/x86_64/tracking.h"

#define MAX_ATTEMPTS 32
#define MAX_WALKED_INSNS 512
/* How far a site is put off in the hope of an instruction that the kernel emulates. */
#define MAX_LOOKAHEAD_INSNS 24

struct entry_path {
	uint32_t insn;
	struct tracking tracking;
};

struct choice {
	struct entry_path path;
	bool is_in_time; /* on some path, it comes before the function has done anything */
};

struct entry_walk {
	struct body *body;
	vec(struct entry_path) open_paths;
	vec(struct choice) choices;
	size_t walked_insns;
	bool may_pass_two; /* a call may pass more than one entry site */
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

static enum probing probing_on(const struct body *body, const struct entry_path *path)
{
	const struct insn *insn = &body->insns.items[path->insn];

	if (insn->is_barred ||
	    !find_places(&path->tracking, &body->code->needs, &(struct frame_places){}))
		return PROBE_REFUSED;
	return body_probing(body, insn);
}

static void choose(struct entry_walk *walk, const struct entry_path *path)
{
	const struct site_needs *needs = &walk->body->code->needs;
	bool is_in_time = needs->counts_only_work
				  ? !path->tracking.has_stored
				  : !path->tracking.has_called || needs->may_follow_call;

	vec_for_each(choice, &walk->choices) {
		if (choice->path.insn == path->insn) {
			tracking_merge(&choice->path.tracking, &path->tracking);
			choice->is_in_time |= is_in_time;
			return;
		}
	}
	vec_push(&walk->choices, { *path, is_in_time });
}

static void advance(const struct body *body, struct entry_path *path)
{
	struct instruction instruction = insn_decode(&body->insns.items[path->insn]);

	tracking_advance(&path->tracking, &instruction);
	path->insn = body_next(body, path->insn);
}

/* The path is at an instruction that can be a site. Takes a cheaper one, if it runs into one. */
static void choose_cheapest(struct entry_walk *walk, const struct entry_path *path)
{
	struct body *body = walk->body;
	struct entry_path ahead = *path;

	for (int i = 0; i < MAX_LOOKAHEAD_INSNS && ahead.insn != NO_INSN; i++) {
		if (probing_on(body, &ahead) == PROBE_EMULATED) {
			for (uint32_t passed = path->insn; passed < ahead.insn; passed++)
				body->insns.items[passed].is_before_entry = true;
			choose(walk, &ahead);
			return;
		}
		if (body->insns.items[ahead.insn].flow != FLOW_NEXT)
			break;
		advance(body, &ahead);
	}
	choose(walk, path);
}

/* Whether the path hands the call to another probed function here, whose sites then count it. */
static bool is_passed_on(const struct body *body, const struct entry_path *path)
{
	const struct insn *insn = &body->insns.items[path->insn];

	return body->code->needs.counts_only_work &&
	       (insn->flow != FLOW_CALL || !path->tracking.has_called) && insn->target == NO_INSN &&
	       body_destination(body, insn).kind == DESTINATION_PROBED;
}

/* Whether the path runs straight to where the call needs no site. */
static bool needs_no_site(const struct body *body, struct entry_path path)
{
	for (int i = 0; i < MAX_LOOKAHEAD_INSNS && path.insn != NO_INSN; i++) {
		const struct insn *insn = &body->insns.items[path.insn];

		if (insn->flow == FLOW_RETURN)
			return (body->code->needs.counts_only_work && !path.tracking.has_stored) ||
			       (body->code->needs.ignores_null && path.tracking.is_result_zero);
		if (insn->flow != FLOW_NEXT)
			return insn->flow == FLOW_TRAP ||
			       (insn->flow != FLOW_BRANCH && insn->flow != FLOW_CALL &&
				is_passed_on(body, &path));
		advance(body, &path);
	}
	return false;
}

/* Returns false if the path leaves the function before it can have a site. */
static bool walk_path(struct entry_walk *walk, struct entry_path path)
{
	struct body *body = walk->body;

	while (walk->walked_insns++ < MAX_WALKED_INSNS) {
		struct insn *insn = &body->insns.items[path.insn];

		if (probing_on(body, &path) != PROBE_REFUSED && !needs_no_site(body, path)) {
			choose_cheapest(walk, &path);
			return true;
		}
		insn->is_before_entry = true;
		if (insn->flow == FLOW_RETURN || insn->flow == FLOW_TRAP)
			return needs_no_site(body, path);
		if (insn->flow == FLOW_CALL && is_passed_on(body, &path))
			return true;
		if (insn->target != NO_INSN)
			vec_push(&walk->open_paths, { insn->target, path.tracking });
		else if (insn->flow != FLOW_NEXT && insn->flow != FLOW_CALL &&
			 !is_passed_on(body, &path))
			return false;
		if (insn->flow == FLOW_CALL && insn->target != NO_INSN)
			return true;
		advance(body, &path);
		/* Code can end in a call, which then never returns. */
		if (path.insn == NO_INSN)
			return insn->is_padding ||
			       (insn->flow != FLOW_NEXT && insn->flow != FLOW_BRANCH);
	}
	return false;
}

static bool walk_paths(struct entry_walk *walk)
{
	vec_for_each(insn, &walk->body->insns)
		insn->is_before_entry = false;
	walk->open_paths.count = walk->choices.count = walk->walked_insns = 0;
	vec_push(&walk->open_paths, { walk->body->start, tracking_begin() });
	while (walk->open_paths.count) {
		if (!walk_path(walk, walk->open_paths.items[--walk->open_paths.count]))
			return false;
	}
	return true;
}

/*
 * A site must not lead to a site, or one call would count twice. Nor may it come after a call,
 * which could be the function's work, unless another path skips that call, as for a lazy set-up.
 */
static bool is_sound(struct entry_walk *walk, const struct choice *choice)
{
	if (!choice->is_in_time || !find_places(&choice->path.tracking, &walk->body->code->needs,
						&(struct frame_places){}))
		return false;
	body_search_from(walk->body, choice->path.insn, true);
	vec_for_each(other, &walk->choices) {
		if (body_was_reached(walk->body, other->path.insn) &&
		    (other == choice || !walk->may_pass_two))
			return false;
	}
	return true;
}

static const struct choice *find_unsound(struct entry_walk *walk)
{
	vec_for_each(choice, &walk->choices) {
		if (!is_sound(walk, choice))
			return choice;
	}
	return NULL;
}

/* A site that will not do is barred, and its path then goes on until it joins another. */
static bool choose_sites(struct entry_walk *walk)
{
	vec_for_each(insn, &walk->body->insns)
		insn->is_barred = false;
	for (int attempt = 0; attempt < MAX_ATTEMPTS && walk_paths(walk); attempt++) {
		const struct choice *unsound = find_unsound(walk);

		if (!unsound)
			return true;
		walk->body->insns.items[unsound->path.insn].is_barred = true;
	}
	return false;
}

bool entry_sites_find(struct body *body, entry_site_vec *sites)
{
	/* Where a result is awaited, the BPF programs take a second site for a nested call. */
	struct entry_walk walk = { .body = body, .may_pass_two = body_reads_result(body) };
	bool is_found;

	if (body->start == NO_INSN)
		return false;
	is_found = choose_sites(&walk);

	/* Two paths may still join further on, where one site serves both. */
	if (!is_found && walk.may_pass_two) {
		walk.may_pass_two = false;
		is_found = choose_sites(&walk);
	}
	for (size_t i = 0; is_found && i < walk.choices.count; i++) {
		const struct entry_path *path = &walk.choices.items[i].path;

		find_places(&path->tracking, &body->code->needs,
			    &vec_push(sites, { path->insn })->places);
	}
	vec_free(&walk.open_paths);
	vec_free(&walk.choices);
	return is_found && (sites->count || body->code->needs.counts_only_work);
}
