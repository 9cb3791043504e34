/*
 * A round runs from one collective that holds all ranks together to the next. To be last in it is
 * not enough: a rank can be last because it waited for a CPU, or for a rank of another group. So
 * ranks are compared by their own work in the round, which leaves those out, and start-up too.
 * While the scheduler's probes rest, that work is known only between two bounds. A rank then leads
 * by what it has surely done, less what another may have done.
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
	struct history *history;
	span_vec apart;		 /* when it is starting up, or is in a collective */
	span_vec no_work;	 /* those, and when it is kept from a CPU */
	span_vec no_seen_work;	 /* all of those, and when its state is unseen */
	double unseen_cpu_share; /* of the time that only this adds, what samples show on a CPU */
	uint64_t round_start_ns;
	double work_ns;	     /* in this round, at least */
	double most_work_ns; /* and at most */

	uint64_t late_rounds;
	double extra_ns;     /* the sum of its leads in those */
	double stretched_ns; /* the same, with the waits for a CPU that came with that work */
	double waking_ns;
	double lead_ns; /* the sum over all rounds */
	double lead_squares;
	double greatest_lead_ns; /* of either sign */
};

/* The thread that waits for most of the member's calls, if any does: a majority vote in one pass.
 */
static struct history *usual_waiter(const struct member *member)
{
	struct history *usual = NULL;
	size_t votes = 0;

	vec_for_each(call, &member->calls) {
		usual = votes ? usual : call_last_hold(call)->history;
		votes = usual == call_last_hold(call)->history ? votes + 1 : votes - 1;
	}
	return usual;
}

static double time_outside(const span_vec *spans, uint64_t from_ns, uint64_t to_ns)
{
	uint64_t total_ns = 0;

	while (from_ns < to_ns) {
		uint64_t until_ns = to_ns;

		if (!span_at(spans, from_ns, &until_ns))
			total_ns += until_ns - from_ns;
		from_ns = until_ns;
	}
	return (double)total_ns;
}

struct unseen_time {
	double total_ns; /* that may have been work */
	double sampled_ns;
	double period_ns; /* the weight of one sample */
};

static struct unseen_time unseen_between(const struct tally *tally, uint64_t from_ns,
					 uint64_t to_ns)
{
	const struct history *history = tally->history;
	struct unseen_time unseen = { time_outside(&tally->no_work, from_ns, to_ns) -
				      time_outside(&tally->no_seen_work, from_ns, to_ns) };

	if (!unseen.total_ns)
		return unseen;
	for (size_t i = vec_count_until(&history->samples, time_ns, from_ns);
	     i < history->samples.count; i++) {
		const struct sighting *sample = &history->samples.items[i];
		uint64_t until_ns = to_ns;

		unseen.period_ns = MAX(unseen.period_ns, sample->weight_ns);
		if (sample->time_ns > to_ns)
			break;
		/* A sample stands for the time before it. */
		if (span_at(&tally->no_seen_work, sample->time_ns - 1, &until_ns) &&
		    !span_at(&tally->no_work, sample->time_ns - 1, &until_ns))
			unseen.sampled_ns += sample->weight_ns;
	}
	return unseen;
}

static void find_unseen(struct tally *tally, const struct member *member)
{
	const struct history *history = tally->history;
	struct unseen_time unseen;

	vec_append(&tally->no_seen_work, tally->no_work.items, tally->no_work.count);
	vec_push(&tally->no_seen_work, { 0, history->start_ns });
	vec_push(&tally->no_seen_work, { history_end_ns(history), UINT64_MAX });
	vec_for_each(interval, &history->intervals) {
		if (interval->state == THREAD_UNSEEN)
			vec_push(&tally->no_seen_work,
				 { interval_start_ns(history, interval), interval->end_ns });
	}
	spans_put_in_order(&tally->no_seen_work);
	unseen = unseen_between(tally, member->calls.items->call.end_ns,
				vec_last(&member->calls)->call.start_ns);
	tally->unseen_cpu_share = unseen.total_ns ? MIN(unseen.sampled_ns / unseen.total_ns, 1) : 0;
}

/*
 * Unseen time is surely work only as far as it was on a CPU. A round may have too few samples to
 * tell, so the share of all rounds is used, unless the round's own samples rule that much out.
 */
static void measure_round(struct tally *tally, uint64_t end_ns)
{
	struct unseen_time unseen = unseen_between(tally, tally->round_start_ns, end_ns);

	tally->most_work_ns = time_outside(&tally->no_work, tally->round_start_ns, end_ns);
	tally->work_ns = tally->most_work_ns - unseen.total_ns +
			 MIN(unseen.total_ns * tally->unseen_cpu_share,
			     unseen.sampled_ns + unseen.period_ns);
}

static void tally_begin(struct tally *tally, const struct collectives *collectives,
			const struct member *member)
{
	const struct history *history = tally->history = usual_waiter(member);

	if (!history)
		return;
	vec_for_each(hold, &collectives_participant(collectives, member->process)->holds) {
		if (hold->history == history)
			vec_push(&tally->apart, { hold->start_ns, hold->end_ns });
	}
	vec_for_each(stage, &history->stages) {
		if (stage->kind == SPAN_STARTUP)
			vec_push(&tally->apart, *stage);
	}
	vec_append(&tally->no_work, tally->apart.items, tally->apart.count);
	vec_for_each(interval, &history->intervals) {
		if (interval->state == THREAD_RUNNABLE || interval->state == THREAD_STOPPED)
			vec_push(&tally->no_work,
				 { interval_start_ns(history, interval), interval->end_ns });
	}
	spans_put_in_order(&tally->apart);
	spans_put_in_order(&tally->no_work);
	find_unseen(tally, member);
}

/* Whether no rank got past it before the last had entered. */
static bool ends_round(const struct meeting *meeting, const struct tally *tallies)
{
	uint64_t last_entry_ns = meeting->calls[meeting->last]->call.start_ns;

	for (size_t i = 0; i < meeting->group->count; i++) {
		const struct collective_call *call = meeting->calls[i];
		bool was_held = call->flags & COLLECTIVE_NEEDS_ALL
					? call->wait.history != NULL
					: call_last_hold(call)->end_ns >= last_entry_ns;

		if (!was_held || call->flags & COLLECTIVE_IS_QUEUED ||
		    call_last_hold(call)->history != tallies[i].history)
			return false;
	}
	return true;
}

/*
 * Without its extra work, the late rank would also be spared the waits for a CPU that came with it.
 * And the collective itself is quicker when the other ranks have not gone to sleep in it.
 */
static void add_late_round(struct tally *tally, const struct hold *held, double lead_ns)
{
	double elapsed_ns = time_outside(&tally->apart, tally->round_start_ns, held->start_ns);

	tally->late_rounds++;
	tally->extra_ns += lead_ns;
	tally->stretched_ns += lead_ns * elapsed_ns / tally->work_ns;
	tally->waking_ns += MIN((double)(held->end_ns - held->start_ns), MAX_HELD_PART * lead_ns);
}

static void score_round(const struct meeting *meeting, struct tally *tallies)
{
	const member_vec *group = meeting->group;
	const struct hold *held;
	double second_ns = 0;
	size_t most = 0;

	for (size_t i = 0; i < group->count; i++) {
		measure_round(&tallies[i], call_last_hold(meeting->calls[i])->start_ns);
		most = tallies[i].work_ns > tallies[most].work_ns ? i : most;
	}
	for (size_t i = 0; i < group->count; i++) {
		if (i != most)
			second_ns = MAX(second_ns, tallies[i].most_work_ns);
	}
	held = call_last_hold(meeting->calls[most]);
	if (group->count < group->items[0]->size &&
	    (double)(held->end_ns - held->start_ns) >
		    MAX_HELD_PART * (tallies[most].work_ns - second_ns))
		return;
	for (size_t i = 0; i < group->count; i++) {
		struct tally *tally = &tallies[i];
		double lead_ns = i == most ? MAX(tally->work_ns - second_ns, 0)
					   : MIN(tally->most_work_ns - tallies[most].work_ns, 0);

		if (lead_ns > 0)
			add_late_round(tally, held, lead_ns);
		tally->lead_ns += lead_ns;
		tally->lead_squares += lead_ns * lead_ns;
		if (fabs(lead_ns) > fabs(tally->greatest_lead_ns))
			tally->greatest_lead_ns = lead_ns;
	}
}

/* Returns how many there were. What comes before the first collective is no round. */
static uint64_t tally_rounds(const member_vec *group, struct tally *tallies)
{
	scoped(meeting) struct meeting meeting = meeting_begin(group);
	uint64_t ends = 0;

	while (meeting_next(&meeting)) {
		if (!ends_round(&meeting, tallies))
			continue;
		if (ends++)
			score_round(&meeting, tallies);
		for (size_t i = 0; i < group->count; i++)
			tallies[i].round_start_ns = call_last_hold(meeting.calls[i])->end_ns;
	}
	return ends ? ends - 1 : 0;
}

/* One long round, such as a checkpoint's, neither makes a straggler nor hides one. */
static bool is_beyond_chance(const struct tally *tally)
{
	double greatest_ns = tally->greatest_lead_ns, lead_ns = tally->lead_ns - greatest_ns;

	return lead_ns > 0 &&
	       lead_ns > MIN_DEVIATIONS *
				 sqrt(MAX(tally->lead_squares - greatest_ns * greatest_ns, 0));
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
	uint64_t rounds;

	for (size_t i = 0; i < group->count; i++)
		tally_begin(&tallies[i], collectives, group->items[i]);
	rounds = tally_rounds(group, tallies);
	for (size_t i = 0; i < group->count; i++) {
		struct straggler found = { group->items[i]->process, rounds, tallies[i].late_rounds,
					   tallies[i].extra_ns,
					   .is_partial = group->count < group->items[i]->size };
		struct straggler *kept;
		size_t peer;

		vec_free(&tallies[i].apart);
		vec_free(&tallies[i].no_work);
		vec_free(&tallies[i].no_seen_work);
		if (!is_beyond_chance(&tallies[i]))
			continue;
		peer = longest_waiter(collectives, group, &found);
		found.gain_ns = MIN(tallies[i].stretched_ns, found.waited_ns);
		found.waking_ns = MIN(tallies[i].waking_ns, MAX_HELD_PART * found.gain_ns);
		found.gain_ns += found.waking_ns;
		kept = found.waited_ns > 0 ? keep(collectives, &found) : NULL;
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
