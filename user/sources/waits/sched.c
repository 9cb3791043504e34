/* The scheduler: each thread's time by state. The kernel keeps the totals, and this copies them. */
#include <bpf/bpf.h>
#include <xxhash.h>

#include "sched_maps.h"
#include "sources/source.h"
#include "sources/waits/blocked.h"
#include "sources/waits/last_waits.h"
#include "sources/waits/sched_hooks.h"
#include "stacks/unwind/unwinder.h"

#include "sched.skel.h"

#define STACKS_PER_BUDGET_PERCENT 30 /* a second */
#define THREADS_PER_CPU 256
#define LOCK_SHIFT 22 /* leaves a number of six bytes in a capture */

/* A clock that was started from /proc, for a thread that had just gone, ends with its program. */
struct cutoff {
	uint64_t time_ns;
	uint32_t surviving_tid; /* the one that an exec leaves */
};

struct sched_source {
	struct source base;
	struct sched_bpf *bpf;
	int threads;
	struct table written; /* a struct thread_clock, by struct thread_key */
	struct table cutoffs; /* by process id */
	uint64_t salt;
	struct last_waits last_waits;
};

/* Each process of a job can start a thread for every CPU, in each of several pools. */
static int max_threads(void)
{
	return MAX(SCHED_MAX_THREADS, THREADS_PER_CPU * (int)sysconf(_SC_NPROCESSORS_ONLN));
}

static int sched_load(struct source *source, struct error *err)
{
	struct sched_source *sched = (void *)source;
	int result;

	arc4random_buf(&sched->salt, sizeof(sched->salt));
	sched->bpf = source_open_object(source, sched);
	bpf_map__set_max_entries(sched->bpf->maps.threads, max_threads());
	bpf_map__set_max_entries(sched->bpf->maps.identities, max_threads());
	sched->bpf->rodata->stack_quota_ns =
		config_quota_ns(source->context->config, STACKS_PER_BUDGET_PERCENT);
	result = sched_hooks_choose(source, sched->bpf, err) ?: source_load_object(source, err);
	sched->threads = bpf_map__fd(sched->bpf->maps.threads);
	if (!result)
		last_waits_load(&sched->last_waits, source);
	return result;
}

static void read_kernel_totals(pid_t pid, pid_t tid, struct thread_clock *clock)
{
	struct proc_schedstat times = proc_read_schedstat(pid, tid);

	clock->runtime_ns = times.runtime_ns;
	clock->run_delay_ns = times.run_delay_ns;
}

/* With the id of its call, the wait gets a stack as that returns, like any other. */
static void begin_wait(const struct sched_source *sched, pid_t pid, pid_t tid,
		       struct thread_clock *clock)
{
	struct blocked_call call = blocked_call_of(pid, tid);

	clock->reason = blocked_reason(pid, tid, &call, &sched->base.context->features.gpu_majors,
				       &clock->awaited);
	clock->waits[clock->reason].count = 1;
	clock->syscall_id = call.number < 0 ? 0 : syscall_id_of(call.number, call.sp, call.pc);
}

/* A thread that sleeps throughout causes no event, so each clock starts from what /proc says. */
static void start_clocks(struct sched_source *sched, const struct process *process,
			 uint64_t time_ns)
{
	scoped(vec) id_vec tids = proc_list_threads(process->pid);

	vec_for_each(tid, &tids) {
		struct thread_key key = { .process = process->id, .tid = *tid };
		struct thread_clock clock = { .since_ns = time_ns };
		struct proc_stat stat;

		if (!proc_read_stat(process->pid, (pid_t)*tid, &stat) || strchr("ZX", stat.state))
			continue;
		clock.state = stat.state == 'R'		 ? THREAD_RUNNING
			      : strchr("Tt", stat.state) ? THREAD_STOPPED
							 : THREAD_BLOCKED;
		/* The launcher is waiting for us, and not for anything of the command's. */
		if (clock.state == THREAD_BLOCKED && process->is_stand_in && !stat.is_kernel_thread)
			clock.state = THREAD_STOPPED;
		if (clock.state == THREAD_BLOCKED)
			begin_wait(sched, process->pid, (pid_t)*tid, &clock);
		read_kernel_totals(process->pid, (pid_t)*tid, &clock);
		memcpy(clock.name, stat.name, sizeof(clock.name));
		bpf_map_update_elem(sched->threads, &key, &clock, BPF_NOEXIST);
	}
}

static void sched_set_active(struct source *source, bool active, uint64_t time_ns)
{
	struct sched_source *sched = (void *)source;

	table_for_each(struct process, process, &source->context->processes) {
		if (active)
			start_clocks(sched, process, time_ns);
	}
}

static void sched_prepare_stop(struct source *source)
{
	last_waits_copy(&((struct sched_source *)source)->last_waits, source);
}

static uint32_t stack_of(struct source *source, struct process *process,
			 const struct stack_event *event)
{
	return process->is_stand_in ? dictionary_add_gap(source_dictionary(source), FRAME_UNKNOWN)
				    : unwinder_stack(&process->space, event);
}

/* A capture holds no addresses. */
static uint64_t number_of_lock(const struct sched_source *sched, uint32_t space, uint64_t futex)
{
	uint64_t key[] = { space, futex };

	return futex ? XXH3_64bits_withSeed(key, sizeof(key), sched->salt) >> LOCK_SHIFT : 0;
}

static void write_wait(struct sched_source *sched, struct process *process,
		       const struct stack_event *event)
{
	source_write(&sched->base, RECORD_WAIT, event->head.time_ns, process->id,
		     .wait = { .tid = event->head.tid,
			       .stack = stack_of(&sched->base, process, event),
			       .reason = event->wait.reason,
			       .total_ns = event->wait.total_ns,
			       .count = event->wait.count,
			       .period = event->wait.period,
			       .lock = number_of_lock(sched, event->head.target.space,
						      event->wait.futex) });
}

static void write_fault_wait(struct source *source, struct process *process,
			     const struct stack_event *event)
{
	source_write(source, RECORD_WAIT, event->head.time_ns, process->id,
		     .wait = { .tid = event->head.tid,
			       .stack = stack_of(source, process, event),
			       .reason = WAIT_DISK,
			       .total_ns = event->touch.wait_ns,
			       .count = 1,
			       .period = 1 });
	source_write(source, RECORD_WAIT_TOTALS, event->head.time_ns, process->id,
		     .wait_totals = { .tid = event->head.tid,
				      .reason = WAIT_DISK,
				      .placed_ns = event->touch.wait_ns,
				      .placed_count = 1 });
}

static void sched_consume(struct source *source, struct process *process, const struct event *event)
{
	const struct state_event *state = (const void *)event;
	const struct stack_event *stacked = (const void *)event;
	struct sched_source *sched = (void *)source;

	if (event->type == EVENT_STATE)
		source_write(source, RECORD_STATE, event->time_ns, process->id,
			     .state = { .tid = event->tid,
					.state = state->interval.what,
					.duration_ns = event->time_ns - state->interval.start_ns,
					.reason = state->reason,
					.waker_process = state->waker_process,
					.waker_tid = state->waker_tid,
					.party = state->party });
	else if (event->type == EVENT_WAIT)
		write_wait(sched, process, stacked);
	else if (event->type == EVENT_TOUCH && stacked->touch.wait_ns)
		write_fault_wait(source, process, stacked);
	else if (event->type == EVENT_EXEC || event->type == EVENT_EXIT)
		*table_get(&sched->cutoffs, &process->id, struct cutoff) =
			(struct cutoff){ event->time_ns,
					 event->type == EVENT_EXEC ? event->tid : 0 };
}

/* A copy made in the middle of an update would count an interval twice, or not at all. */
static bool read_clock(const struct sched_source *sched, const struct thread_key *key,
		       struct thread_clock *clock)
{
	struct thread_clock again;

	for (int i = 0; i < 100; i++) {
		if (bpf_map_lookup_elem(sched->threads, key, clock) ||
		    bpf_map_lookup_elem(sched->threads, key, &again))
			return false;
		/* NOLINTNEXTLINE(*-suspicious-memory-comparison,cert-*): padding is copied too */
		if (clock->version % 2 == 0 && memcmp(clock, &again, sizeof(again)) == 0)
			return true;
	}
	return false;
}

/* For a count that only rises, but may wrap. */
static uint32_t take_count(uint32_t count, uint32_t *written)
{
	uint32_t rise = count - *written;

	*written = count;
	return rise;
}

#define DELTA(field) take_delta(now->field, (uint64_t *)&before->field)

static void write_wait_totals(struct sched_source *sched, const struct thread_key *key,
			      const struct thread_clock *clock, struct thread_clock *written,
			      uint64_t time_ns)
{
	for (int i = 0; i < WAIT_REASONS; i++) {
		const struct wait_totals *now = &clock->waits[i];
		struct wait_totals *before = &written->waits[i];

		if (memcmp(now, before, sizeof(*now)) == 0)
			continue;
		source_write(&sched->base, RECORD_WAIT_TOTALS, time_ns, key->process,
			     .wait_totals = { .tid = key->tid,
					      .reason = i,
					      .total_ns = DELTA(total_ns),
					      .count = take_count(now->count, &before->count),
					      .placed_ns = DELTA(placed_ns),
					      .placed_count = take_count(now->placed_count,
									 &before->placed_count) });
	}
}

static void write_deltas(struct sched_source *sched, const struct thread_key *key,
			 const struct thread_clock *clock, uint64_t time_ns)
{
	struct thread_clock *written = table_get(&sched->written, key, struct thread_clock);
	struct record record = { .type = RECORD_THREAD,
				 .time_ns = time_ns,
				 .process = key->process,
				 .thread.tid = key->tid };

	record.thread.name = dictionary_add_bytes(source_dictionary(&sched->base), clock->name,
						  strnlen(clock->name, sizeof(clock->name)));
	record.thread.switches = take_delta(clock->switches, (uint64_t *)&written->switches);
	record.thread.preemptions =
		take_delta(clock->preemptions, (uint64_t *)&written->preemptions);
	record.thread.migrations = take_delta(clock->migrations, (uint64_t *)&written->migrations);
	record.thread.max_runqueue_ns = clock->max_runqueue_ns;
	for (int i = 0; i < THREAD_STATES; i++)
		record.thread.state_ns[i] =
			take_delta(clock->state_ns[i], (uint64_t *)&written->state_ns[i]);
	source_write_record(&sched->base, &record);
	source_count_switches(&sched->base, record.thread.switches,
			      (double)clock->handovers / (double)MAX(clock->arrivals, 1));
	for (int i = 0; i < RUNQUEUE_BUCKETS; i++) {
		uint32_t waits = take_count(clock->runqueue_waits[i], &written->runqueue_waits[i]);

		if (waits)
			source_write(&sched->base, RECORD_RUNQUEUE, time_ns, key->process,
				     .runqueue = { .tid = key->tid, .bucket = i, .waits = waits });
	}
	write_wait_totals(sched, key, clock, written, time_ns);
}

/* The wait has any earlier ones of its system call, which has not returned to give them a stack. */
static void write_last_wait(struct sched_source *sched, const struct thread_key *key,
			    struct thread_clock *clock, const struct last_wait *wait,
			    uint64_t time_ns)
{
	const struct pending_wait *pending = &clock->pending;
	uint64_t total_ns = time_ns - clock->since_ns, count = 1;

	if (pending->count && pending->syscall_id == clock->syscall_id &&
	    pending->reason == clock->reason) {
		total_ns += pending->total_ns;
		count += pending->count;
	}
	source_write(&sched->base, RECORD_WAIT, time_ns, key->process,
		     .wait = { .tid = key->tid,
			       .stack = wait->stack,
			       .reason = clock->reason,
			       .total_ns = total_ns,
			       .count = count,
			       .period = 1,
			       .lock = number_of_lock(sched, wait->space, wait->futex),
			       .has_timeout = wait->has_timeout });
	clock->waits[clock->reason].placed_ns += total_ns;
	clock->waits[clock->reason].placed_count += count;
}

static void write_last_state(struct sched_source *sched, const struct thread_key *key,
			     struct thread_clock *clock, uint64_t time_ns)
{
	bool is_blocked = clock->state == THREAD_BLOCKED;
	struct last_wait wait = {};

	if (is_blocked && !sched->base.is_active)
		wait = last_waits_find(&sched->last_waits, &sched->base, key, clock);
	source_write(&sched->base, RECORD_STATE, time_ns, key->process,
		     .state = { .tid = key->tid,
				.state = clock->state,
				.duration_ns = time_ns - clock->since_ns,
				.reason = is_blocked ? clock->reason : 0,
				.party = wait.party });
	if (wait.stack)
		write_last_wait(sched, key, clock, &wait, time_ns);
	/* An idle event loop may have been awake for a timer. A wait of no length says what it is.
	 */
	else if (!sched->base.is_active && clock->waits[WAIT_OTHER].count &&
		 last_waits_serves_now(&sched->last_waits, &sched->base, key))
		source_write(&sched->base, RECORD_STATE, time_ns, key->process,
			     .state = { key->tid, THREAD_BLOCKED, .reason = WAIT_OTHER,
					.party = PARTY_CLIENT });
}

/* For a thread whose last switch was not seen. Another may have its task's address by now. */
static void forget_task(struct sched_source *sched, const struct thread_key *key, uint64_t task)
{
	int identities = bpf_map__fd(sched->bpf->maps.identities);
	struct event identity;

	if (task && bpf_map_lookup_elem(identities, &task, &identity) == 0 &&
	    identity.tid == key->tid)
		bpf_map_delete_elem(identities, &task);
}

static void flush_thread(struct sched_source *sched, const struct thread_key *key, uint64_t time_ns)
{
	const struct cutoff *cutoff = table_find(&sched->cutoffs, &key->process);
	struct thread_clock clock;
	bool is_over;

	if (!read_clock(sched, key, &clock))
		return;
	/* Of threads that exit at once in a rest, one can find its process gone, and end unseen. */
	is_over = cutoff && (!clock.task || (clock.is_resting && clock.state != SCHED_EXITED)) &&
		  clock.since_ns <= cutoff->time_ns && key->tid != cutoff->surviving_tid;
	time_ns = is_over ? cutoff->time_ns : time_ns;
	/* A thread that was exiting did not join the rest. Its end went unseen, and was at once. */
	if (sched->bpf->bss->is_resting && !clock.is_resting) {
		is_over = true;
		time_ns = MIN(time_ns, clock.since_ns);
	}
	is_over |= clock.state == SCHED_EXITED || !sched->base.is_active;
	if (clock.state < THREAD_STATES && time_ns > clock.since_ns) {
		clock.state_ns[clock.state] += time_ns - clock.since_ns;
		if (clock.state == THREAD_BLOCKED)
			clock.waits[clock.reason].total_ns += time_ns - clock.since_ns;
		if (is_over)
			write_last_state(sched, key, &clock, time_ns);
	}
	write_deltas(sched, key, &clock, time_ns);
	if (is_over) {
		forget_task(sched, key, clock.task);
		bpf_map_delete_elem(sched->threads, key);
		table_remove(&sched->written, table_find(&sched->written, key));
	}
}

static void sched_flush(struct source *source, uint64_t time_ns)
{
	struct sched_source *sched = (void *)source;
	const struct sched_bpf__bss *counts = sched->bpf->bss;
	scoped(vec) vec(struct thread_key) keys = {};
	struct thread_key next;

	if (counts->is_resting)
		sched_hooks_visit_tasks(sched->bpf);
	while (bpf_map_get_next_key(sched->threads, keys.count ? vec_last(&keys) : NULL, &next) ==
	       0)
		vec_push(&keys, next);
	vec_for_each(key, &keys)
		flush_thread(sched, key, time_ns);
	table_clear(&sched->cutoffs);

	source_write_cost(source, time_ns, source_tally(source).cost_ns,
			  counts->lost_events + counts->lost_stacks);
	if (counts->lost_events || counts->omitted_intervals)
		source_caveat(source, CAVEAT_LOST_THREAD_STATES);
	if (counts->lost_stacks)
		source_caveat(source, CAVEAT_LOST_WAIT_STACKS);
	if (counts->reconstructed_turns)
		source_caveat(source, CAVEAT_UNSEEN_SWITCHES_IN);
	if (counts->unseen_departures)
		source_caveat(source, CAVEAT_UNSEEN_SWITCHES_OUT);
	if (counts->untracked_changes)
		source_caveat(source, CAVEAT_TOO_MANY_THREADS, .number = max_threads());
}

static bool sched_set_resting(struct source *source, bool is_resting)
{
	struct sched_source *sched = (void *)source;

	if (!is_resting)
		return sched_hooks_resume(source, sched->bpf);
	sched_hooks_rest(sched->bpf);
	sched_flush(source, now_ns());
	return true;
}

static void sched_destroy(struct source *source)
{
	struct sched_source *sched = (void *)source;

	last_waits_cleanup(&sched->last_waits);
	table_clear(&sched->written);
	table_clear(&sched->cutoffs);
}

const struct source_ops sched_ops = {
	.purpose = "each thread's time on a CPU, waiting for one, and blocked, with why and where",
	.size_bytes = sizeof(struct sched_source),
	.stops_first = true, /* or a thread's times could add up to more than the recording's */
	.leeway = LEEWAY_SCALES_LAST,
	.rest_caveat = CAVEAT_SWITCHES_RESTED,
	.load = sched_load,
	.attach = sched_hooks_attach,
	.set_active = sched_set_active,
	.prepare_stop = sched_prepare_stop,
	.consume = sched_consume,
	.set_resting = sched_set_resting,
	.flush = sched_flush,
	.destroy = sched_destroy,
};
