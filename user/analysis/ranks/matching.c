/*
 * A group's name and its calls' numbers are the same in any two jobs, so they only say which calls
 * could be one collective. The times must then bear that out: no rank can leave an allreduce before
 * another has entered it. Between two hosts, the same rule bounds the difference of their clocks.
 */
#include "analysis/ranks/matching.h"

#include "analysis/profile.h"

/* One call in this many may break the rule, as a reducer's wait can be put down to a wrong call. */
#define CALLS_PER_EXCEPTION 20
#define MIN_CALLS_ACROSS_HOSTS 3
/* Recordings whose clocks would differ by more are of different runs. */
#define MAX_SKEW_NS ((int64_t)(60 * NS_PER_S))
/* Ranks wake this much apart, so a smaller difference says nothing about their clocks. */
#define MIN_SKEW_NS ((int64_t)(5 * NS_PER_MS))
#define NS_PER_DRIFT_NS 10000
/* A shorter wait found the collective over, and so does not tell when it ended. */
#define MIN_BLOCKED_NS 50000

typedef vec(int64_t) difference_vec;

/* What the calls of two members say of how far the second's clock is ahead of the first's. */
struct skew_evidence {
	difference_vec least;
	difference_vec most;
	difference_vec between_ends;
	uint64_t span_ns;
};

struct host_clock {
	bool is_known;
	int64_t ahead_ns; /* of the clock that the report uses */
};

static void skew_evidence_cleanup(struct skew_evidence *evidence)
{
	vec_free(&evidence->least);
	vec_free(&evidence->most);
	vec_free(&evidence->between_ends);
}

struct meeting meeting_begin(const member_vec *group)
{
	vec_for_each(member, group)
		(*member)->next = 0;
	return (struct meeting){ group, xcalloc(group->count, sizeof(void *)) };
}

bool meeting_next(struct meeting *meeting)
{
	const member_vec *group = meeting->group;
	uint64_t sequence = 0;

	/* Goes round the members, until all of them in a row have a call of one number. */
	for (size_t i = 0, agreed = 0; agreed < group->count; i = (i + 1) % group->count) {
		struct member *member = group->items[i];
		const struct numbered_call *calls = member->numbered.items;

		while (member->next < member->numbered.count &&
		       calls[member->next].sequence < sequence)
			member->next++;
		if (member->next == member->numbered.count)
			return false;
		agreed = calls[member->next].sequence == sequence ? agreed + 1 : 1;
		sequence = calls[member->next].sequence;
		meeting->calls[i] = calls[member->next].call;
	}
	meeting->last = 0;
	for (size_t i = 0; i < group->count; i++) {
		group->items[i]->next++;
		if (meeting->calls[i]->call.start_ns > meeting->calls[meeting->last]->call.start_ns)
			meeting->last = i;
	}
	return true;
}

void meeting_cleanup(struct meeting *meeting)
{
	free((void *)meeting->calls);
}

static bool shows_end(const struct collective_call *call)
{
	return call->wait.history && call->flags & COLLECTIVE_NEEDS_ALL &&
	       !(call->flags & COLLECTIVE_IS_QUEUED);
}

static bool was_blocked(const struct collective_call *call)
{
	return call->wait.end_ns - call->wait.start_ns >= MIN_BLOCKED_NS;
}

/* Returns false if they have no number in common, or different collectives under one number. */
static bool gather_evidence(struct member *first, struct member *second,
			    struct skew_evidence *evidence)
{
	member_vec pair = { (struct member *[]){ first, second }, 2 };
	scoped(meeting) struct meeting meeting = meeting_begin(&pair);
	uint64_t began_ns = 0;
	bool has_any = false;

	while (meeting_next(&meeting)) {
		const struct collective_call *a = meeting.calls[0], *b = meeting.calls[1];

		if (a->sum->key.name != b->sum->key.name)
			return false;
		began_ns = has_any ? began_ns : a->call.start_ns;
		has_any = true;
		evidence->span_ns = a->call.start_ns - MIN(began_ns, a->call.start_ns);
		if (!shows_end(a) || !shows_end(b))
			continue;
		vec_push(&evidence->least, (int64_t)(b->call.start_ns - a->wait.end_ns));
		vec_push(&evidence->most, (int64_t)(b->wait.end_ns - a->call.start_ns));
		if (was_blocked(a) && was_blocked(b))
			vec_push(&evidence->between_ends,
				 (int64_t)(b->wait.end_ns - a->wait.end_ns));
	}
	return has_any;
}

static int compare_differences(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static int64_t nth_least(difference_vec *differences, size_t n)
{
	vec_sort(differences, compare_differences);
	return differences->items[n];
}

static bool overlap(const struct member *a, const struct member *b)
{
	return a->calls.items->call.start_ns <= call_last_hold(vec_last(&b->calls))->end_ns &&
	       b->calls.items->call.start_ns <= call_last_hold(vec_last(&a->calls))->end_ns;
}

/* Whether they can be ranks of one group. If so, it sets how far the second's clock is ahead. */
static bool agree(struct member *first, struct member *second, int64_t *skew_ns)
{
	scoped(skew_evidence) struct skew_evidence evidence = {};
	bool has_one_clock = first->process->origin == second->process->origin;
	int64_t least_ns, most_ns, likely_ns = 0;
	size_t count, exceptions;

	*skew_ns = 0;
	if (first->process == second->process || !gather_evidence(first, second, &evidence))
		return false;
	count = evidence.least.count;
	if (count < (has_one_clock ? 1 : MIN_CALLS_ACROSS_HOSTS))
		return has_one_clock && overlap(first, second);
	exceptions = count / CALLS_PER_EXCEPTION;
	least_ns = nth_least(&evidence.least, count - 1 - exceptions);
	most_ns = nth_least(&evidence.most, exceptions);
	if (has_one_clock)
		return least_ns <= 0 && most_ns >= 0;
	if (least_ns > MAX_SKEW_NS || most_ns < -MAX_SKEW_NS ||
	    least_ns - (__int128)most_ns > evidence.span_ns / NS_PER_DRIFT_NS)
		return false;
	if (evidence.between_ends.count)
		likely_ns = nth_least(&evidence.between_ends, evidence.between_ends.count / 2);
	if (likely_ns > -MIN_SKEW_NS && likely_ns < MIN_SKEW_NS)
		likely_ns = 0;
	*skew_ns = MIN(MAX(likely_ns, least_ns), most_ns);
	return *skew_ns >= -MAX_SKEW_NS && *skew_ns <= MAX_SKEW_NS;
}

static int compare_kinds(const struct member *a, const struct member *b)
{
	return FIRST_OF(COMPARE(b->size, a->size), COMPARE(a->group_name, b->group_name),
			COMPARE(a->backend, b->backend));
}

/* The largest groups are first, as they tie the most clocks together. */
static int compare_members(const void *left, const void *right)
{
	const struct member *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(compare_kinds(a, b), COMPARE(a->rank, b->rank),
			COMPARE(a->process->id, b->process->id),
			COMPARE(a->calls.items->call.start_ns, b->calls.items->call.start_ns));
}

/*
 * Of the members that claim one rank, the one that agrees with `first`, or NULL if none or several
 * do. Agreeing by one clock is the harder test, so that wins.
 */
static struct member *choose_peer(struct member *first, member_vec claimants, int64_t *skew_ns)
{
	struct member *chosen[2] = {};
	size_t counts[2] = {};

	vec_for_each(each, &claimants) {
		bool is_near = (*each)->process->origin == first->process->origin;
		int64_t ahead_ns;

		if (!agree(first, *each, &ahead_ns) || (!is_near && (*each)->is_matched))
			continue;
		chosen[is_near] = *each;
		counts[is_near]++;
		if (!is_near)
			*skew_ns = ahead_ns;
	}
	if (counts[true])
		return counts[true] == 1 && !chosen[true]->is_matched ? chosen[true] : NULL;
	return counts[false] == 1 ? chosen[false] : NULL;
}

static void tie_clocks(struct host_clock *first, struct host_clock *second, int64_t skew_ns)
{
	if (second->is_known && !first->is_known)
		first->ahead_ns = second->ahead_ns - skew_ns;
	else if (!second->is_known && second != first)
		second->ahead_ns = first->ahead_ns + skew_ns;
	first->is_known = second->is_known = true;
}

/* `rest` begins with the group's first member, and is sorted. */
static member_vec gather_group(member_vec rest, struct host_clock *clocks)
{
	struct member *first = rest.items[0];
	member_vec group = {};

	vec_push(&group, first);
	for (size_t from = 1, to = 1; from < rest.count; from = to) {
		struct member *peer;
		int64_t skew_ns = 0;

		if (compare_kinds(first, rest.items[from]) != 0)
			break;
		while (to < rest.count && compare_kinds(first, rest.items[to]) == 0 &&
		       rest.items[to]->rank == rest.items[from]->rank)
			to++;
		if (rest.items[from]->rank == first->rank)
			continue;
		peer = choose_peer(first, (member_vec){ rest.items + from, to - from }, &skew_ns);
		if (!peer)
			continue;
		peer->is_matched = first->is_matched = true;
		tie_clocks(&clocks[first->process->origin], &clocks[peer->process->origin],
			   skew_ns);
		vec_push(&group, peer);
	}
	return group;
}

static void shift(uint64_t *time_ns, int64_t ahead_ns)
{
	*time_ns = ahead_ns > 0 && *time_ns < (uint64_t)ahead_ns ? 0 : *time_ns - ahead_ns;
}

static void shift_hold(struct hold *hold, const struct host_clock *clocks)
{
	if (!hold->history)
		return;
	shift(&hold->start_ns, clocks[hold->history->thread->process->origin].ahead_ns);
	shift(&hold->end_ns, clocks[hold->history->thread->process->origin].ahead_ns);
}

static void shift_spans(span_vec *spans, int64_t ahead_ns)
{
	vec_for_each(span, spans) {
		shift(&span->start_ns, ahead_ns);
		shift(&span->end_ns, ahead_ns);
	}
}

static void shift_gpu_user(struct gpu_user *user, int64_t ahead_ns)
{
	shift_spans(&user->starved, ahead_ns);
	for (int kind = 0; kind < RUNNING_KINDS; kind++)
		shift_spans(&user->running[kind], ahead_ns);
}

static void shift_history(struct history *history, int64_t ahead_ns)
{
	if (!ahead_ns)
		return;
	shift(&history->start_ns, ahead_ns);
	shift(&history->first_request_ns, ahead_ns);
	vec_for_each(interval, &history->intervals)
		shift(&interval->end_ns, ahead_ns);
	vec_for_each(sample, &history->samples)
		shift(&sample->time_ns, ahead_ns);
	shift_spans(&history->pauses, ahead_ns);
	shift_spans(&history->gpu_holds, ahead_ns);
}

static void shift_steps(struct profile *profile, const struct host_clock *clocks)
{
	struct steps *steps = &profile->steps;

	if (!steps->by_thread || !table_count(steps->by_thread))
		return;
	steps->from_ns = UINT64_MAX;
	steps->to_ns = 0;
	table_for_each(const struct thread_steps, own, steps->by_thread) {
		const uint64_t *thread = table_key(own);
		const struct process_summary *process =
			table_find(&profile->tasks.processes_by_id, &thread[0]);
		int64_t ahead_ns = process ? clocks[process->origin].ahead_ns : 0;
		struct thread_steps shifted = *own;

		shift(&shifted.from_ns, ahead_ns);
		shift(&shifted.to_ns, ahead_ns);
		steps->from_ns = MIN(steps->from_ns, shifted.from_ns);
		steps->to_ns = MAX(steps->to_ns, shifted.to_ns);
	}
}

static void use_one_clock(struct collectives *collectives, struct profile *profile,
			  const struct host_clock *clocks)
{
	vec_for_each(history, &profile->histories.all)
		shift_history(*history, clocks[(*history)->thread->process->origin].ahead_ns);
	shift_steps(profile, clocks);
	for (size_t i = 0; i < profile->origins.count; i++) {
		struct origin *origin = &profile->origins.items[i];

		origin->aligned_end_ns = origin->end_ns;
		shift(&origin->aligned_end_ns, clocks[i].ahead_ns);
	}
	table_for_each(struct gpu_user, user, &profile->device_time.users) {
		const struct process_summary *process =
			table_find(&profile->tasks.processes_by_id, &user->process);

		if (process)
			shift_gpu_user(user, clocks[process->origin].ahead_ns);
	}
	table_for_each(struct member, member, &collectives->members) {
		vec_for_each(call, &member->calls) {
			shift_hold(&call->call, clocks);
			shift_hold(&call->wait, clocks);
		}
	}
	table_for_each(struct participant, participant, &collectives->participants) {
		vec_for_each(hold, &participant->holds)
			shift_hold(hold, clocks);
	}
}

static void list_numbered(struct member *member)
{
	vec_for_each(call, &member->calls) {
		if (call->sequence >
		    (member->numbered.count ? vec_last(&member->numbered)->sequence : 0))
			vec_push(&member->numbered, { call->sequence, call });
	}
}

void matching_find_groups(struct collectives *collectives, struct profile *profile)
{
	scoped(memory) struct host_clock *clocks = xcalloc(profile->origins.count, sizeof(*clocks));
	scoped(vec) member_vec members = {};

	table_for_each(struct member, member, &collectives->members) {
		list_numbered(member);
		if (member->numbered.count && member->size > 1)
			vec_push(&members, member);
	}
	vec_sort(&members, compare_members);
	for (size_t i = 0; i < members.count; i++) {
		member_vec group;

		if (members.items[i]->is_matched)
			continue;
		group = gather_group((member_vec){ members.items + i, members.count - i }, clocks);
		if (group.count > 1)
			vec_push(&collectives->groups, group);
		else
			vec_free(&group);
	}
	use_one_clock(collectives, profile, clocks);
}
