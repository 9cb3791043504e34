/*
 * A round runs from one collective that holds all ranks together to the next. To be last in it is
 * not enough: a rank can be last because it waited for a CPU, or for a rank of another group. So
 * ranks are compared by their own work in the round, which leaves those out, and start-up too.
 */
#include "analysis/ranks/stragglers.h"

#include <math.h>

#include "analysis/profile.h"
#include "analysis/ranks/matching.h"
#include "analysis/stacks/places.h"

/* How far a rank's sum of leads must be from chance, in standard deviations. It takes 8 rounds. */
#define MIN_DEVIATIONS 2.5
/* If the last rank seen is held for more than this part of its lead, a missing rank was later. */
#define MAX_HELD_PART 0.25

/* One member's part in its group's rounds. Its lead is its work less the most of any other's. */
struct tally {
	span_vec excluded; /* the times that are not its own work */
	struct history *history;
	uint64_t round_start_ns;
	double work_ns; /* in this round */
	uint64_t late_rounds;
	double gain_ns;
	double lead_ns;
	double lead_squares;
	double greatest_lead_ns; /* of either sign */
};

static void exclude_times(span_vec *spans, const struct history *history,
			  const struct participant *participant)
{
	spans->count = 0;
	vec_for_each(hold, &participant->holds) {
		if (hold->history == history)
			vec_push(spans, { hold->start_ns, hold->end_ns });
	}
	vec_for_each(stage, &history->stages) {
		if (stage->kind == SPAN_STARTUP)
			vec_push(spans, *stage);
	}
	vec_for_each(interval, &history->intervals) {
		if (interval->state == THREAD_RUNNABLE || interval->state == THREAD_STOPPED)
			vec_push(spans, { interval_start_ns(history, interval), interval->end_ns });
	}
	spans_put_in_order(spans);
}

static double work_until(const struct tally *tally, uint64_t to_ns)
{
	uint64_t work_ns = 0;

	for (uint64_t from_ns = tally->round_start_ns, until_ns; from_ns < to_ns; from_ns = until_ns) {
		until_ns = to_ns;
		if (!span_at(&tally->excluded, from_ns, &until_ns))
			work_ns += until_ns - from_ns;
	}
	return (double)work_ns;
}

/* Whether no rank got past it before the last had entered. */
static bool ends_round(const struct meeting *meeting)
{
	for (size_t i = 0; i < meeting->group->count; i++) {
		const struct collective_call *call = meeting->calls[i];

		if (call->flags & COLLECTIVE_IS_QUEUED ||
		    (!(call->wait.history && call->flags & COLLECTIVE_NEEDS_ALL) &&
		     call_last_hold(call)->end_ns < meeting->calls[meeting->last]->call.start_ns) ||
		    (!call->wait.history && call->flags & COLLECTIVE_NEEDS_ALL))
			return false;
	}
	return true;
}

static void score_round(const struct meeting *meeting, struct tally *tallies)
{
	const member_vec *group = meeting->group;
	const struct hold *held;
	double second_ns = 0;
	size_t most = 0;

	for (size_t i = 1; i < group->count; i++) {
		second_ns = MAX(second_ns, MIN(tallies[i].work_ns, tallies[most].work_ns));
		most = tallies[i].work_ns > tallies[most].work_ns ? i : most;
	}
	held = call_last_hold(meeting->calls[most]);
	if (group->count < group->items[0]->size &&
	    (double)(held->end_ns - held->start_ns) >
		    MAX_HELD_PART * (tallies[most].work_ns - second_ns))
		return;
	for (size_t i = 0; i < group->count; i++) {
		struct tally *tally = &tallies[i];
		double lead_ns = tally->work_ns - (i == most ? second_ns : tallies[most].work_ns);

		tally->late_rounds += lead_ns > 0;
		tally->gain_ns += MAX(lead_ns, 0);
		tally->lead_ns += lead_ns;
		tally->lead_squares += lead_ns * lead_ns;
		if (fabs(lead_ns) > fabs(tally->greatest_lead_ns))
			tally->greatest_lead_ns = lead_ns;
	}
}

/* Returns how many there were. A member's work is that of the thread that waited in its first. */
static uint64_t tally_rounds(const struct collectives *collectives, const member_vec *group,
			     struct tally *tallies)
{
	scoped(meeting) struct meeting meeting = meeting_begin(group);
	uint64_t ends = 0;

	while (meeting_next(&meeting)) {
		bool has_same_threads = true;

		if (!ends_round(&meeting))
			continue;
		for (size_t i = 0; i < group->count; i++) {
			const struct hold *hold = call_last_hold(meeting.calls[i]);
			struct tally *tally = &tallies[i];

			if (!tally->history) {
				tally->history = hold->history;
				exclude_times(&tally->excluded, hold->history,
					      collectives_participant(collectives,
								      group->items[i]->process));
			}
			has_same_threads &= hold->history == tally->history;
			tally->work_ns = ends ? work_until(tally, hold->start_ns) : 0;
			tally->round_start_ns = hold->end_ns;
		}
		if (ends++ && has_same_threads)
			score_round(&meeting, tallies);
	}
	return ends ? ends - 1 : 0;
}

/* One long round, such as a checkpoint's, neither makes a straggler nor hides one. */
static bool is_beyond_chance(const struct tally *tally)
{
	double greatest_ns = tally->greatest_lead_ns, lead_ns = tally->lead_ns - greatest_ns;

	return lead_ns > 0 &&
	       lead_ns > MIN_DEVIATIONS * sqrt(MAX(tally->lead_squares - greatest_ns * greatest_ns, 0));
}

struct line_excess {
	double total_ns;
	struct piece largest;
};

static void add_lines(struct table *lines, struct profile *profile, struct history *history,
		      bool is_late)
{
	scoped(vec) piece_vec pieces = path_pieces_from(profile, history);

	vec_for_each(piece, &pieces) {
		struct frame place = place_line_of(&profile->dictionary, piece->frame);
		struct line_excess *line;

		if (!piece_is_work(piece) || !piece->frame || piece->key.kind == PATH_RUNQUEUE ||
		    piece->key.causes & FOR_COLLECTIVE)
			continue;
		line = table_get(lines, &place, struct line_excess);
		line->total_ns += (is_late ? 1 : -1) * (double)piece->total_ns;
		if (is_late && piece->total_ns > line->largest.total_ns)
			line->largest = *piece;
	}
}

/*
 * While the others wait, the late rank is in the last part of its round, which may be work that all
 * of them do. The line to change is the one that takes it longer than it takes a peer.
 */
static void find_line(struct straggler *straggler, struct profile *profile, struct history *late,
		      struct history *peer)
{
	scoped(table) struct table lines = {};

	add_lines(&lines, profile, late, true);
	add_lines(&lines, profile, peer, false);
	table_for_each(const struct line_excess, line, &lines) {
		if (line->total_ns > straggler->line_ns) {
			straggler->line_ns = line->total_ns;
			straggler->piece = line->largest;
		}
	}
}

/* Returns the member that waited longest for this one, and sets for how long. */
static size_t longest_waiter(const struct collectives *collectives, const member_vec *group,
			     struct straggler *straggler)
{
	size_t longest = 0;

	for (size_t i = 0; i < group->count; i++) {
		const struct process_summary *pair[] = { group->items[i]->process,
							 straggler->process };
		const struct rank_wait *wait = table_find(&collectives->waits_by_pair, &pair);

		if (wait && (double)wait->total_ns > straggler->waited_ns) {
			straggler->waited_ns = (double)wait->total_ns;
			longest = i;
		}
	}
	return longest;
}

/* A rank that is late in several of its groups is so for one reason. Returns NULL to drop it. */
static struct straggler *keep(struct collectives *collectives, const struct straggler *straggler)
{
	vec_for_each(known, &collectives->stragglers) {
		if (known->process != straggler->process)
			continue;
		if (known->gain_ns >= straggler->gain_ns)
			return NULL;
		*known = *straggler;
		return known;
	}
	return vec_push(&collectives->stragglers, *straggler);
}

static void look_at_group(struct collectives *collectives, struct profile *profile,
			  const member_vec *group)
{
	scoped(memory) struct tally *tallies = xcalloc(group->count, sizeof(*tallies));
	uint64_t rounds = tally_rounds(collectives, group, tallies);

	for (size_t i = 0; i < group->count; i++) {
		struct straggler found = { group->items[i]->process, rounds, tallies[i].late_rounds,
					   .is_partial = group->count < group->items[i]->size };
		struct straggler *kept;
		size_t peer;

		vec_free(&tallies[i].excluded);
		if (!is_beyond_chance(&tallies[i]))
			continue;
		peer = longest_waiter(collectives, group, &found);
		found.gain_ns = MIN(tallies[i].gain_ns, found.waited_ns);
		kept = found.gain_ns > 0 ? keep(collectives, &found) : NULL;
		if (kept)
			find_line(kept, profile, tallies[i].history, tallies[peer].history);
	}
}

/* Without the scheduler's records, waiting for a CPU cannot be told from working. */
void stragglers_find(struct collectives *collectives, struct profile *profile)
{
	if (profile->path.status >= STATUS_UNAVAILABLE || !profile_measured(profile, SOURCE_SCHED))
		return;
	vec_for_each(group, &collectives->groups)
		look_at_group(collectives, profile, group);
}
