/* How much slower one profile is than another: what can be compared, the change, and its noise. */
#pragma once

#include <math.h>

#include "analysis/profile.h"

enum diff_side {
	AFTER,
	BEFORE,
};

enum time_basis {
	BASIS_STEPS,
	BASIS_WORK,    /* on the critical path */
	BASIS_ELAPSED, /* as a capture has no path */
};

/* After over before, less 1, and how far chance may have moved that either way. */
struct noisy_change {
	double share; /* or NAN */
	double noise;
};

struct time_change {
	enum time_basis basis;
	const char *why_whole;	 /* it is not of steps, or NULL */
	const char *why_unsound; /* it is no measure of speed, and what to do; or NULL */
	double scales[2];	 /* 1 over each side's number of steps, if those are the basis */
	double least_ns;	 /* the step, the work or the elapsed time of the quicker side */
	double measured;	 /* after over before, less 1, or NAN */
	struct noisy_change own; /* without the time lost to other programs and to probes */
	/*
	 * With what the basis leaves out, if that grew, and else NAN: for steps the work outside of
	 * them, and for the work start-up.
	 */
	struct noisy_change wider;
	double added_startup_ns; /* 0 unless it is past doubt */
	bool is_path_partial;
};

enum gate_outcome {
	GATE_PASSES,
	GATE_TRIPS,
	GATE_TRIPS_ON_WIDER,
	GATE_IS_IN_NOISE, /* which hides whether the limit was kept */
	GATE_IS_UNSOUND,
};

/* are_commands: each side is of a command, from its start to its end. */
struct time_change time_change_find(const struct profile *const profiles[2], bool may_use_steps,
				    bool are_commands);
enum gate_outcome time_change_judge(const struct time_change *change, double max_percent);

static inline bool time_change_is_noise(const struct time_change *change)
{
	return fabs(change->own.share) <= change->own.noise;
}

/* Whether the piece is a wait for a CPU that another program had. */
static inline bool piece_is_lost(const struct piece *piece)
{
	return piece->key.party == PARTY_BYSTANDER;
}
