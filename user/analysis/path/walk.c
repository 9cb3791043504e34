#include "analysis/path/walk.h"

#include "analysis/path/serving.h"
#include "analysis/path/stages.h"
#include "analysis/path/turns.h"
#include "analysis/profile.h"

#define MAX_CHAIN 64 /* threads, each waiting for the next */

/* What the threads that are waiting for the current one make of its time. */
struct chain {
	uint32_t depth;
	uint32_t asker;
	const struct process_summary *asking_process;
	uint32_t causes;
	enum phase phase;
	bool has_phase; /* the lead's stack has decided it */
	bool is_startup;
	/* The last waiter's own wait, for any time that the current thread cannot explain. */
	struct piece_key wait;
};

/*
 * A thread's time on a CPU is known exactly, and its stacks only from samples. So the time is
 * summed for each state of the chain, and then shared out among the samples that fell in it.
 */
struct run_key {
	struct piece_key piece;
	uint32_t has_phase;
	uint32_t is_unseen; /* the scheduler's records are missing, so only the samples count */
};

struct run {
	uint64_t total_ns;
	uint64_t sampled_ns;
	vec(struct sighting) samples;
};

static void end_slice(struct walk *walk)
{
	const struct slice_in_progress *slice = &walk->slice;
	struct dictionary *dictionary = &walk->profile->dictionary;
	const struct thread_summary *thread = slice->history ? slice->history->thread : NULL;
	uint32_t *name;

	if (!thread)
		return;
	name = table_get(&walk->slice_names, (&(uint64_t[]){ (uintptr_t)thread, slice->kind }),
			 uint32_t);
	if (!*name) {
		scoped(memory) char *text =
			string_printf("%s: %s %u", path_kind_name(slice->kind),
				      dictionary_string(dictionary, thread->name), thread->tid);

		*name = dictionary_add_string(dictionary, text);
	}
	timeline_add_path(
		&walk->profile->timeline,
		(struct slice){ walk->lead->thread, slice->start_ns, slice->end_ns, *name });
}

static void draw(struct walk *walk, const struct piece_key *key, uint64_t from_ns, uint64_t to_ns)
{
	if (!walk->fills_timeline)
		return;
	if (walk->slice.history != key->history || walk->slice.kind != key->kind) {
		end_slice(walk);
		walk->slice = (struct slice_in_progress){ key->history, key->kind, from_ns };
	}
	walk->slice.end_ns = to_ns;
}

static void add_piece(struct walk *walk, const struct piece_key *key, uint64_t from_ns,
		      uint64_t to_ns)
{
	*table_get(&walk->pieces, key, uint64_t) += to_ns - from_ns;
	draw(walk, key, from_ns, to_ns);
}

/* Communication and data come first, as they can be called from within a pass. */
static enum phase phase_of(uint64_t marks)
{
	if (marks & MARK_COLLECTIVE)
		return PHASE_COMMUNICATION;
	if (marks & MARK_DATA_LOADER)
		return PHASE_DATA;
	if (marks & MARK_BACKWARD)
		return PHASE_BACKWARD;
	if (marks & (MARK_FORWARD | MARK_LOSS))
		return PHASE_FORWARD;
	return marks & MARK_OPTIMIZER ? PHASE_OPTIMIZER : PHASE_OTHER;
}

static struct piece_key key_of(struct history *history, const struct chain *chain,
			       enum path_kind kind)
{
	return (struct piece_key){ history,
				   .asker = chain->asker,
				   .causes = chain->causes,
				   .kind = chain->is_startup ? PATH_STARTUP : kind,
				   .phase = chain->phase,
				   .is_asked_here =
					   chain->asking_process == history->thread->process };
}

/* Adds what the thread's own stack shows. */
static struct piece_key with_stack(struct walk *walk, struct piece_key key, uint32_t stack,
				   bool has_phase)
{
	uint64_t marks = stack_marks(walk->facts, stack);

	key.stack = stack;
	key.causes |= (marks & MARK_DATA_LOADER ? FOR_LOADER : 0) |
		      (marks & MARK_COLLECTIVE ? FOR_COLLECTIVE : 0) |
		      (marks & MARK_TEAM ? FOR_TEAM : 0);
	if (!has_phase)
		key.phase = phase_of(marks);
	return key;
}

static void skip_samples(struct history *history, uint64_t time_ns)
{
	while (history->next_sample < history->samples.count &&
	       history->samples.items[history->next_sample].time_ns < time_ns)
		history->next_sample++;
}

static void add_run(struct walk *walk, struct run_key key, uint64_t from_ns, uint64_t to_ns)
{
	struct history *history = key.piece.history;
	struct run *run = table_get(&walk->runs, &key, struct run);
	size_t first;

	skip_samples(history, from_ns);
	first = history->next_sample;
	skip_samples(history, to_ns);
	for (size_t i = first; i < history->next_sample; i++)
		run->sampled_ns += vec_push(&run->samples, history->samples.items[i])->weight_ns;
	run->total_ns += to_ns - from_ns;
	if (key.is_unseen && key.piece.kind == PATH_CPU)
		key.piece.kind = PATH_UNKNOWN;
	draw(walk, &key.piece, from_ns, to_ns);
}

static void share_out(struct walk *walk, const struct run *run)
{
	const struct run_key *key = table_key(run);
	uint64_t shared_ns = key->is_unseen ? MIN(run->sampled_ns, run->total_ns) : run->total_ns;
	uint64_t weight_ns = 0, given_ns = 0;
	struct piece_key rest = key->piece;

	vec_for_each(sample, &run->samples) {
		struct piece_key piece =
			with_stack(walk, key->piece, sample->stack, key->has_phase);
		uint64_t due_ns;

		weight_ns += sample->weight_ns;
		due_ns = (unsigned __int128)shared_ns * weight_ns / MAX(run->sampled_ns, 1);
		/* Samples show these waits even while CUDA's probes rest. */
		if (piece.kind == PATH_CPU &&
		    stack_marks(walk->facts, sample->stack) & MARK_GPU_WAIT)
			piece.kind = PATH_GPU;
		if (stack_is_in_profiler(walk->facts, sample->stack))
			piece.kind = PATH_PROFILER;
		*table_get(&walk->pieces, &piece, uint64_t) += take_delta(due_ns, &given_ns);
	}
	if (key->is_unseen && rest.kind == PATH_CPU)
		rest.kind = PATH_UNKNOWN;
	if (given_ns < run->total_ns)
		*table_get(&walk->pieces, &rest, uint64_t) += run->total_ns - given_ns;
}

static void walk_running(struct walk *walk, struct history *history, const struct chain *chain,
			 bool is_unseen, uint64_t from_ns, uint64_t to_ns)
{
	while (from_ns < to_ns) {
		uint64_t until_ns = to_ns;
		const struct span *pause = span_at(&history->pauses, from_ns, &until_ns);
		struct piece_key key =
			key_of(history, chain,
			       pause && pause->kind == SPAN_GPU_WAIT ? PATH_GPU : PATH_CPU);

		if (pause && pause->kind == SPAN_COLLECTION && !chain->is_startup) {
			key.causes |= FOR_COLLECTION;
			walk->collections += until_ns == pause->end_ns;
			walk->max_collection_ns =
				MAX(walk->max_collection_ns, pause->end_ns - pause->start_ns);
		}
		add_run(walk, (struct run_key){ key, chain->has_phase, is_unseen && !pause },
			from_ns, until_ns);
		from_ns = until_ns;
	}
}

/* A thread that waits for a CPU is where it has just blocked, or about where it was last sampled.
 */
static uint32_t last_stack(struct history *history, const struct interval *interval,
			   uint64_t time_ns)
{
	if (interval && interval > history->intervals.items && interval[-1].stack)
		return interval[-1].stack;
	skip_samples(history, time_ns);
	return history->next_sample ? history->samples.items[history->next_sample - 1].stack : 0;
}

static enum path_kind kind_of_wait(const struct history *history, const struct interval *wait,
				   uint32_t causes)
{
	static const enum path_kind kinds[WAIT_REASONS] = {
		[WAIT_OTHER] = PATH_OTHER, [WAIT_SLEEP] = PATH_SLEEP,	  [WAIT_LOCK] = PATH_LOCK,
		[WAIT_DISK] = PATH_DISK,   [WAIT_NETWORK] = PATH_NETWORK, [WAIT_PIPE] = PATH_PIPE,
		[WAIT_CHILD] = PATH_OTHER, [WAIT_GPU] = PATH_GPU,
	};

	/* Of two ranks, one has accepted the other's connection, but neither is a server. */
	if (!(causes & FOR_COLLECTIVE) && serving_is_idle(history, wait))
		return PATH_IDLE;
	return wait->party ? PATH_NETWORK : kinds[wait->reason];
}

/* It may be for a user, a signal or a first request. One for a device is the program's own. */
static bool is_cut(const struct history *history, const struct interval *wait)
{
	return (wait == history->intervals.items || wait == vec_last(&history->intervals)) &&
	       !wait->waker && !wait->party && wait->reason != WAIT_DISK &&
	       wait->reason != WAIT_GPU;
}

static uint32_t causes_of_wait(struct walk *walk, const struct history *history,
			       const struct interval *wait)
{
	enum wait_kind kind = wait->reason == WAIT_LOCK
				      ? wait_kind_of(&walk->profile->waits.marker, wait->stack)
				      : KIND_UNKNOWN;

	if (is_cut(history, wait))
		return FOR_CUT_WAIT;
	if (kind == KIND_GIL)
		return FOR_GIL;
	return (kind == KIND_CONTENTION ? FOR_CONTENDED_LOCK : 0) |
	       (stack_own_line(walk->facts, wait->stack).is_in_event_loop ? FOR_BLOCKED_LOOP : 0);
}

static void walk_thread(struct walk *walk, struct history *history, const struct chain *chain,
			uint64_t from_ns, uint64_t to_ns);

static bool can_follow(const struct history *history, const struct chain *chain)
{
	return history && !history->is_waiting && chain->depth < MAX_CHAIN &&
	       (history->intervals.count || history->samples.count);
}

/* The time of `wait` goes to what `next` did meanwhile. */
/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_CHAIN deep */
static void follow(struct walk *walk, struct history *next, struct chain chain,
		   struct piece_key wait, uint64_t from_ns, uint64_t to_ns)
{
	if (!can_follow(next, &chain)) {
		add_piece(walk, &wait, from_ns, to_ns);
		return;
	}
	if (wait.stack && stack_own_line(walk->facts, wait.stack).ownership >=
				  stack_own_line(walk->facts, chain.asker).ownership) {
		chain.asker = wait.stack;
		chain.asking_process = wait.history->thread->process;
	}
	chain.depth++;
	chain.causes = wait.causes;
	chain.phase = wait.phase;
	chain.has_phase |= wait.phase != PHASE_OTHER;
	chain.wait = wait;
	wait.history->is_waiting = true;
	walk_thread(walk, next, &chain, from_ns, to_ns);
	wait.history->is_waiting = false;
}

/*
 * A server is idle only while none of its threads is at work on a request. The wait may be the
 * lead's own, or that of the listener which hands it its next.
 */
/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_CHAIN deep */
static void walk_idle(struct walk *walk, const struct chain *chain, struct piece_key wait,
		      uint64_t from_ns, uint64_t to_ns)
{
	struct chain unasked = *chain;

	unasked.asker = wait.stack = 0;
	while (from_ns < to_ns) {
		uint64_t until_ns = to_ns;
		const struct span *busy = span_at(&walk->serving, from_ns, &until_ns);

		follow(walk, busy ? busy->to : NULL, unasked, wait, from_ns, until_ns);
		from_ns = until_ns;
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_CHAIN deep */
static void walk_wait(struct walk *walk, struct history *history, const struct chain *chain,
		      const struct interval *wait, uint64_t from_ns, uint64_t to_ns)
{
	struct piece_key key =
		with_stack(walk, key_of(history, chain, PATH_OTHER), wait->stack, chain->has_phase);

	if (!chain->is_startup)
		key.kind = kind_of_wait(history, wait, key.causes);
	/* It waits to be given work by a thread that is waiting itself, so that wait stands. */
	if (chain->depth && wait->waker && wait->waker->is_waiting) {
		add_piece(walk, &chain->wait, from_ns, to_ns);
	} else if (key.kind == PATH_IDLE) {
		walk_idle(walk, chain, key, from_ns, to_ns);
	} else {
		key.causes |= causes_of_wait(walk, history, wait);
		follow(walk, wait->waker == history ? NULL : wait->waker, *chain, key, from_ns,
		       to_ns);
	}
}

/*
 * A new program is held before its first instruction, until the probes are in. So is an agent's
 * command, whose process is known only from its exec. A thread that was there before opscope
 * attached has been stopped by something else.
 */
static bool may_be_held(const struct walk *walk, const struct history *history)
{
	const struct process_summary *process = history->thread->process;
	bool is_new = process->start_ns > walk->profile->origins.items[process->origin].start_ns;

	return !history->next_sample &&
	       (history->creator || is_new || profile_is_of_command(walk->profile));
}

/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_CHAIN deep */
static void walk_interval(struct walk *walk, struct history *history, const struct chain *chain,
			  const struct interval *interval, uint64_t from_ns, uint64_t to_ns)
{
	struct piece_key key;

	if (interval->state == THREAD_BLOCKED) {
		walk_wait(walk, history, chain, interval, from_ns, to_ns);
		return;
	}
	if (interval->state == THREAD_RUNNING || interval->state == THREAD_UNSEEN) {
		walk_running(walk, history, chain, interval->state == THREAD_UNSEEN, from_ns,
			     to_ns);
		return;
	}
	key = key_of(history, chain,
		     interval->state == THREAD_RUNNABLE ? PATH_RUNQUEUE : PATH_OTHER);
	if (key.kind != PATH_STARTUP || !key.asker)
		key = with_stack(walk, key, last_stack(history, interval, from_ns),
				 chain->has_phase);
	key.party = interval->party;
	if (interval->party == PARTY_RECORDER ||
	    (interval->state == THREAD_STOPPED && may_be_held(walk, history)))
		key.kind = PATH_PROFILER;
	add_piece(walk, &key, from_ns, to_ns);
}

/* The interval that holds at that time, or NULL past the last. *until_ns is lowered to its end. */
static const struct interval *interval_at(struct history *history, uint64_t time_ns,
					  uint64_t *until_ns)
{
	for (; history->next_interval < history->intervals.count; history->next_interval++) {
		const struct interval *interval = &history->intervals.items[history->next_interval];

		if (interval->end_ns > time_ns) {
			*until_ns = MIN(*until_ns, interval->end_ns);
			return interval;
		}
	}
	return NULL;
}

/* The chain, with what holds for this thread at that time. */
static struct chain chain_at(const struct walk *walk, const struct history *history,
			     struct chain chain, uint64_t time_ns, uint64_t *until_ns)
{
	const struct steps *steps = &walk->profile->steps;
	const struct span *stage = span_at(&history->stages, time_ns, until_ns);
	const struct span *idle =
		history->gpu ? span_at(&history->gpu->starved, time_ns, until_ns) : NULL;

	if (idle)
		chain.causes |= idle->gpu.causes;
	if (stage && stage->kind == SPAN_LATER_COMPILATION &&
	    stage->site->builds >= MIN_RECOMPILATIONS)
		chain.causes |= FOR_RECOMPILATION;
	else if (stage && !(chain.causes & FOR_RECOMPILATION))
		chain.is_startup = true;
	if (!chain.depth)
		chain.causes |= turns_cause_at(walk->rests, time_ns, until_ns);
	/* A launcher only starts the ranks, and polls until they have ended. */
	chain.is_startup |=
		walk->lead->thread->process->rank && !history->thread->process->rank &&
		(time_ns < walk->lead->start_ns || time_ns >= history_end_ns(walk->lead));
	if (!chain.depth &&
	    !span_at(&(span_vec){ &(struct span){ steps->from_ns, steps->to_ns }, 1 }, time_ns,
		     until_ns)) {
		chain.phase = PHASE_NONE;
		chain.has_phase = true;
	}
	return chain;
}

/* Before a thread began, the time is that of the thread that was yet to start it. */
/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_CHAIN deep */
static void walk_unborn(struct walk *walk, struct history *history, struct chain chain,
			uint64_t from_ns, uint64_t to_ns)
{
	if (!can_follow(history->creator, &chain)) {
		add_piece(walk, &chain.wait, from_ns, to_ns);
		return;
	}
	chain.depth++;
	walk_thread(walk, history->creator, &chain, from_ns, to_ns);
}

/* The time goes to what the GPU was running, at the stack that launched it. */
static void walk_gpu(struct walk *walk, struct history *history, const struct chain *chain,
		     uint64_t from_ns, uint64_t to_ns)
{
	while (from_ns < to_ns) {
		uint64_t until_ns = to_ns;
		const struct span *work = gpu_running_at(history->gpu, from_ns, &until_ns);
		struct piece_key key = with_stack(walk, key_of(history, chain, PATH_GPU),
						  work ? work->gpu.stack : 0, chain->has_phase);

		key.causes |= work ? FOR_GPU_WORK | work->gpu.causes : 0;
		if (key.causes & FOR_EXPOSED_COMMUNICATION && key.phase != PHASE_NONE)
			key.phase = PHASE_COMMUNICATION;
		add_piece(walk, &key, from_ns, until_ns);
		from_ns = until_ns;
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_CHAIN deep */
static void walk_moment(struct walk *walk, struct history *history, struct chain chain,
			uint64_t from_ns, uint64_t *until_ns)
{
	const struct span *handover = span_at(&history->handovers, from_ns, until_ns);
	const struct span *hold = span_at(&history->gpu_holds, from_ns, until_ns);
	const struct interval *interval = interval_at(history, from_ns, until_ns);
	struct piece_key key;

	if (handover && can_follow(handover->to, &chain)) {
		key = with_stack(walk, key_of(history, &chain, PATH_NETWORK),
				 interval && interval->stack
					 ? interval->stack
					 : last_stack(history, interval, from_ns),
				 chain.has_phase);
		key.causes |= FOR_COLLECTIVE;
		key.phase = chain.has_phase ? chain.phase : PHASE_COMMUNICATION;
		follow(walk, handover->to, chain, key, from_ns, *until_ns);
	} else if (hold) {
		walk_gpu(walk, history, &chain, from_ns, *until_ns);
	} else if (interval) {
		walk_interval(walk, history, &chain, interval, from_ns, *until_ns);
	} else {
		/* A process wakes its parent at the very end of its exit, past its last record. */
		chain.is_startup |= history->intervals.count && history->thread->process->has_ended;
		walk_running(walk, history, &chain, true, from_ns, *until_ns);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_CHAIN deep */
static void walk_thread(struct walk *walk, struct history *history, const struct chain *chain,
			uint64_t from_ns, uint64_t to_ns)
{
	if (from_ns < history->start_ns) {
		walk_unborn(walk, history, *chain, from_ns, MIN(history->start_ns, to_ns));
		from_ns = history->start_ns;
	}
	while (from_ns < to_ns) {
		uint64_t until_ns = to_ns;
		struct chain now = chain_at(walk, history, *chain, from_ns, &until_ns);

		walk_moment(walk, history, now, from_ns, &until_ns);
		from_ns = until_ns;
	}
}

/* A recording of one command ends with it, so all of the time after its last record is its exit. */
static uint64_t followed_until_ns(const struct profile *profile, const struct history *history,
				  const struct history *root)
{
	const struct process_summary *process = history->thread->process;

	if (!process->has_ended || (history == root && profile->origins.count == 1))
		return profile->duration_ns;
	/* The history may have been moved to another host's clock. */
	return MIN(MAX(process->end_ns, history_end_ns(history)), profile->duration_ns);
}

void walk_run(struct walk *walk, struct history *root)
{
	const struct profile *profile = walk->profile;
	struct history *lead = walk->lead;
	/* Nothing leads before the lead's host is recorded, or after its process has ended. */
	struct chain chain = { .phase = PHASE_OTHER,
			       .wait = { lead, .causes = FOR_CUT_WAIT, .kind = PATH_UNKNOWN,
					 .phase = PHASE_NONE } };
	bool has_heir = root && root != lead && lead->intervals.count &&
			root->thread->process->origin == lead->thread->process->origin;
	uint64_t lead_end_ns = has_heir ? MIN(history_end_ns(lead), profile->duration_ns)
					: followed_until_ns(profile, lead, root);
	uint64_t end_ns =
		has_heir ? MAX(followed_until_ns(profile, root, root), lead_end_ns) : lead_end_ns;

	vec_for_each(history, &profile->histories.all)
		(*history)->next_interval = (*history)->next_sample = 0;
	walk->rests =
		coverage_rests(&profile->coverage, SOURCE_SCHED, lead->thread->process->origin, 0);
	walk->serving = serving_find(&profile->histories, lead);
	walk_thread(walk, lead, &chain, 0, lead_end_ns);
	if (has_heir)
		walk_thread(walk, root, &chain, lead_end_ns, end_ns);
	if (end_ns < profile->duration_ns)
		add_piece(walk, &chain.wait, end_ns, profile->duration_ns);
	end_slice(walk);
	table_for_each(const struct run, run, &walk->runs)
		share_out(walk, run);
	turns_fill_rests(&walk->pieces);
}

void walk_cleanup(struct walk *walk)
{
	table_for_each(struct run, run, &walk->runs)
		vec_free(&run->samples);
	table_clear(&walk->runs);
	table_clear(&walk->pieces);
	table_clear(&walk->slice_names);
	vec_free(&walk->serving);
}
