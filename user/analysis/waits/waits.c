#include "analysis/waits/waits.h"

struct site_key {
	const void *owner; /* a thread, a lock, or NULL for all together */
	uint64_t lock;
	uint32_t stack;
	uint16_t reason;
	uint16_t kind;
};

const char *wait_reason_name(enum wait_reason reason)
{
	return (const char *[WAIT_REASONS]){ "other",	"sleep", "lock",  "disk",
					     "network", "pipe",	 "child", "gpu" }[reason];
}

static void add_to(struct wait_sum *sum, uint64_t total_ns, uint64_t count)
{
	sum->total_ns += total_ns;
	sum->count += count;
}

static void add_site(struct table *sites, const void *owner, uint64_t lock, struct wait_sum added)
{
	struct wait_sum *site = table_get(
		sites, (&(struct site_key){ owner, lock, added.stack, added.reason, added.kind }),
		struct wait_sum);

	add_to(&added, site->total_ns, site->count);
	*site = added;
}

/* A reason from a later version counts as other. */
static enum wait_reason known_reason(uint64_t reason)
{
	return reason < WAIT_REASONS ? reason : WAIT_OTHER;
}

static void add_wait(struct waits *waits, struct tasks *tasks, const struct record *record,
		     uint32_t whole_stack)
{
	const typeof(record->wait) *wait = &record->wait;
	struct wait_sum sum = { wait->stack, known_reason(wait->reason),
				wait->total_ns * wait->period, wait->count * wait->period };

	if (sum.reason == WAIT_LOCK) {
		sum.kind = wait_kind_of(&waits->marker, whole_stack);
		add_to(&waits->kinds[sum.kind], sum.total_ns, sum.count);
	}
	add_site(&waits->thread_sites, tasks_thread(tasks, record->process, wait->tid),
		 sum.kind == KIND_CONTENTION ? wait->lock : 0, sum);
	waits->is_sampled |= wait->period > 1;
}

static void add_wake(struct waits *waits, struct tasks *tasks, const struct record *record)
{
	const struct thread_summary *threads[] = {
		tasks_thread(tasks, record->state.waker_process, record->state.waker_tid),
		tasks_thread(tasks, record->process, record->state.tid)
	};
	struct waker *waker = table_get(&waits->wakers_by_threads, &threads, struct waker);

	waker->from = threads[0];
	waker->to = threads[1];
	add_to(&waker->sum, record->state.duration_ns, 1);
}

void waits_add(struct waits *waits, struct tasks *tasks, const struct record *record,
	       uint32_t whole_stack)
{
	if (record->type == RECORD_WAIT_TOTALS) {
		enum wait_reason reason = known_reason(record->wait_totals.reason);

		tasks_thread(tasks, record->process, record->wait_totals.tid)->blocked_ns[reason] +=
			record->wait_totals.total_ns;
		add_to(&waits->totals[reason], record->wait_totals.total_ns,
		       record->wait_totals.count);
		add_to(&waits->placed[reason], record->wait_totals.placed_ns,
		       record->wait_totals.placed_count);
	} else if (record->type == RECORD_WAIT) {
		add_wait(waits, tasks, record, whole_stack);
	} else if (record->state.waker_tid && record->state.state == THREAD_BLOCKED) {
		add_wake(waits, tasks, record);
	}
}

static int compare_sums(const void *left, const void *right)
{
	const struct wait_sum *a = left, *b = right;

	return FIRST_OF(COMPARE(b->total_ns, a->total_ns), COMPARE(a->stack, b->stack),
			COMPARE(a->reason, b->reason));
}

/* For pointers to what begins with a sum. */
static int compare_holders(const void *left, const void *right)
{
	return compare_sums(*(void *const *)left, *(void *const *)right);
}

static wait_sum_vec listed(const struct table *sites)
{
	wait_sum_vec list = {};

	table_for_each(const struct wait_sum, site, sites)
		vec_push(&list, *site);
	vec_sort(&list, compare_sums);
	return list;
}

static void list_locks(struct waits *waits)
{
	scoped(table) struct table sites = {};
	scoped(table) struct table waiters = {};

	table_for_each(const struct wait_sum, site, &waits->thread_sites) {
		const struct site_key *key = table_key(site);
		struct contended_lock *lock = key->lock
						      ? table_get(&waits->locks_by_number,
								  &key->lock, struct contended_lock)
						      : NULL;
		bool *has_waited;

		if (!lock)
			continue;
		has_waited = table_get(&waiters, (&(const void *[]){ lock, key->owner }), bool);
		lock->process = ((const struct thread_summary *)key->owner)->process->id;
		lock->threads += !*has_waited;
		*has_waited = true;
		add_to(&lock->sum, site->total_ns, site->count);
		add_site(&sites, lock, 0, *site);
	}
	table_for_each(const struct wait_sum, site, &sites)
		vec_push(&((struct contended_lock *)((const struct site_key *)table_key(site))
				   ->owner)
				  ->sites,
			 *site);
	table_for_each(struct contended_lock, lock, &waits->locks_by_number) {
		vec_sort(&lock->sites, compare_sums);
		vec_push(&waits->locks, lock);
	}
	vec_sort(&waits->locks, compare_holders);
}

void waits_finish(struct waits *waits, struct dictionary *dictionary)
{
	scoped(table) struct table sites = {};

	table_for_each(const struct wait_sum, site, &waits->thread_sites)
		add_site(&sites, NULL, 0, *site);
	for (enum wait_reason reason = 0; reason < WAIT_REASONS; reason++) {
		const struct wait_sum *total = &waits->totals[reason],
				      *placed = &waits->placed[reason];

		if (total->total_ns)
			vec_push(&waits->reasons, { 0, reason, total->total_ns, total->count });
		if (total->total_ns > placed->total_ns)
			add_site(&sites, NULL, 0,
				 (struct wait_sum){ dictionary_add_gap(dictionary, FRAME_UNKNOWN),
						    reason, total->total_ns - placed->total_ns,
						    total->count -
							    MIN(placed->count, total->count) });
	}
	vec_sort(&waits->reasons, compare_sums);
	waits->sites = listed(&sites);
	list_locks(waits);
	/* A waker can be of a process that the report leaves out. */
	table_for_each(const struct waker, waker, &waits->wakers_by_threads) {
		if (waker->from->process->pid)
			vec_push(&waits->wakers, waker);
	}
	vec_sort(&waits->wakers, compare_holders);
}

void waits_cleanup(struct waits *waits)
{
	table_for_each(struct contended_lock, lock, &waits->locks_by_number)
		vec_free(&lock->sites);
	vec_free(&waits->reasons);
	vec_free(&waits->sites);
	vec_free(&waits->locks);
	vec_free(&waits->wakers);
	table_clear(&waits->thread_sites);
	table_clear(&waits->locks_by_number);
	table_clear(&waits->wakers_by_threads);
	marker_cleanup(&waits->marker);
}
