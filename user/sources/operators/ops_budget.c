#include "sources/operators/ops_budget.h"

#include <math.h>

#include "sources/operators/ops_windows.h"

#define GENERATIONS 64
/* A cut goes a little past what is asked, so that a busier phase does not bring the next. */
#define AIM 0.8
/* Of what probes may cost, the rest is for windows. */
#define STEADY_SHARE 0.6
/* An operator with a smaller share of the calls stays on, as moving it would gain little. */
#define NEGLIGIBLE_SHARE 0.002
/* About the most that probes cost one call. */
#define CALL_COST_NS 10000
/* Every estimate rests on the reference, so it stays on even somewhat past the whole limit. */
#define REFERENCE_LEEWAY 3
/* One as rare as this is judged in a later round, once the others no longer distort the rates. */
#define RARE_SHARE 0.05
#define ALIKE_SHARE 0.05

/* The new links come before the old ones go, so that the operators that stay miss no call. */
void ops_budget_relink(struct ops_prober *prober, struct ops_process *traced)
{
	link_vec old = {};

	vec_append(&old, traced->links->items, traced->links->count);
	traced->generation = (traced->generation + 1) % GENERATIONS;
	vec_for_each(link, traced->links) {
		uint64_t attached_ns = link->attached_ns;

		if (!link->id)
			continue;
		*link = ops_process_attach(prober, traced, link->image,
					   &ops_planner_find(&prober->planner, link->image)->points,
					   false);
		link->attached_ns = attached_ns;
		if (!link->id && !link->is_empty)
			ops_writer_caveat(&prober->writer, traced->process->id, 0,
					  (struct caveat){ CAVEAT_OPERATOR_OVER_BUDGET });
	}
	ops_windows_interrupt(prober, traced);
	traced->state->generation = traced->generation;
	links_detach_all(prober->source, &old);
}

static int compare_means(const void *left, const void *right)
{
	const struct group_use *a = left, *b = right;

	return COMPARE(a->total_ns / a->calls, b->total_ns / b->calls)
		       ?: COMPARE(a->group, b->group);
}

/* They differ by a step or so. */
static bool are_alike(double calls, double other_calls)
{
	return fabs(calls - other_calls) <= 1 + calls * ALIKE_SHARE;
}

/* One that can bound windows comes first, then the rarer, and then that with more of the time. */
static bool is_better_reference(const struct group_use *use, const struct group_use *other)
{
	if (!use->boundary_key != !other->boundary_key)
		return use->boundary_key;
	return are_alike(use->calls, other->calls) ? use->least_self_ns >= other->least_self_ns
						   : use->calls < other->calls;
}

/* The group that stays on to scale windows by, of those with calls in that range. */
static const struct group_use *find_reference(const group_use_vec *uses, double least_calls,
					      double most_calls)
{
	const struct group_use *reference = NULL;

	vec_for_each(use, uses) {
		if (use->calls > least_calls && use->calls <= most_calls &&
		    (!reference || is_better_reference(use, reference)))
			reference = use;
	}
	return reference;
}

/* The group that shows a model's passes best and at the least cost, if the budget has room for it.
 */
static const struct group_use *find_pass_marker(const group_use_vec *uses, double kept_calls)
{
	const struct group_use *best = NULL;

	vec_for_each(use, uses) {
		if (use->evidence == SHOWS_NOTHING || use->evidence == SHOWS_STEPS || !use->calls ||
		    use->calls > kept_calls)
			continue;
		if (!best || use->evidence > best->evidence ||
		    (use->evidence == best->evidence && use->calls <= best->calls))
			best = use;
	}
	return best;
}

/* Its calls are so long that it is within the budget however often it is called. */
static bool pays_its_way(const struct ops_prober *prober, const struct group_use *use)
{
	return use->total_ns * prober->source->context->probe_share * STEADY_SHARE >=
	       use->calls * CALL_COST_NS * prober->source->cost_ratio;
}

/* A step that names no function may be a scope or an instant that has not been called yet. */
static bool must_stay_on(const struct ops_prober *prober, const struct group_use *use)
{
	const struct ops_planner *planner = &prober->planner;
	const struct probed_function *function = &planner->functions.items[use->group];
	enum probe_action action = planner->recipes[function->recipe].action;

	if (function->traits & OPERATOR_STAYS_ON || use->evidence == SHOWS_STEPS)
		return true;
	return prober->source->context->config->step && !planner->has_step_function &&
	       action >= ACTION_SCOPE_BEGIN && action != ACTION_COUNTER;
}

/*
 * Without uprobe_multi, each new set of probes is slow to define. The groups that a job calls are
 * few, and alike in its processes, so marking them all at once leaves the rest as one lasting set.
 */
static void note_busy_groups(struct ops_prober *prober, const group_use_vec *uses,
			     const id_vec *picked)
{
	bool are_known = true;

	vec_for_each(group, picked)
		are_known &= table_find(&prober->busy_groups, group) != NULL;
	if (are_known)
		return;
	vec_for_each(use, uses)
		table_get(&prober->busy_groups, &use->group, bool);
}

/*
 * Operators that share a probe are moved together, so none may be left on to bound the windows.
 * The rarest of them does it then. A window that cut steps short would miss the few long calls.
 */
static void pick_windowed_boundary(struct ops_process *traced, const group_use_vec *uses,
				   const id_vec *picked)
{
	double fewest_calls = INFINITY;

	vec_for_each(use, uses) {
		vec_for_each(group, picked) {
			if (*group != use->group || !use->boundary_key ||
			    use->boundary_calls >= MIN(fewest_calls, use->calls))
				continue;
			fewest_calls = use->boundary_calls;
			traced->window.boundary_key = use->boundary_key;
			traced->state->is_boundary_windowed = true;
		}
	}
}

static id_vec pick_shortest(struct ops_prober *prober, struct ops_process *traced,
			    double kept_share)
{
	scoped(vec) group_use_vec uses = ops_writer_take_use(&prober->writer, traced->process->id);
	const struct group_use *reference, *pass_marker;
	double calls = 0, boundary_calls = INFINITY, old_boundary_calls = 0, negligible_calls, left;
	id_vec picked = {};

	vec_for_each(use, &uses) {
		if (use->boundary_key == traced->window.boundary_key)
			old_boundary_calls = use->boundary_calls;
		if (table_find(&traced->moved, &use->group))
			use->calls = 0;
		calls += use->calls;
	}
	vec_sort(&uses, compare_means);
	negligible_calls = calls * MIN(NEGLIGIBLE_SHARE, kept_share / 10);
	reference = find_reference(&uses, negligible_calls,
				   calls * MAX(kept_share * REFERENCE_LEEWAY, RARE_SHARE));
	pass_marker = find_pass_marker(&uses, calls * kept_share / STEADY_SHARE);
	left = calls;
	vec_for_each(use, &uses) {
		if (left <= calls * kept_share || use->calls <= negligible_calls ||
		    use == reference || use == pass_marker || pays_its_way(prober, use) ||
		    must_stay_on(prober, use)) {
			if (use->calls && use->boundary_key &&
			    use->boundary_calls < boundary_calls) {
				traced->window.boundary_key = use->boundary_key;
				traced->state->is_boundary_windowed = false;
				boundary_calls = use->boundary_calls;
			}
			continue;
		}
		vec_push(&picked, use->group);
		left -= use->calls;
	}
	if (isinf(boundary_calls))
		pick_windowed_boundary(traced, &uses, &picked);
	vec_for_each(scale, &traced->scales)
		scale->has_one_boundary &= are_alike(old_boundary_calls, boundary_calls);
	note_busy_groups(prober, &uses, &picked);
	return picked;
}

void ops_budget_reduce(struct ops_prober *prober, struct ops_process *traced, double kept_share)
{
	scoped(vec) id_vec picked = pick_shortest(prober, traced, kept_share * AIM * STEADY_SHARE);
	uint32_t scale;

	if (!picked.count)
		return;
	scale = ++prober->last_scale;
	vec_for_each(group, &picked)
		*table_get(&traced->moved, group, uint32_t) = scale;
	ops_budget_relink(prober, traced);
	traced->state->next_mode = traced->state->mode = OPS_BETWEEN_WINDOWS;
	ops_writer_mark_moved(&prober->writer, traced->process->id, &picked, scale);
	ops_windows_begin(traced, scale);
	source_caveat(prober->source, CAVEAT_COUNTED_IN_WINDOWS);
}
