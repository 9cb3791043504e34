#include "analysis/diff_time.h"

#include "analysis/tables/put.h"

#define MIN_STEPS 5
#define MIN_COVERED_SHARE 0.5 /* of the work, by steps */
#define MAX_IDLE_SHARE 0.1    /* of steps that run from one call to the next */
#define STANDARD_ERRORS 3
/* Whoever takes a CPU also empties its caches, so lost time cannot be taken off exactly. */
#define LOST_TIME_ERROR 0.1
/* Work is told from start-up by samples, so to within about one. */
#define STAGE_ERROR_NS (10.0 * NS_PER_MS)
/* Start-up depends on what the page cache holds. */
#define STARTUP_ERROR 0.25

/* One side's critical path, in sum. */
struct account {
	double own_ns;	   /* the work, without what other programs took */
	double lost_ns;	   /* to them, and to the profiler */
	double startup_ns; /* without what other programs took */
	double unknown_ns;
	double among_steps_ns;	/* the work from the first step to the last */
	double helpers_lost_ns; /* in that time, by threads that the stepping one waited for */
};

static struct account account_of(const struct profile *profile)
{
	const struct path *path = &profile->path;
	const struct step_marker *marker = &profile->steps.marker;
	bool is_led_by_steps = path->lead && path->lead->tid == marker->tid &&
			       path->lead->process->id == marker->process;
	struct account sum = { .lost_ns = (double)path->kind_ns[PATH_PROFILER],
			       .unknown_ns = (double)path->kind_ns[PATH_UNKNOWN] };

	vec_for_each(piece, &path->pieces) {
		double total_ns = (double)piece->total_ns;

		if (piece->key.kind == PATH_STARTUP && !piece_is_lost(piece))
			sum.startup_ns += total_ns;
		if (!piece_is_work(piece))
			continue;
		if (piece_is_lost(piece))
			sum.lost_ns += total_ns;
		else
			sum.own_ns += total_ns;
		if (piece->key.phase == PHASE_NONE)
			continue;
		sum.among_steps_ns += total_ns;
		if (piece_is_lost(piece) && is_led_by_steps &&
		    piece->key.history->thread != path->lead)
			sum.helpers_lost_ns += total_ns;
	}
	return sum;
}

static bool has_steps(const struct profile *profile)
{
	return profile->steps.shown && profile->steps.all.count >= MIN_STEPS &&
	       profile_steps_status(profile) < STATUS_PARTIAL;
}

static bool runs_to_next_call(const struct steps *steps)
{
	return !steps->marker.is_whole_step && steps->marker.kind != STEP_GENERATED_TOKEN;
}

/*
 * From the first timed step to the last. A decoder's prompts and last passes are not timed, and all
 * of them but the first prompt and the very last pass are in between.
 */
static double count_repetitions(const struct steps *steps)
{
	return fmax((double)steps->all.count, (double)steps->count - 2);
}

static bool have_one_marker(const struct steps *a, const struct steps *b)
{
	return a->marker.kind == b->marker.kind &&
	       a->marker.is_whole_step == b->marker.is_whole_step &&
	       strcmp(a->wanted ?: "", b->wanted ?: "") == 0;
}

static bool is_covered(const struct profile *profile, const struct account *account)
{
	double steps_ns = (double)profile->steps.all.total_ns;

	if (!profile->path.lead)
		return steps_ns >= MIN_COVERED_SHARE * (double)profile->duration_ns;
	return MIN(steps_ns, account->among_steps_ns) >=
	       MIN_COVERED_SHARE * (double)profile->path.work_ns;
}

/* From one request to the next, the time is the clients' choice. */
static bool idles_in_steps(const struct profile *profile)
{
	double idle_ns = 0;

	vec_for_each(piece, &profile->path.pieces) {
		if (piece->key.kind == PATH_IDLE && piece->key.phase != PHASE_NONE)
			idle_ns += (double)piece->total_ns;
	}
	return runs_to_next_call(&profile->steps) &&
	       idle_ns > MAX_IDLE_SHARE * (double)profile->steps.all.total_ns;
}

/* Returns NULL if a step of one side is the same work as a step of the other. */
static const char *why_not_steps(const struct profile *const profiles[2],
				 const struct account *accounts)
{
	if (!profiles[BEFORE]->steps.shown || !profiles[AFTER]->steps.shown)
		return "a capture has no steps";
	if (!has_steps(profiles[BEFORE]) || !has_steps(profiles[AFTER]))
		return "a capture has too few steps, or lost some";
	if (!have_one_marker(&profiles[BEFORE]->steps, &profiles[AFTER]->steps))
		return "their steps have different markers";
	for (int side = 0; side < 2; side++) {
		if (!is_covered(profiles[side], &accounts[side]))
			return "steps take less than half of the work";
		if (idles_in_steps(profiles[side]))
			return "steps include the wait for the next request";
	}
	return NULL;
}

/* The work outside of the steps may be fixed, or grow with their number, so both are allowed. */
static void add_work_outside(struct time_change *change, const struct profile *const profiles[2],
			     const struct account *accounts, const struct own_time *own)
{
	double counts[2], outside_ns[2], allowed_ns, base_ns;

	for (int side = 0; side < 2; side++) {
		counts[side] = (double)profiles[side]->steps.all.count;
		outside_ns[side] =
			fmax(accounts[side].own_ns - own[side].mean_ns * counts[side], 0);
	}
	allowed_ns = outside_ns[BEFORE] * fmax(counts[AFTER] / counts[BEFORE], 1);
	base_ns = own[BEFORE].mean_ns * counts[AFTER] + allowed_ns;
	if (outside_ns[AFTER] > allowed_ns + STAGE_ERROR_NS)
		change->wider = (struct noisy_change){
			(own[AFTER].mean_ns * counts[AFTER] + outside_ns[AFTER]) / base_ns - 1,
			change->own.noise + STAGE_ERROR_NS / base_ns
		};
}

/* The spread of a few steps is itself uncertain. This is near to Student's t, for that many. */
static double margin_of(struct own_time own, double count)
{
	return own.error_ns * STANDARD_ERRORS *
	       (1 + (STANDARD_ERRORS * STANDARD_ERRORS + 1) / (4 * (count - 1)));
}

static void compare_steps(struct time_change *change, const struct profile *const profiles[2],
			  const struct account *accounts, bool are_commands)
{
	double mean_ns[2], lost_ns[2], margin_ns[2];
	struct own_time own[2];

	for (int side = 0; side < 2; side++) {
		const struct steps *steps = &profiles[side]->steps;
		double count = (double)steps->all.count, total_ns = (double)steps->all.total_ns;

		change->scales[side] = 1 / count_repetitions(steps);
		mean_ns[side] = floor(RATIO(steps->shown->total_ns, steps->shown->count));
		own[side] = step_set_own_time(&steps->all);
		own[side].mean_ns -= accounts[side].helpers_lost_ns / count *
				     fmin(total_ns / accounts[side].among_steps_ns, 1);
		margin_ns[side] = margin_of(own[side], count);
		lost_ns[side] = total_ns / count - own[side].mean_ns;
	}
	change->least_ns = fmin(mean_ns[BEFORE], mean_ns[AFTER]);
	change->measured = RATIO(mean_ns[AFTER], mean_ns[BEFORE]) - 1;
	change->own.share = RATIO(own[AFTER].mean_ns, own[BEFORE].mean_ns) - 1;
	change->own.noise = RATIO(hypot(margin_ns[AFTER], margin_ns[BEFORE]) +
					  LOST_TIME_ERROR * fabs(lost_ns[AFTER] - lost_ns[BEFORE]),
				  own[BEFORE].mean_ns);
	if (are_commands && profiles[BEFORE]->path.lead && profiles[AFTER]->path.lead)
		add_work_outside(change, profiles, accounts, own);
}

/* One run of each shows no spread, so the noise is only what the captures leave in doubt. */
static void compare_work(struct time_change *change, const struct profile *const profiles[2],
			 const struct account *accounts)
{
	const struct account *before = &accounts[BEFORE], *after = &accounts[AFTER];
	double whole_ns = before->own_ns + before->startup_ns;
	double doubt_ns = LOST_TIME_ERROR * fabs(after->lost_ns - before->lost_ns) +
			  fmax(before->unknown_ns, after->unknown_ns) +
			  (before->startup_ns || after->startup_ns ? STAGE_ERROR_NS : 0);

	change->least_ns =
		(double)MIN(profiles[BEFORE]->path.work_ns, profiles[AFTER]->path.work_ns);
	change->measured = RATIO(profiles[AFTER]->path.work_ns, profiles[BEFORE]->path.work_ns) - 1;
	change->own = (struct noisy_change){ RATIO(after->own_ns, before->own_ns) - 1,
					     RATIO(doubt_ns, before->own_ns) };
	change->is_path_partial = profiles[BEFORE]->path.status == STATUS_PARTIAL ||
				  profiles[AFTER]->path.status == STATUS_PARTIAL;
	if (change->added_startup_ns)
		change->wider = (struct noisy_change){
			RATIO(after->own_ns + after->startup_ns, whole_ns) - 1,
			RATIO(doubt_ns + STARTUP_ERROR * before->startup_ns, whole_ns)
		};
}

static double startup_added(const struct account *before, const struct account *after)
{
	double added_ns = after->startup_ns - before->startup_ns;

	return added_ns > STARTUP_ERROR * before->startup_ns + STAGE_ERROR_NS ? added_ns : 0;
}

struct time_change time_change_find(const struct profile *const profiles[2], bool may_use_steps,
				    bool are_commands)
{
	struct account accounts[2] = { account_of(profiles[0]), account_of(profiles[1]) };
	struct time_change change = { .scales = { 1, 1 }, .wider = { NAN } };

	change.why_whole = may_use_steps ? why_not_steps(profiles, accounts) : "--whole was given";
	if (are_commands)
		change.added_startup_ns = startup_added(&accounts[BEFORE], &accounts[AFTER]);
	if (!change.why_whole) {
		compare_steps(&change, profiles, accounts, are_commands);
		return change;
	}
	if (accounts[BEFORE].own_ns && profiles[AFTER]->path.lead) {
		change.basis = BASIS_WORK;
		compare_work(&change, profiles, accounts);
	} else {
		change.basis = BASIS_ELAPSED;
		change.least_ns =
			(double)MIN(profiles[BEFORE]->duration_ns, profiles[AFTER]->duration_ns);
		change.measured = change.own.share =
			RATIO(profiles[AFTER]->duration_ns, profiles[BEFORE]->duration_ns) - 1;
	}
	if (!are_commands)
		change.why_unsound =
			"a recording is not of a whole command; record each command to "
			"its end, or name a step with --step";
	return change;
}

/* Noise that is below the limit cannot hide a change of that size, nor make one. */
static enum gate_outcome judge(struct noisy_change change, double max_percent)
{
	double percent = 100 * change.share, noise = 100 * change.noise;

	if (percent > max_percent)
		return percent > noise ? GATE_TRIPS : GATE_IS_IN_NOISE;
	return noise <= max_percent || percent + noise <= max_percent ? GATE_PASSES
								      : GATE_IS_IN_NOISE;
}

enum gate_outcome time_change_judge(const struct time_change *change, double max_percent)
{
	enum gate_outcome outcome = judge(change->own, max_percent);
	struct noisy_change wider = change->wider;

	if (change->why_unsound)
		return GATE_IS_UNSOUND;
	if (outcome == GATE_TRIPS)
		return outcome;
	/* Start-up varies so much that it must be past the limit by all of its noise. */
	if (change->basis == BASIS_WORK)
		wider.share -= wider.noise;
	if (100 * wider.share > max_percent)
		return change->basis == BASIS_WORK || judge(wider, max_percent) == GATE_TRIPS
			       ? GATE_TRIPS_ON_WIDER
			       : GATE_IS_IN_NOISE;
	/* In the elapsed time, start-up can hide any change in the work. */
	return change->basis == BASIS_ELAPSED ? GATE_IS_UNSOUND : outcome;
}
