#include "analysis/ranks/collectives.h"

#include "analysis/profile.h"
#include "analysis/ranks/matching.h"

static struct hold add_hold(struct collectives *collectives, struct profile *profile,
			    const struct record *record, uint64_t duration_ns)
{
	struct participant *participant =
		table_get(&collectives->participants, &record->process, struct participant);
	struct hold hold = { histories_of(&profile->histories, &profile->tasks, record->process,
					  record_tid(record)),
			     record->time_ns - MIN(duration_ns, record->time_ns), record->time_ns };

	participant->held_ns += duration_ns;
	vec_push(&participant->holds, hold);
	return hold;
}

static struct member *member_of(struct collectives *collectives, const struct record *record,
				uint64_t id)
{
	return table_get(&collectives->members, (&(uint64_t[]){ record->process, id }),
			 struct member);
}

static void add_call(struct collectives *collectives, struct profile *profile,
		     const struct record *record)
{
	const typeof(record->collective) *call = &record->collective;
	struct process_summary *process = tasks_process(&profile->tasks, record->process);
	struct collective_key key = { process, call->name, call->backend };
	struct collective_sum *sum =
		table_get(&collectives->sums_by_key, &key, struct collective_sum);
	struct hold hold = add_hold(collectives, profile, record, call->duration_ns);
	struct participant *participant = table_find(&collectives->participants, &record->process);
	struct member *member = member_of(collectives, record, call->group);

	sum->key = key;
	sum->calls++;
	sum->bytes += call->bytes - (call->bytes != 0);
	sum->lacks_bytes |= !call->bytes;
	sum->total_ns += call->duration_ns;
	participant->has_queued |= call->flags & COLLECTIVE_IS_QUEUED;
	collectives->matchable_calls +=
		call->size != 1 && !(call->flags & COLLECTIVE_IS_POINT_TO_POINT);
	/* Two threads that call at once can return out of order, and then no order can be trusted.
	 */
	if (!call->group ||
	    (member->calls.count && vec_last(&member->calls)->serial >= call->serial))
		return;
	member->process = process;
	member->group_name = call->group_name;
	member->backend = call->backend;
	member->rank = MIN(call->rank, INT32_MAX);
	member->size = MIN(call->size, INT32_MAX);
	vec_push(&member->calls,
		 { call->serial, call->sequence, sum, hold, .flags = (uint32_t)call->flags });
}

static void add_wait(struct collectives *collectives, struct profile *profile,
		     const struct record *record)
{
	const typeof(record->collective_wait) *wait = &record->collective_wait;
	struct hold hold = add_hold(collectives, profile, record, wait->duration_ns);
	struct member *member = member_of(collectives, record, wait->group);
	size_t count = vec_count_until(&member->calls, serial, wait->serial);
	struct collective_call *call = count ? &member->calls.items[count - 1] : NULL;

	if (!call || call->serial != wait->serial)
		return;
	call->sum->total_ns += wait->duration_ns;
	if (!call->wait.history && !wait->is_cut)
		call->wait = hold;
}

void collectives_add(struct collectives *collectives, struct profile *profile,
		     const struct record *record)
{
	if (record->type == RECORD_COLLECTIVE)
		add_call(collectives, profile, record);
	else
		add_wait(collectives, profile, record);
}

/* A rank's children, such as its loader's workers, belong to it. `ranked` has processes as keys. */
static void pass_ranks_on(struct table *ranked, struct profile *profile)
{
	vec_for_each(history, &profile->histories.all) {
		const struct process_summary *child = (*history)->thread->process;
		const struct history *creator = (*history)->creator;

		if (!creator || table_find(ranked, &child) ||
		    !table_find(ranked, &creator->thread->process) ||
		    collectives_participant(&profile->collectives, child))
			continue;
		tasks_process(&profile->tasks, child->id)->rank = creator->thread->process->rank;
		table_get(ranked, &child, uint32_t);
	}
}

/*
 * A launcher that passes the rank as an argument leaves none in the environment, or its own. The
 * default group is named "0". Where groups have no names, it is the largest.
 */
static void set_ranks(struct collectives *collectives, struct profile *profile)
{
	scoped(table) struct table largest = {};

	table_for_each(const struct member, member, &collectives->members) {
		const char *name = profile_string(profile, member->group_name);
		uint32_t *size;

		if (member->size < 2)
			continue;
		size = table_find(&largest, &member->process);
		if (strcmp(name, "0") != 0 &&
		    (*name || (size ? *size >= member->size : member->process->rank != 0)))
			continue;
		*table_get(&largest, &member->process, uint32_t) = member->size;
		member->process->rank = member->rank + 1;
	}
	pass_ranks_on(&largest, profile);
}

static int compare_sums(const void *left, const void *right)
{
	const struct collective_sum *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(COMPARE(b->total_ns, a->total_ns),
			COMPARE(a->key.process->id, b->key.process->id),
			COMPARE(a->key.name, b->key.name), COMPARE(a->key.backend, b->key.backend));
}

static int compare_waits(const void *left, const void *right)
{
	const struct rank_wait *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(COMPARE(b->total_ns, a->total_ns), COMPARE(b->calls, a->calls),
			COMPARE(a->waiter->id, b->waiter->id), COMPARE(a->late->id, b->late->id));
}

/* The part of a hold that came before the late rank entered. Returns its length. */
static uint64_t hand_over(const struct hold *hold, const struct hold *late)
{
	uint64_t end_ns = MIN(hold->end_ns, late->start_ns);

	if (!hold->history || end_ns <= hold->start_ns)
		return 0;
	history_hand_over(hold->history, hold->start_ns, end_ns, late->history);
	return end_ns - hold->start_ns;
}

/* A rank that was let go before the last had entered, as in a broadcast, was not held by that one.
 */
static size_t awaited_by(const struct meeting *meeting, size_t waiter)
{
	const struct collective_call *own = meeting->calls[waiter];
	uint64_t end_ns = call_last_hold(own)->end_ns;
	size_t latest = waiter;

	if (own->flags & (COLLECTIVE_NEEDS_ALL | COLLECTIVE_IS_QUEUED) ||
	    meeting->calls[meeting->last]->call.start_ns <= end_ns)
		return meeting->last;
	for (size_t i = 0; i < meeting->group->count; i++) {
		uint64_t start_ns = meeting->calls[i]->call.start_ns;

		if (start_ns <= end_ns && start_ns > meeting->calls[latest]->call.start_ns)
			latest = i;
	}
	return latest;
}

static void charge_waits(struct collectives *collectives, const member_vec *members)
{
	scoped(meeting) struct meeting meeting = meeting_begin(members);

	while (meeting_next(&meeting)) {
		collectives->matched_calls += members->count;
		for (size_t i = 0; i < members->count; i++) {
			size_t late = awaited_by(&meeting, i);
			const struct collective_call *own = meeting.calls[i];
			const struct process_summary *pair[] = { members->items[i]->process,
								 members->items[late]->process };
			struct rank_wait *wait;

			if (meeting.calls[late]->call.start_ns <= own->call.start_ns)
				continue;
			wait = table_get(&collectives->waits_by_pair, &pair, struct rank_wait);
			wait->waiter = pair[0];
			wait->late = pair[1];
			wait->calls++;
			wait->is_partial |= members->count < members->items[i]->size;
			wait->has_queued |= own->flags & COLLECTIVE_IS_QUEUED;
			if (!(own->flags & COLLECTIVE_IS_QUEUED))
				wait->total_ns +=
					hand_over(&own->call, &meeting.calls[late]->call) +
					hand_over(&own->wait, &meeting.calls[late]->call);
		}
	}
}

void collectives_finish(struct collectives *collectives, struct profile *profile)
{
	set_ranks(collectives, profile);
	matching_find_groups(collectives, profile);
	vec_for_each(members, &collectives->groups)
		charge_waits(collectives, members);
	table_for_each(const struct collective_sum, sum, &collectives->sums_by_key)
		vec_push(&collectives->sums, sum);
	table_for_each(const struct rank_wait, wait, &collectives->waits_by_pair)
		vec_push(&collectives->waits, wait);
	vec_sort(&collectives->sums, compare_sums);
	vec_sort(&collectives->waits, compare_waits);
}

void collectives_cleanup(struct collectives *collectives)
{
	table_for_each(struct member, member, &collectives->members) {
		vec_free(&member->calls);
		vec_free(&member->numbered);
	}
	table_for_each(struct participant, participant, &collectives->participants)
		vec_free(&participant->holds);
	vec_for_each(members, &collectives->groups)
		vec_free(members);
	vec_free(&collectives->groups);
	vec_free(&collectives->sums);
	vec_free(&collectives->waits);
	vec_free(&collectives->stragglers);
	table_clear(&collectives->sums_by_key);
	table_clear(&collectives->members);
	table_clear(&collectives->participants);
	table_clear(&collectives->waits_by_pair);
}
