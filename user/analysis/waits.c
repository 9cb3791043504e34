#include "analysis/waits.h"

const char *wait_reason_name(enum wait_reason reason)
{
	return (const char *[WAIT_REASONS]){ "other",	"sleep", "lock", "disk",
					     "network", "pipe",	 "child" }[reason];
}

static void add_to(struct wait_sum *sum, uint64_t total_ns, uint64_t count)
{
	sum->total_ns += total_ns;
	sum->count += count;
}

struct site_key {
	uint64_t process; /* 0, like tid, for all threads together */
	uint64_t tid;
	uint32_t stack;
	uint32_t reason;
};

static struct wait_sum *site_of(struct table *sites, struct site_key key)
{
	struct wait_sum *site = table_get(sites, &key, struct wait_sum);

	site->stack = key.stack;
	site->reason = key.reason;
	return site;
}

/* A reason from a later version counts as other. */
static enum wait_reason known_reason(uint64_t reason)
{
	return reason < WAIT_REASONS ? reason : WAIT_OTHER;
}

void waits_add(struct waits *waits, const struct record *record)
{
	if (record->type == RECORD_WAIT_TOTALS) {
		enum wait_reason reason = known_reason(record->wait_totals.reason);

		add_to(&waits->totals[reason], record->wait_totals.total_ns,
		       record->wait_totals.count);
		add_to(&waits->placed[reason], record->wait_totals.placed_ns,
		       record->wait_totals.placed_count);
		return;
	}
	add_to(site_of(&waits->thread_sites,
		       (struct site_key){ record->process, record->wait.tid, record->wait.stack,
					  known_reason(record->wait.reason) }),
	       record->wait.total_ns * record->wait.period,
	       record->wait.count * record->wait.period);
	waits->is_sampled |= record->wait.period > 1;
}

static int compare_sums(const void *left, const void *right)
{
	const struct wait_sum *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns)
		       ?: COMPARE(a->stack, b->stack)
			  ?: COMPARE(a->reason, b->reason);
}

void waits_finish(struct waits *waits, const struct tasks *tasks, struct dictionary *dictionary)
{
	const struct thread_summary *busiest =
		tasks->threads.count ? tasks->threads.items[0] : NULL;
	scoped(table) struct table sites = {};

	table_for_each(const struct wait_sum, site, &waits->thread_sites) {
		const struct site_key *key = table_key(site);

		add_to(site_of(&sites, (struct site_key){ 0, 0, site->stack, site->reason }),
		       site->total_ns, site->count);
		if (busiest && key->process == busiest->process->id && key->tid == busiest->tid)
			vec_push(&waits->busiest_sites, *site);
	}
	for (enum wait_reason reason = 0; reason < WAIT_REASONS; reason++) {
		const struct wait_sum *total = &waits->totals[reason],
				      *placed = &waits->placed[reason];

		if (total->total_ns)
			vec_push(&waits->reasons, { 0, reason, total->total_ns, total->count });
		if (total->total_ns > placed->total_ns)
			add_to(site_of(&sites,
				       (struct site_key){
					       0, 0, dictionary_add_gap(dictionary, "[unknown]"),
					       reason }),
			       total->total_ns - placed->total_ns,
			       total->count - MIN(placed->count, total->count));
	}
	table_for_each(const struct wait_sum, site, &sites)
		vec_push(&waits->sites, *site);
	vec_sort(&waits->reasons, compare_sums);
	vec_sort(&waits->busiest_sites, compare_sums);
	vec_sort(&waits->sites, compare_sums);
}

void waits_cleanup(struct waits *waits)
{
	vec_free(&waits->reasons);
	vec_free(&waits->sites);
	vec_free(&waits->busiest_sites);
	table_clear(&waits->thread_sites);
}
