#include "record/turns.h"

#include <math.h>

/* Rests vary by up to this share, so that turns cannot keep step with a program's loop. */
#define JITTER 0.25

static void rest(struct turn_taker *member)
{
	if (member->resting_ns)
		return;
	member->resting_ns = now_ns();
	member->source->ops->set_resting(member->source, true);
	member->source->is_resting = true;
}

/* A source whose hooks cannot be attached rests on, and tries again at the next turn. */
static void resume(struct turn_taker *member)
{
	if (!member->resting_ns || !member->source->ops->set_resting(member->source, false))
		return;
	source_write_rest(member->source, 0, member->resting_ns, now_ns());
	member->source->is_resting = false;
	member->resting_ns = 0;
}

/* Until the allowance has been paid back, rests are as long as they can be. */
static uint64_t end_of_rest_ns(const struct source *source, double turn_ns, double kept_share)
{
	uint64_t rest_ns =
		budget_rest_ns(turn_ns, source->context->savings_ns > 0 ? kept_share : 0);

	return now_ns() + (uint64_t)((double)rest_ns * (1 - JITTER * drand48()));
}

void turns_join(struct turns *turns, struct source *source, double kept_share)
{
	vec_for_each(member, &turns->members) {
		if (member->source == source)
			return;
	}
	if (!turns->members.count) {
		turns->is_turn = false;
		turns->due_ns = end_of_rest_ns(source, TURN_NS, kept_share);
	}
	source_caveat(source, source->ops->rest_caveat);
	vec_push(&turns->members, { source });
	if (!turns->is_turn)
		rest(vec_last(&turns->members));
}

static void add_costs(struct statement *sum, const struct statement *added)
{
	sum->elapsed_ns += added->elapsed_ns;
	for (enum source_id id = 0; id < SOURCE_IDS; id++)
		sum->cost_ns[id] += added->cost_ns[id];
}

void turns_add(struct turns *turns, const struct statement *recording,
	       const struct statement *busiest_cpu)
{
	add_costs(&turns->recording, recording);
	add_costs(&turns->busiest_cpu, busiest_cpu);
}

/* The account as it would be if the members had always cost what they did in the turn. */
static struct account if_always_on(const struct turns *turns, struct account account,
				   const struct statement *turn)
{
	vec_for_each(member, &turns->members)
		account.recent.cost_ns[member->source->id] = turn->cost_ns[member->source->id] *
							     account.recent.elapsed_ns /
							     turn->elapsed_ns;
	return account;
}

static void end_turn(struct turns *turns, struct account *recording, struct account *busiest_cpu,
		     const enum leeway *leeways)
{
	struct account all = if_always_on(turns, *recording, &turns->recording);
	struct account cpu = if_always_on(turns, *busiest_cpu, &turns->busiest_cpu);
	struct limits for_all = account_limits(&all, leeways),
		      for_cpu = account_limits(&cpu, leeways);
	double least_share = 1;

	for (size_t i = turns->members.count; i-- > 0;) {
		struct turn_taker *member = &turns->members.items[i];
		enum source_id id = member->source->id;
		double kept_share = fmin(account_kept_share(&all, id, for_all.of[id]),
					 account_kept_share(&cpu, id, for_cpu.of[id]));

		if (kept_share >= 1 && !member->resting_ns) {
			vec_remove(&turns->members, i, 1);
			continue;
		}
		least_share = fmin(least_share, kept_share);
		rest(member);
		/* The rest pays for the turn, which is thus no reason to cut another source. */
		recording->recent.cost_ns[id] = busiest_cpu->recent.cost_ns[id] = 0;
	}
	if (turns->members.count)
		turns->due_ns = end_of_rest_ns(turns->members.items->source,
					       turns->recording.elapsed_ns, least_share);
}

void turns_take(struct turns *turns, struct account *recording, struct account *busiest_cpu,
		const enum leeway *leeways, uint64_t time_ns)
{
	if (!turns->members.count || time_ns < turns->due_ns)
		return;
	turns->is_turn = !turns->is_turn;
	if (!turns->is_turn) {
		end_turn(turns, recording, busiest_cpu, leeways);
		return;
	}
	vec_for_each(member, &turns->members)
		resume(member);
	turns->due_ns = now_ns() + TURN_NS;
	/* The next statement takes in the time that attaching took, when most hooks were off. */
	turns->recording = turns->busiest_cpu =
		(struct statement){ .elapsed_ns = -(double)(now_ns() - time_ns) };
}

void turns_end(struct turns *turns)
{
	vec_for_each(member, &turns->members)
		resume(member);
}

void turns_flush(struct turns *turns, uint64_t time_ns)
{
	vec_for_each(member, &turns->members) {
		if (!member->resting_ns)
			continue;
		source_write_rest(member->source, 0, member->resting_ns, time_ns);
		member->resting_ns = MAX(member->resting_ns, time_ns);
	}
}
