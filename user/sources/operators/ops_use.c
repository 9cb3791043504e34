#include "sources/operators/ops_use.h"

#define MIN_BOUNDARY_CALLS 4
/* Calls that come in pairs, as of a model's two embeddings, have an evenness of a half. */
#define MIN_EVENNESS 0.4

/*
 * The gaps between an operator's calls. They are measured in the other calls of its process, and
 * not in time, so that a stall or a cold start does not look like a change of phase.
 */
struct rhythm {
	double calls;
	double first;
	double last;
	double squared_gaps;
};

struct call_sums {
	double calls;
	double total_ns;
};

struct operator_use {
	uint32_t process;
	uint32_t group;
	enum step_evidence evidence;
	bool is_moved;
	double *clock;
	struct rhythm rhythm;
	double least_self_ns;
	struct call_sums added;
	struct call_sums taken;
};

struct operator_use *ops_use_add_operator(struct ops_use *use, uint64_t name_key, uint32_t process,
					  uint32_t group, enum step_evidence evidence)
{
	struct operator_use *named = table_get(&use->operators, &name_key, struct operator_use);

	named->process = process;
	named->group = group;
	named->evidence = MAX(named->evidence, evidence);
	named->clock = table_get(&use->clocks, &process, double);
	return named;
}

void ops_use_add_call(struct operator_use *called, uint64_t self_ns)
{
	struct rhythm *rhythm = &called->rhythm;
	double now;

	/* Those from before its move may still be on their way, and would look like one long gap.
	 */
	if (called->is_moved)
		return;
	now = ++*called->clock;
	if (!rhythm->calls || (double)self_ns < called->least_self_ns)
		called->least_self_ns = (double)self_ns;
	if (rhythm->calls++)
		rhythm->squared_gaps += (now - rhythm->last) * (now - rhythm->last);
	else
		rhythm->first = now;
	rhythm->last = now;
}

/* Neither an operator that only set the model up, nor one that comes in bursts, marks its steps. */
static bool is_even(const struct rhythm *rhythm, double now)
{
	double silence = now - rhythm->last, length = now - rhythm->first;

	/* Calls that have been counted, and have not arrived yet, are at least recent. */
	return rhythm->calls < 2 ||
	       length * length >=
		       MIN_EVENNESS * rhythm->calls * (rhythm->squared_gaps + silence * silence);
}

void ops_use_add_totals(struct ops_use *use, uint32_t process, const struct node_totals *totals)
{
	struct operator_use *named = table_find(&use->operators, &totals->name_key);

	if (!named || named->process != process)
		return;
	named->added.calls += (double)totals->calls;
	named->added.total_ns += (double)totals->total_ns;
}

static void take_operator(struct operator_use *named, struct group_use *sum)
{
	double calls = named->added.calls - named->taken.calls;

	sum->group = named->group;
	sum->calls += calls;
	sum->total_ns += named->added.total_ns - named->taken.total_ns;
	sum->least_self_ns = MAX(sum->least_self_ns, named->least_self_ns);
	sum->evidence = MAX(sum->evidence, named->evidence);
	/* A marker is not timed, so its rhythm is not known. */
	if (calls >= MIN_BOUNDARY_CALLS && named->added.total_ns &&
	    is_even(&named->rhythm, *named->clock) &&
	    (!sum->boundary_key || calls < sum->boundary_calls)) {
		sum->boundary_key = *(const uint64_t *)table_key(named);
		sum->boundary_calls = calls;
	}
	named->taken = named->added;
	named->added = (struct call_sums){};
	named->rhythm = (struct rhythm){};
}

group_use_vec ops_use_take(struct ops_use *use, uint32_t process)
{
	scoped(table) struct table by_group = {};
	group_use_vec uses = {};

	table_for_each(struct operator_use, named, &use->operators) {
		if (named->process == process)
			take_operator(named, table_get(&by_group, &named->group, struct group_use));
	}
	table_for_each(const struct group_use, sum, &by_group) {
		if (sum->calls > 0)
			vec_push(&uses, *sum);
	}
	return uses;
}

void ops_use_note_moved(struct ops_use *use, uint32_t process, const struct table *groups)
{
	table_for_each(struct operator_use, named, &use->operators)
		named->is_moved |= named->process == process && table_find(groups, &named->group);
}

void ops_use_forget(struct ops_use *use, const struct table *processes)
{
	table_for_each(struct operator_use, named, &use->operators) {
		if (table_find(processes, &named->process))
			table_remove(&use->operators, named);
	}
	table_for_each(double, clock, &use->clocks) {
		if (table_find(processes, (const uint32_t *)table_key(clock)))
			table_remove(&use->clocks, clock);
	}
}

void ops_use_cleanup(struct ops_use *use)
{
	table_clear(&use->operators);
	table_clear(&use->clocks);
}
