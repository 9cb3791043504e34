/*
 * A hang: nothing in the job has made progress for a while, and what its threads wait for is one
 * another. A job that is waiting for a client, a timer or a device looks just as still, so most of
 * this file is about telling those apart. docs/stuck.md has the rules in words.
 */
#include "analysis/findings/findings.h"
#include "analysis/labels.h"
#include "analysis/path/stack_facts.h"
#include "analysis/stacks/places.h"

#define MIN_STALL_NS NS_PER_S
/* A job that has come out of a wait before is given this many times as long for the same one. */
#define PATIENCE 3
/* A thread that wakes for a timeout, and is on a CPU for longer than these, has done some work. */
#define MAX_TICK_NS (5 * NS_PER_MS)
#define MAX_TICKING_SHARE 0.05
/* A command that is killed, or whose wait times out, takes a moment to exit. */
#define EXITING_NS NS_PER_S
#define MAX_LINES 16

enum stance {
	STANCE_STUCK,	 /* on a lock, a pipe or a collective */
	STANCE_JOINING,	 /* it waits for a thread or a child, which is the one to look at */
	STANCE_TICKING,	 /* its waits time out, again and again */
	STANCE_SLEEPING, /* it will go on by itself */
	STANCE_SERVING,	 /* it waits for a request, or for a peer that may be outside of the job */
	STANCE_UNCLEAR,	 /* it polls, or is stopped, or has no stack */
};

struct waiter {
	const struct history *history;
	const struct interval *wait; /* its last */
	enum stance stance;
	enum wait_kind kind;
	struct own_line line;
	uint64_t marks;
	bool is_main;
};

struct stall {
	const struct profile *profile;
	struct stack_facts facts;
	struct marker marker;
	uint64_t from_ns;
	uint64_t to_ns;
	vec(struct waiter) waiters;
	bool has_ranks;
	bool has_collectives;
};

static void stall_cleanup(struct stall *stall)
{
	stack_facts_cleanup(&stall->facts);
	marker_cleanup(&stall->marker);
	vec_free(&stall->waiters);
}

static uint64_t length_ns(const struct history *history, const struct interval *interval)
{
	return interval->end_ns - interval_start_ns(history, interval);
}

static bool is_main(const struct history *history)
{
	return history->thread->tid == history->thread->process->pid;
}

/* The recordings of several hosts end at different times. */
static uint64_t seen_until_ns(const struct stall *stall, const struct history *history)
{
	const struct profile *profile = stall->profile;
	uint32_t origin = history->thread->process->origin;

	return profile->origins.count > 1 && origin < profile->origins.count
		       ? MIN(stall->to_ns, profile->origins.items[origin].aligned_end_ns)
		       : stall->to_ns;
}

/* The interval that the stall ends in, or NULL if the thread was not there then. */
static const struct interval *last_interval(const struct stall *stall,
					    const struct history *history)
{
	uint64_t until_ns = seen_until_ns(stall, history);
	size_t ended = vec_count_until(&history->intervals, end_ns, until_ns - 1);

	return ended < history->intervals.count && history->start_ns < until_ns
		       ? &history->intervals.items[ended]
		       : NULL;
}

static bool is_for_gil(struct stall *stall, const struct interval *wait)
{
	return wait->reason == WAIT_LOCK && wait_kind_of(&stall->marker, wait->stack) == KIND_GIL;
}

/* Whether the C library's function that waits has this word in its name. */
static bool is_in_call(const struct stall *stall, const struct interval *wait, const char *word)
{
	const struct dictionary *dictionary = stall->facts.dictionary;
	uint32_t top = dictionary_top(dictionary, wait->stack)->function;
	uint32_t entry =
		dictionary_top(dictionary, place_libc_entry(dictionary, wait->stack))->function;

	return strstr(dictionary_string(dictionary, top), word) ||
	       strstr(dictionary_string(dictionary, entry), word);
}

static bool is_on_full_pipe(const struct stall *stall, const struct interval *wait)
{
	return wait->reason == WAIT_PIPE && is_in_call(stall, wait, "write");
}

/* Libraries' threads also wake each other, to check on their peers, and that is no progress. */
static bool brought_work(struct stall *stall, const struct history *history,
			 const struct interval *wait)
{
	if (wait->reason == WAIT_GPU || wait->reason == WAIT_CHILD)
		return true;
	if (is_for_gil(stall, wait) ||
	    (wait->stack && !is_main(history) &&
	     stack_own_line(&stall->facts, wait->stack).ownership < OWNS_NATIVE_LINE))
		return false;
	if (wait->waker || wait->reason == WAIT_DISK)
		return true;
	if (wait->reason == WAIT_PIPE || wait->reason == WAIT_NETWORK)
		return !is_in_call(stall, wait, "poll");
	return wait->reason == WAIT_OTHER && wait->party;
}

/* When the thread last made progress, which to start and to end are too. */
static uint64_t last_progress_ns(struct stall *stall, const struct history *history)
{
	const struct interval *last = last_interval(stall, history);
	uint64_t turn_ns = 0, turn_end_ns = seen_until_ns(stall, history), ran_ns = 0;

	if (!last)
		return history->start_ns < stall->to_ns ? history_end_ns(history) : 0;
	for (size_t i = last - history->intervals.items + 1; i-- > 0;) {
		const struct interval *interval = &history->intervals.items[i];
		uint64_t start_ns = interval_start_ns(history, interval);
		uint64_t spent_ns = MIN(interval->end_ns, stall->to_ns) - start_ns;

		if (interval->state == THREAD_RUNNING || interval->state == THREAD_UNSEEN) {
			turn_ns += spent_ns;
			ran_ns += spent_ns;
		}
		if (turn_ns > MAX_TICK_NS ||
		    (double)ran_ns >
			    MAX_TICKING_SHARE * (double)MAX(stall->to_ns - start_ns, NS_PER_S))
			return turn_end_ns;
		if (interval->state != THREAD_BLOCKED)
			continue;
		if (interval != last && brought_work(stall, history, interval))
			return turn_end_ns;
		turn_end_ns = start_ns;
		turn_ns = 0;
	}
	return history->start_ns;
}

/* As in Event.wait(60), where nothing but the wait lies under the program's line. */
static bool is_timed_pause(const struct stall *stall, const struct waiter *waiter)
{
	const struct dictionary *dictionary = stall->facts.dictionary;

	if (!waiter->history->has_timeout || waiter->kind != KIND_IDLE)
		return false;
	for (uint32_t stack = waiter->wait->stack;
	     stack && dictionary->stacks.items[stack].frame != waiter->line.frame;
	     stack = dictionary_caller(dictionary, stack)) {
		if (dictionary_top(dictionary, stack)->kind == FRAME_PYTHON &&
		    !rules_top_has(dictionary, stack, MARK_IDLES))
			return false;
	}
	return true;
}

static enum stance stance_of(const struct stall *stall, const struct waiter *waiter)
{
	const struct interval *wait = waiter->wait;
	bool has_woken = false;

	if (!wait || !wait->stack)
		return STANCE_UNCLEAR;
	for (const struct interval *earlier = wait;
	     earlier > waiter->history->intervals.items && earlier[-1].end_ns > stall->from_ns;
	     earlier--)
		has_woken |=
			earlier[-1].state == THREAD_BLOCKED && earlier[-1].stack == wait->stack;
	if (waiter->marks & MARK_COLLECTIVE && waiter->line.ownership)
		return STANCE_STUCK;
	if (wait->reason == WAIT_CHILD ||
	    stack_waits_for_others(stall->facts.dictionary, wait->stack))
		return STANCE_JOINING;
	if (wait->party == PARTY_CLIENT || wait->reason == WAIT_NETWORK)
		return STANCE_SERVING;
	if (wait->reason == WAIT_PIPE && !is_on_full_pipe(stall, wait) &&
	    stall->profile->tasks.processes.count == 1)
		return STANCE_SERVING;
	if (has_woken && !(waiter->marks & MARK_DATA_LOADER))
		return STANCE_TICKING;
	if (wait->reason == WAIT_SLEEP || wait->reason == WAIT_DISK || wait->reason == WAIT_GPU ||
	    is_timed_pause(stall, waiter))
		return STANCE_SLEEPING;
	return wait->reason == WAIT_OTHER ? STANCE_UNCLEAR : STANCE_STUCK;
}

/* A thread that has timed out can be between two waits at the end, or in one with no stack yet. */
static const struct interval *last_wait(struct stall *stall, const struct history *history,
					const struct interval *last)
{
	for (size_t i = last - history->intervals.items + 1; i-- > 0;) {
		const struct interval *wait = &history->intervals.items[i];

		if (wait->end_ns <= stall->from_ns || wait->state == THREAD_STOPPED)
			break;
		if (wait->state == THREAD_BLOCKED && wait->stack && !is_for_gil(stall, wait))
			return wait;
	}
	return last->state == THREAD_BLOCKED ? last : NULL;
}

static void add_waiter(struct stall *stall, const struct history *history,
		       const struct interval *last)
{
	struct waiter waiter = { history, last_wait(stall, history, last),
				 .is_main = is_main(history) };
	uint32_t stack = waiter.wait ? waiter.wait->stack : 0;

	waiter.line = stack_own_line(&stall->facts, stack);
	waiter.marks = marker_of_stack(&stall->marker, stack);
	if (stack && waiter.wait->reason == WAIT_LOCK)
		waiter.kind = wait_kind_of(&stall->marker, stack);
	waiter.stance = stance_of(stall, &waiter);
	stall->has_ranks |= history->thread->process->rank != 0;
	stall->has_collectives |= (waiter.marks & MARK_COLLECTIVE) != 0;
	vec_push(&stall->waiters, waiter);
}

/* Returns false if there is none that every recording has seen. */
static bool find_stall(struct stall *stall)
{
	const struct histories *histories = &stall->profile->histories;
	uint64_t until_ns = stall->to_ns;

	vec_for_each(history, &histories->all) {
		uint64_t progress_ns = last_progress_ns(stall, *history);

		stall->from_ns = MAX(stall->from_ns, progress_ns);
		until_ns = MIN(until_ns, seen_until_ns(stall, *history));
	}
	if (stall->from_ns + MIN_STALL_NS > until_ns)
		return false;
	vec_for_each(history, &histories->all) {
		const struct interval *last = last_interval(stall, *history);

		if (last)
			add_waiter(stall, *history, last);
	}
	return true;
}

/* The other threads are libraries' pools and watchdogs, which wait all day in a healthy job too. */
static bool is_programs(const struct waiter *waiter)
{
	return waiter->is_main || waiter->line.ownership >= OWNS_NATIVE_LINE;
}

static bool is_stuck(const struct stall *stall, const struct waiter *waiter)
{
	return waiter->stance == STANCE_STUCK &&
	       (waiter->kind == KIND_CONTENTION || waiter->kind == KIND_GIL ||
		is_on_full_pipe(stall, waiter->wait) ||
		(is_programs(waiter) && waiter->line.ownership));
}

static uint32_t frame_of(const struct stall *stall, const struct waiter *waiter)
{
	return waiter->line.frame ?: place_frame(stall->facts.dictionary, waiter->wait->stack);
}

/* Which stances the job has, as bits. Those of a launcher of ranks say nothing of the ranks. */
struct stances {
	uint32_t of_main;
	uint32_t of_program;
};

static struct stances stances_of(const struct stall *stall)
{
	bool is_distributed = stall->has_ranks || stall->has_collectives;
	struct stances stances = {};

	vec_for_each(waiter, &stall->waiters) {
		/* A server can listen in a library's thread, but so does each rank for its peers.
		 */
		bool listens = waiter->stance == STANCE_SERVING &&
			       waiter->wait->party == PARTY_CLIENT &&
			       (!is_distributed || waiter->line.ownership);

		if (stall->has_ranks && !waiter->history->thread->process->rank &&
		    !(listens && is_programs(waiter)))
			continue;
		if (waiter->is_main)
			stances.of_main |= 1 << waiter->stance;
		if (is_programs(waiter) || listens)
			stances.of_program |= 1 << waiter->stance;
	}
	return stances;
}

/*
 * Two threads of a process that are stuck on locks at different lines. Where the stacks do not tell
 * a lock from a semaphore, a server's threads may only be waiting for work.
 */
static bool has_deadlock(const struct stall *stall, bool is_server)
{
	scoped(table) struct table first_lines = {};

	vec_for_each(waiter, &stall->waiters) {
		uint32_t *first;

		if (!is_stuck(stall, waiter) || waiter->wait->reason != WAIT_LOCK ||
		    waiter->kind == KIND_IDLE ||
		    (waiter->kind == KIND_UNKNOWN &&
		     (is_server || waiter->line.ownership != OWNS_PYTHON_LINE)))
			continue;
		first = table_get(&first_lines, &waiter->history->thread->process->id, uint32_t);
		if (*first && *first != frame_of(stall, waiter))
			return true;
		*first = frame_of(stall, waiter);
	}
	return false;
}

/* Whether the thread has come out of about as long a wait at that stack before. */
static bool is_usual(const struct stall *stall, const struct waiter *waiter)
{
	const struct history *history = waiter->history;

	for (const struct interval *wait = history->intervals.items;
	     wait < waiter->wait && wait->end_ns <= stall->from_ns; wait++) {
		if (wait->stack == waiter->wait->stack &&
		    PATIENCE * length_ns(history, wait) > stall->to_ns - stall->from_ns)
			return true;
	}
	return false;
}

static bool is_hang(const struct stall *stall)
{
	const uint32_t held = 1 << STANCE_STUCK | 1 << STANCE_JOINING;
	struct stances stances = stances_of(stall);
	bool has_stuck = false, has_stuck_collective = false;

	vec_for_each(waiter, &stall->waiters) {
		if (!is_stuck(stall, waiter))
			continue;
		if (is_usual(stall, waiter))
			return false;
		has_stuck = true;
		has_stuck_collective |= (waiter->marks & MARK_COLLECTIVE) != 0;
	}
	if (has_deadlock(stall, stances.of_program & 1 << STANCE_SERVING))
		return true;
	if (stances.of_program & (1 << STANCE_SERVING | 1 << STANCE_SLEEPING))
		return false;
	return has_stuck_collective ||
	       (has_stuck && stances.of_main && !(stances.of_main & ~held) &&
		!(stances.of_program & 1 << STANCE_UNCLEAR));
}

static const char *words_of(const struct waiter *waiter)
{
	if (waiter->stance == STANCE_JOINING)
		return "waiting for others to end";
	if (waiter->marks & MARK_COLLECTIVE)
		return "waiting for other ranks";
	if (waiter->wait->reason == WAIT_PIPE)
		return "stuck on a pipe";
	if (waiter->kind == KIND_GIL)
		return "stuck waiting for the GIL";
	return waiter->kind == KIND_IDLE ? "stuck on a queue or a condition" : "stuck on a lock";
}

static uint32_t rank_of(const struct waiter *waiter)
{
	return waiter->history->thread->process->rank;
}

struct stuck_line {
	const struct waiter *first;
	uint64_t threads;
};

static void offer_line(finding_vec *findings, struct stall *stall, const struct stuck_line *line)
{
	const struct profile *profile = stall->profile;
	const struct waiter *waiter = line->first;
	uint32_t stack = waiter->wait->stack;
	double stall_ns = (double)(stall->to_ns - stall->from_ns);
	struct finding finding = {
		.type = FINDING_HANG,
		.status = MAX(STATUS_ESTIMATED, profile_source(profile, SOURCE_SCHED)->status),
		.share = stall_ns / (double)profile->duration_ns,
		.gain_ns = stall_ns,
		.stack = profile->options.keeps_all_frames
				 ? stack
				 : folding_apply(stall->facts.folding, stall->facts.dictionary,
						 stack),
		.frame = frame_of(stall, waiter),
		.process = waiter->history->thread->process,
	};
	scoped(memory) char *place =
		label_frame(profile, &profile->dictionary.frames.items[finding.frame], true);
	scoped(memory) char *whose = label_process(profile, finding.process);
	scoped(memory) char *others = string_printf("; %lu threads are there", line->threads);

	FINDING_EVIDENCE(&finding, { "stalled_ns", stall_ns },
			 { "threads", (double)line->threads });
	findings_offer(findings, finding, "No progress for %s: %s at %s, in %s%s",
		       figure_duration(stall->to_ns - stall->from_ns).text, words_of(waiter), place,
		       whose, line->threads > 1 ? others : "");
}

/* An idle helper is none, though it may have the line that forked it. */
static bool is_in_own_join(const struct waiter *waiter)
{
	return waiter->stance == STANCE_JOINING && waiter->line.ownership >= OWNS_NATIVE_LINE &&
	       (waiter->kind == KIND_IDLE || waiter->wait->reason == WAIT_CHILD);
}

/* One finding for each line. The joins come last, as they only follow from the others. */
static void offer_lines(finding_vec *findings, struct stall *stall)
{
	scoped(table) struct table lines = {};

	for (enum stance stance = STANCE_STUCK; stance <= STANCE_JOINING; stance++) {
		vec_for_each(waiter, &stall->waiters) {
			uint32_t frame;
			struct stuck_line *line;

			if (waiter->stance != stance ||
			    !(is_stuck(stall, waiter) || is_in_own_join(waiter)))
				continue;
			frame = frame_of(stall, waiter);
			if (table_count(&lines) == MAX_LINES && !table_find(&lines, &frame))
				continue;
			line = table_get(&lines, &frame, struct stuck_line);
			if (!line->first || rank_of(waiter) < rank_of(line->first))
				line->first = waiter;
			line->threads++;
		}
	}
	table_for_each(const struct stuck_line, line, &lines)
		offer_line(findings, stall, line);
}

/* What a part of the job, or of the time, leaves out may be just what the rest is waiting for. */
static bool has_whole_job(const struct profile *profile)
{
	return profile_is_complete(profile) && profile->path.status < STATUS_UNAVAILABLE &&
	       profile->tasks.selection == ALL_TARGETS && !profile->options.to_ns &&
	       !profile_source(profile, SOURCE_SCHED)->lost_events;
}

static bool look_until(finding_vec *findings, const struct profile *profile, uint64_t to_ns)
{
	/* Folding a stack only adds to these two, as to a cache. */
	struct profile *caches = (struct profile *)profile;
	scoped(stall) struct stall stall = {
		.profile = profile,
		.facts = stack_facts_begin(&caches->dictionary, &caches->folding),
		.marker = { WAIT_KIND_MARKS | MARK_COLLECTIVE | MARK_DATA_LOADER,
			    &profile->dictionary },
		.to_ns = to_ns,
	};

	if (!find_stall(&stall) || !is_hang(&stall))
		return false;
	offer_lines(findings, &stall);
	return true;
}

/* A host whose clock is ahead makes the profile longer than what was seen. */
static uint64_t last_seen_ns(const struct profile *profile)
{
	uint64_t end_ns = 0;

	if (profile->origins.count < 2)
		return profile->duration_ns;
	vec_for_each(origin, &profile->origins)
		end_ns = MAX(end_ns, origin->aligned_end_ns);
	return MIN(end_ns, profile->duration_ns);
}

void findings_look_for_hang(finding_vec *findings, const struct profile *profile)
{
	uint64_t end_ns = last_seen_ns(profile);

	if (!has_whole_job(profile) || end_ns < MIN_STALL_NS ||
	    look_until(findings, profile, end_ns))
		return;
	if (profile->has_command_failed && end_ns > EXITING_NS)
		look_until(findings, profile, end_ns - EXITING_NS);
}
