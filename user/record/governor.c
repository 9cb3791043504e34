#include "record/governor.h"

#include <math.h>

#include "record/recorder_state.h"

/* A job that mostly sleeps earns as if it worked this much, or its few wake-ups would be too dear.
 */
#define MIN_BUSY_SHARE 0.2
/* Samples and hooks leave a process's probes at least this much of what it earns. */
#define MIN_PROBES_SHARE 0.5
/* And its other probes leave the operators' windows this much. */
#define MIN_WINDOWS_SHARE 0.25
#define MAX_SAVINGS_NS (500.0 * NS_PER_MS) /* or debt */
#define PATIENCE_NS (40.0 * NS_PER_MS)
#define MIN_REVIEW_GAP_NS (5 * NS_PER_MS)
/* A thread is forgotten once its delay has faded, which takes this much about 1.5 s. */
#define FIRST_DELAY_NS 1000

/* How much probes have delayed one thread. */
struct thread_delay {
	uint64_t read_ns;
	double recent_ns;
};

struct process_ledger {
	struct account account;
	struct process_cost read[SOURCE_IDS];
	struct table threads; /* struct thread_delay, by tid */
	uint64_t cpu_ns;
	uint64_t reviewed_ns;
	double recent_work_ns;
	double delay_ns; /* these two are since the last flush */
	double work_ns;
};

/* What an `exact` mode costs is the user's choice, and takes nothing from the other sources. */
static bool is_paid_for(const struct source *source)
{
	return source->mode == MODE_AUTO;
}

static void find_leeways(const struct recorder *recorder, enum leeway *leeways)
{
	vec_for_each(source, &recorder->sources)
		leeways[(*source)->id] =
			is_paid_for(*source) ? (*source)->ops->leeway : LEEWAY_NONE;
}

void governor_start(struct recorder *recorder, uint64_t time_ns)
{
	struct governor *governor = &recorder->governor;

	governor->recording = account_open(ALLOWANCE_NS);
	governor->busiest_cpu = account_open(BYSTANDERS_ALLOWANCE_NS);
	governor->reviewed_ns = time_ns;
	governor->due_ns = UINT64_MAX;
	recorder->context.probe_share = budget_share(recorder->context.config->budget_percent);
	/* The hooks have run since they were attached. */
	vec_for_each(source, &recorder->sources)
		governor->tallies[(*source)->id] = source_tallies(*source);
}

void governor_consume(struct recorder *recorder, const struct event *event)
{
	const struct stack_event *sample = (const void *)event;
	struct process_ledger *ledger;
	struct thread_delay *thread;

	if (event->type != EVENT_SAMPLE)
		return;
	recorder->governor.sampled_ns += sample->sample.weight_ns;
	ledger = table_find(&recorder->governor.processes, &event->target.process);
	if (!ledger || !sample->sample.delay_ns)
		return;
	thread = table_get(&ledger->threads, &event->tid, struct thread_delay);
	if (!thread->read_ns)
		*thread = (struct thread_delay){ sample->sample.delay_ns, FIRST_DELAY_NS };
	thread->recent_ns += (double)take_delta(sample->sample.delay_ns, &thread->read_ns);
}

/* The share of the process's recent delay that its worst thread has borne, or 1 if not known. */
static double fade_delays(struct process_ledger *ledger, double fading)
{
	double worst_ns = 0, all_ns = 0;

	table_for_each(struct thread_delay, thread, &ledger->threads) {
		worst_ns = fmax(worst_ns, thread->recent_ns);
		all_ns += thread->recent_ns;
		thread->recent_ns *= fading;
		if (thread->recent_ns < 1)
			table_remove(&ledger->threads, thread);
	}
	return all_ns > 0 ? worst_ns / all_ns : 1;
}

/*
 * Adds what its probes have cost to its statement and the recording's. Returns that cost by their
 * clocks, which is what is surely no work: where probes take most of the time, a ratio that is a
 * little too high would leave none.
 */
static double read_probes(struct recorder *recorder, struct process *process,
			  struct process_ledger *ledger, struct statement *statement)
{
	struct governor *governor = &recorder->governor;
	double clocked_ns = 0;

	vec_for_each(each, &recorder->sources) {
		struct source *source = *each;
		struct process_cost *read = &ledger->read[source->id], cost;
		double governed_ns, other_ns;

		if (!source->ops->process_cost)
			continue;
		cost = source->ops->process_cost(source, process);
		governed_ns = (double)take_delta(cost.governed_ns, &read->governed_ns) *
			      source->cost_ratio;
		other_ns = (double)take_delta(cost.other_ns, &read->other_ns) * source->cost_ratio;
		clocked_ns += (governed_ns + other_ns) / source->cost_ratio;
		ledger->delay_ns += governed_ns + other_ns;
		if (!is_paid_for(source))
			continue;
		statement->cost_ns[source->id] = governed_ns;
		statement->other_cost_ns += other_ns;
		governor->probes.cost_ns[source->id] += governed_ns;
		governor->probes.other_cost_ns += other_ns;
	}
	governor->probes_ns += clocked_ns;
	return clocked_ns;
}

static struct process_ledger *ledger_of(struct governor *governor, const struct process *process)
{
	struct process_ledger *ledger =
		table_get(&governor->processes, &process->id, struct process_ledger);

	if (!ledger->reviewed_ns)
		*ledger = (struct process_ledger){ .account = account_open(ALLOWANCE_NS),
						   .cpu_ns = process->is_older
								     ? proc_cpu_ns(process->pid)
								     : 0,
						   .reviewed_ns = governor->reviewed_ns };
	return ledger;
}

static void plan_review(struct governor *governor, double after_ns, uint64_t time_ns)
{
	if (after_ns < TICK_NS)
		governor->due_ns =
			MIN(governor->due_ns, time_ns + MAX((uint64_t)after_ns, MIN_REVIEW_GAP_NS));
}

static void settle_process(struct recorder *recorder, struct process *process, uint64_t time_ns)
{
	struct process_ledger *ledger = ledger_of(&recorder->governor, process);
	const struct statement *recent = &ledger->account.recent;
	struct statement statement = { (double)(time_ns - MIN(ledger->reviewed_ns, time_ns)) };
	double cost_ns = read_probes(recorder, process, ledger, &statement);
	double fading = budget_fading(statement.elapsed_ns), work_ns, bearable_ns, left_ns;

	/* Most of a host's processes meet no probe, and asking for their CPU time would add up. */
	if (!cost_ns && ledger->account.credit_ns >= ALLOWANCE_NS &&
	    statement.elapsed_ns < NS_PER_S)
		return;
	work_ns = fmax((double)take_delta(proc_cpu_ns(process->pid), &ledger->cpu_ns) - cost_ns, 0);
	bearable_ns = budget_bearable_ns(work_ns + cost_ns, statement.elapsed_ns,
					 fade_delays(ledger, fading)) -
		      cost_ns;
	ledger->work_ns += fmax(bearable_ns, 0);
	ledger->recent_work_ns = ledger->recent_work_ns * fading + work_ns;
	ledger->reviewed_ns = time_ns;
	statement.income_ns = recorder->context.probe_share * fmax(bearable_ns, 0);
	account_settle(&ledger->account, &statement);
	plan_review(&recorder->governor, account_lasts_ns(&ledger->account, &statement), time_ns);

	left_ns = recent->income_ns + recent->cost_ns[SOURCE_OPS];
	for (enum source_id id = 0; id < SOURCE_IDS; id++)
		left_ns -= recent->cost_ns[id];
	process->operators_share = process->operators_share ?: recorder->context.probe_share;
	if (recent->income_ns > 0 && ledger->recent_work_ns > 0)
		process->operators_share = fmax(left_ns, recent->income_ns * MIN_WINDOWS_SHARE) /
					   ledger->recent_work_ns;
}

/* What one source's programs have cost since the last review. */
struct tallied {
	double cost_ns;
	double events_ns;
	double worst_cpu_ns;
	double busiest_cpu_ns; /* with what bystanders have paid there */
};

static struct tallied read_tallies(struct governor *governor, const struct source *source)
{
	scoped(vec) tally_vec before = governor->tallies[source->id];
	tally_vec now = governor->tallies[source->id] = source_tallies(source);
	struct tallied sum = {};

	for (size_t cpu = 0; cpu < now.count; cpu++) {
		struct tally read = cpu < before.count ? before.items[cpu] : (struct tally){};
		double cost_ns =
			(double)(now.items[cpu].cost_ns - read.cost_ns) * source->cost_ratio;
		double events_ns = (double)(now.items[cpu].events - read.events) *
				   source->event_ns * source->cost_ratio;

		sum.cost_ns += cost_ns;
		sum.events_ns += events_ns;
		sum.worst_cpu_ns = fmax(sum.worst_cpu_ns, cost_ns + events_ns);
		sum.busiest_cpu_ns =
			fmax(sum.busiest_cpu_ns,
			     cost_ns + (double)(now.items[cpu].bystanders_ns - read.bystanders_ns));
	}
	return sum;
}

/* Adds what samples and hooks have cost to the two statements. Returns all of that cost. */
static double read_shared(struct recorder *recorder, struct statement *recording,
			  struct statement *busiest_cpu)
{
	struct governor *governor = &recorder->governor;
	double all_ns = 0;

	vec_for_each(each, &recorder->sources) {
		const struct source *source = *each;
		struct tallied tallied;

		if (source->ops->process_cost)
			continue;
		tallied = read_tallies(governor, source);
		all_ns += tallied.cost_ns + tallied.events_ns;
		governor->worst_cpu_ns += tallied.worst_cpu_ns;
		if (source->ops->fixed_cost_share) {
			recording->cost_ns[source->id] = source->ops->fixed_cost_share(source) *
							 (double)governor->sampled_ns;
			/* Its first, fast rates take nothing from the allowance, but are a debt. */
			recorder->context.savings_ns -= tallied.cost_ns + tallied.events_ns -
							recording->cost_ns[source->id];
		} else if (is_paid_for(source)) {
			recording->cost_ns[source->id] = tallied.cost_ns;
			recording->other_cost_ns += tallied.events_ns;
			busiest_cpu->cost_ns[source->id] = tallied.busiest_cpu_ns;
		}
	}
	return all_ns;
}

/* Without samples, the targets are taken to keep one CPU busy. */
static double targets_cpu_ns(const struct recorder *recorder, double elapsed_ns)
{
	return source_peer(recorder_process_source(recorder), SOURCE_CPU)
		       ? (double)recorder->governor.sampled_ns
		       : elapsed_ns;
}

/* What a process earns for its probes, once samples and hooks have had their part. */
static double probe_share(const struct recorder *recorder, double share)
{
	const struct statement *recent = &recorder->governor.recording.recent;
	double left_ns = recent->income_ns;

	vec_for_each(source, &recorder->sources) {
		if (!(*source)->ops->process_cost)
			left_ns -= recent->cost_ns[(*source)->id];
	}
	return share * fmax(left_ns / fmax(recent->income_ns, 1), MIN_PROBES_SHARE);
}

static void settle(struct recorder *recorder, uint64_t time_ns)
{
	struct governor *governor = &recorder->governor;
	double share = budget_share(recorder->context.config->budget_percent);
	double elapsed_ns = (double)(time_ns - MIN(governor->reviewed_ns, time_ns));
	struct statement recording, busiest_cpu = { elapsed_ns, share * elapsed_ns };
	double shared_ns, work_ns;

	table_for_each(struct process, process, &recorder->context.processes) {
		if (process->is_armed)
			settle_process(recorder, process, time_ns);
	}
	recording = governor->probes;
	shared_ns = read_shared(recorder, &recording, &busiest_cpu);
	work_ns = targets_cpu_ns(recorder, elapsed_ns) - shared_ns - governor->probes_ns;
	recording.elapsed_ns = elapsed_ns;
	/* A review can be too short for a sample, so its work can be less than none. */
	recording.income_ns = share * fmax(work_ns, MIN_BUSY_SHARE * elapsed_ns);
	account_settle(&governor->recording, &recording);
	account_settle(&governor->busiest_cpu, &busiest_cpu);
	turns_add(&governor->turns, &recording, &busiest_cpu);
	plan_review(governor,
		    fmin(account_lasts_ns(&governor->recording, &recording),
			 account_lasts_ns(&governor->busiest_cpu, &busiest_cpu)),
		    time_ns);

	recorder->context.probe_share = probe_share(recorder, share);
	recorder->context.savings_ns =
		fmin(fmax(recorder->context.savings_ns + statement_balance_ns(&recording),
			  -MAX_SAVINGS_NS),
		     MAX_SAVINGS_NS);
	governor->delay_ns += shared_ns;
	governor->work_ns += work_ns;
	governor->reviewed_ns = MAX(governor->reviewed_ns, time_ns);
	governor->probes = (struct statement){};
	governor->probes_ns = 0;
	governor->sampled_ns = 0;
}

/*
 * Probes that come off altogether go first, as Python's heap does in its imports. The other cuts
 * mark a source's figures for the whole recording, so they wait until the account is overdrawn by
 * more than a busy moment would bring about.
 */
enum round {
	ROUND_FIRST,
	ROUND_PATIENT,
};

static enum round round_of(const struct source *source)
{
	return source->ops->reduce && source->ops->leeway == LEEWAY_ALL_OR_NOTHING ? ROUND_FIRST
										   : ROUND_PATIENT;
}

/* An account that has credit sets no limit. */
static struct limits limits_of(const struct account *account, const enum leeway *leeways,
			       enum round round)
{
	bool is_overdrawn = account->credit_ns < (round == ROUND_FIRST ? 0 : -PATIENCE_NS);

	return account_limits(account, is_overdrawn ? leeways : (enum leeway[SOURCE_IDS]){});
}

static void cut_process(struct recorder *recorder, struct process *process,
			const enum leeway *leeways, const struct limits *for_all, enum round round)
{
	struct process_ledger *ledger = table_find(&recorder->governor.processes, &process->id);
	struct limits own;

	if (!ledger)
		return;
	own = limits_of(&ledger->account, leeways, round);
	vec_for_each(each, &recorder->sources) {
		enum source_id id = (*each)->id;
		double kept_share =
			account_kept_share(&ledger->account, id, fmin(own.of[id], for_all->of[id]));

		if (!(*each)->ops->reduce || round_of(*each) != round || kept_share >= 1)
			continue;
		(*each)->ops->reduce(*each, process, kept_share);
		/* A cut can take long, and what the old probes cost meanwhile is no new demand. */
		read_probes(recorder, process, ledger, &(struct statement){});
		recorder->governor.probes.cost_ns[id] = 0;
		account_note_cut(&ledger->account, id);
		recorder->wake_ns = 0;
	}
}

static void cut(struct recorder *recorder, const enum leeway *leeways, enum round round)
{
	struct governor *governor = &recorder->governor;
	struct limits for_all = limits_of(&governor->recording, leeways, round);
	struct limits for_cpu = limits_of(&governor->busiest_cpu, leeways, round);

	table_for_each(struct process, process, &recorder->context.processes)
		cut_process(recorder, process, leeways, &for_all, round);
	vec_for_each(each, &recorder->sources) {
		enum source_id id = (*each)->id;
		double kept_share =
			fmin(account_kept_share(&governor->recording, id, for_all.of[id]),
			     account_kept_share(&governor->busiest_cpu, id, for_cpu.of[id]));

		if (round_of(*each) != round || kept_share >= 1)
			continue;
		if ((*each)->ops->set_resting)
			turns_join(&governor->turns, *each, kept_share);
		account_note_cut(&governor->recording, id);
		account_note_cut(&governor->busiest_cpu, id);
	}
}

void governor_review(struct recorder *recorder, uint64_t time_ns)
{
	struct governor *governor = &recorder->governor;
	enum leeway leeways[SOURCE_IDS] = {};

	governor->due_ns = UINT64_MAX;
	find_leeways(recorder, leeways);
	settle(recorder, time_ns);
	turns_take(&governor->turns, &governor->recording, &governor->busiest_cpu, leeways,
		   time_ns);
	cut(recorder, leeways, ROUND_FIRST);
	cut(recorder, leeways, ROUND_PATIENT);
	if (governor->turns.members.count)
		governor->due_ns = MIN(governor->due_ns, governor->turns.due_ns);
}

static void write_slowdown(struct recorder *recorder, uint32_t process,
			   struct process_ledger *ledger, uint64_t time_ns)
{
	if (ledger->delay_ns + ledger->work_ns > 0)
		recorder_write(
			recorder, RECORD_SLOWDOWN, time_ns, process,
			.slowdown = { (uint64_t)ledger->delay_ns, (uint64_t)ledger->work_ns });
	ledger->delay_ns = ledger->work_ns = 0;
}

void governor_end_process(struct recorder *recorder, struct process *process, uint64_t time_ns)
{
	struct process_ledger *ledger;

	if (!process->is_armed)
		return;
	ledger = ledger_of(&recorder->governor, process);
	read_probes(recorder, process, ledger, &(struct statement){});
	write_slowdown(recorder, process->id, ledger, time_ns);
	table_clear(&ledger->threads);
	table_remove(&recorder->governor.processes, ledger);
}

/* Holds, and the switches of followed threads. No cut would lower these, so no account pays. */
static void count_following(struct recorder *recorder, uint64_t time_ns)
{
	struct governor *governor = &recorder->governor;
	uint64_t switches_ns =
		take_delta(recorder->services.switches_cost_ns, &governor->switches_cost_ns);
	uint64_t cost_ns =
		switches_ns + take_delta(recorder->hold.queue.held_ns, &governor->held_ns);
	uint32_t name =
		capture_string(&recorder->services.capture, source_id_name(SOURCE_PROCESSES));

	governor->delay_ns += (double)cost_ns;
	governor->work_ns -= (double)switches_ns;
	if (cost_ns)
		recorder_write(recorder, RECORD_COST, time_ns, 0,
			       .cost = { .source = name, .overhead_ns = cost_ns });
}

void governor_flush(struct recorder *recorder, uint64_t time_ns)
{
	struct governor *governor = &recorder->governor;

	/* Otherwise a review has just been made. */
	if (!recorder->is_active)
		settle(recorder, time_ns);
	count_following(recorder, time_ns);
	table_for_each(struct process_ledger, ledger, &governor->processes)
		write_slowdown(recorder, *(const uint32_t *)table_key(ledger), ledger, time_ns);
	recorder_write(recorder, RECORD_SLOWDOWN, time_ns, 0,
		       .slowdown = { (uint64_t)governor->delay_ns,
				     (uint64_t)fmax(governor->work_ns, 0),
				     (uint64_t)governor->worst_cpu_ns });
	governor->work_ns = fmin(governor->work_ns, 0);
	governor->delay_ns = governor->worst_cpu_ns = 0;
	turns_flush(&governor->turns, time_ns);
}

void governor_cleanup(struct governor *governor)
{
	table_for_each(struct process_ledger, ledger, &governor->processes)
		table_clear(&ledger->threads);
	table_clear(&governor->processes);
	for (enum source_id id = 0; id < SOURCE_IDS; id++)
		vec_free(&governor->tallies[id]);
	vec_free(&governor->turns.members);
}
