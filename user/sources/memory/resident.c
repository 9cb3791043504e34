/*
 * Resident memory: polled at each tick, with the kernel's high-water mark for what lies between.
 *
 * A page that several targets have is the own page of one of them, and the total is the sum of
 * what each owns. Scans say what that is (see sharing.h). Between them, a process owns the
 * anonymous pages that it gains, and none that it inherits or maps, which others may have too. So
 * the total can lag behind a rise, and does not show one that never happened.
 */
#include "sources/memory/sharing.h"
#include "sources/round_robin.h"

#define POLLS_PER_BUDGET_PERCENT 60 /* a second */
#define SCAN_SLICE_NS (20 * NS_PER_MS)
#define LAST_SCAN_LIMIT_NS (100 * NS_PER_MS)
/* A scan is due once the total may be out by one part in so many, and by so many bytes. */
#define UNCERTAIN_PARTS 64
#define MIN_UNCERTAIN_BYTES (2 << 20)

/* What was last known for sure of a process: at its fork, at its exec, or by a scan. */
struct baseline {
	uint64_t bytes[PAGE_KINDS];
	uint64_t own_bytes[SHARING_SCOPES][PAGE_KINDS];
	uint64_t faults;
};

struct watched {
	uint32_t container;
	pid_t pid;
	uint64_t bytes[PAGE_KINDS];
	uint64_t faults; /* polled only while some anonymous memory is shared */
	struct baseline baseline;
	uint64_t own_bytes[SHARING_SCOPES]; /* by the latest estimate */
	struct record written;
	uint64_t peak_bytes;
	/* The kernel's marks cover a process's whole life, and count only once they pass these. */
	uint64_t old_mark_bytes;
	uint64_t old_exit_mark_bytes;
	bool has_old_mark;
	bool has_baseline;
	bool is_in_scan;
};

struct resident_source {
	struct source base;
	struct table watched; /* by process id */
	size_t ticks;
	struct sharing_scan scan;
	struct round_robin turns;
	uint64_t unowned_bytes; /* since the last scan, whose owner is gone or unknown */
	bool shares_anonymous;
	bool has_scanned;
};

/* The processes of one scope. */
struct scope_total {
	uint64_t own_bytes[PAGE_KINDS];
	struct watched *largest[PAGE_KINDS];
};

static struct watched *find_watched(struct resident_source *resident, const struct process *process)
{
	return table_get(&resident->watched, &process->id, struct watched);
}

static uint64_t whole_bytes(const uint64_t *bytes)
{
	return bytes[PAGES_ANONYMOUS] + bytes[PAGES_MAPPED];
}

static uint64_t excess(uint64_t value, uint64_t other)
{
	return value - MIN(other, value);
}

static uint64_t own_bytes(const struct watched *watched, enum sharing_scope scope,
			  enum page_kind kind)
{
	uint64_t then = watched->baseline.bytes[kind], now = watched->bytes[kind];
	uint64_t owned = watched->baseline.own_bytes[scope][kind];

	return excess(owned + (kind == PAGES_ANONYMOUS ? now : MIN(now, then)), then);
}

static void add_to_group(struct scope_total *group, struct watched *watched,
			 enum sharing_scope scope)
{
	watched->own_bytes[scope] = 0;
	for (int kind = 0; kind < PAGE_KINDS; kind++) {
		watched->own_bytes[scope] += own_bytes(watched, scope, kind);
		group->own_bytes[kind] += own_bytes(watched, scope, kind);
		if (!group->largest[kind] ||
		    watched->bytes[kind] > group->largest[kind]->bytes[kind])
			group->largest[kind] = watched;
	}
}

/* A group has at least what its largest process has. So a lone process needs no scan. */
static void estimate(struct resident_source *resident, enum sharing_scope scope)
{
	scoped(table) struct table groups = {};

	table_for_each(struct watched, watched, &resident->watched) {
		uint32_t key = scope == AMONG_CONTAINER ? watched->container : 0;

		add_to_group(table_get(&groups, &key, struct scope_total), watched, scope);
	}
	table_for_each(struct scope_total, group, &groups) {
		for (int kind = 0; kind < PAGE_KINDS; kind++)
			group->largest[kind]->own_bytes[scope] +=
				excess(group->largest[kind]->bytes[kind], group->own_bytes[kind]);
	}
}

static void write_level(struct resident_source *resident, struct watched *watched, uint64_t time_ns)
{
	uint64_t bytes = whole_bytes(watched->bytes);
	struct record record = {
		.type = RECORD_RESIDENT,
		.time_ns = time_ns,
		.process = *(const uint32_t *)table_key(watched),
		.resident = { .bytes = bytes,
			      .peak_bytes = watched->peak_bytes,
			      .repeated_bytes = excess(bytes, watched->own_bytes[AMONG_TARGETS]),
			      .container_repeated_bytes =
				      excess(bytes, watched->own_bytes[AMONG_CONTAINER]) }
	};

	if (memcmp(&record.resident, &watched->written.resident, sizeof(record.resident)) == 0)
		return;
	watched->written = record;
	source_write_record(&resident->base, &record);
}

static bool has_fallen(const struct watched *watched)
{
	const typeof(watched->written.resident) *written = &watched->written.resident;

	return watched->own_bytes[AMONG_TARGETS] < written->bytes - written->repeated_bytes ||
	       watched->own_bytes[AMONG_CONTAINER] <
		       written->bytes - written->container_repeated_bytes;
}

/* The falls come first, or pages that change owners would make a peak as the records are summed. */
static void write_levels(struct resident_source *resident, uint64_t time_ns)
{
	for (int scope = 0; scope < SHARING_SCOPES; scope++)
		estimate(resident, scope);
	resident->shares_anonymous = false;
	table_for_each(struct watched, watched, &resident->watched) {
		resident->shares_anonymous |= own_bytes(watched, AMONG_TARGETS, PAGES_ANONYMOUS) <
					      watched->bytes[PAGES_ANONYMOUS];
		if (has_fallen(watched))
			write_level(resident, watched, time_ns);
	}
	table_for_each(struct watched, watched, &resident->watched)
		write_level(resident, watched, time_ns);
}

static void watch_growth(struct process_memory *memory, uint64_t time_ns, uint64_t bytes)
{
	bool was_growing = memory->growth.span_ns;

	trend_add(&memory->resident, (struct level){ time_ns, bytes });
	memory->growth = trend_resident_growth(&memory->resident);
	if (!was_growing)
		memory->growing_since_ns = time_ns;
}

static struct proc_stat stat_of(pid_t pid)
{
	struct proc_stat stat = {};

	proc_read_process_stat(pid, &stat);
	return stat;
}

/* Only a process that has not called exec since its fork can have a parent's anonymous pages. */
static void guess_baseline(struct resident_source *resident, struct watched *watched,
			   const struct process *process)
{
	struct proc_stat stat;

	watched->has_baseline = true;
	watched->baseline.bytes[PAGES_ANONYMOUS] = process->inherited_bytes;
	if (process->inherited_bytes)
		return;
	stat = stat_of(process->pid);
	watched->baseline.faults = stat.faults;
	if (stat.is_fork_without_exec) {
		watched->baseline.bytes[PAGES_ANONYMOUS] = watched->bytes[PAGES_ANONYMOUS];
		resident->unowned_bytes += watched->bytes[PAGES_ANONYMOUS];
	}
}

static void poll_process(struct resident_source *resident, struct process *process,
			 uint64_t time_ns)
{
	struct watched *watched = find_watched(resident, process);
	struct resident_status status;

	if (process->is_stand_in || !resident_status_read(process->pid, &status))
		return;
	if (process->is_older && !watched->has_old_mark) {
		watched->has_old_mark = true;
		watched->old_mark_bytes = status.mark_bytes;
		/* The mark at exit also covers programs that it ran before, unseen. */
		watched->old_exit_mark_bytes = UINT64_MAX;
	}
	watched->pid = process->pid;
	watched->container = process->container;
	memcpy(watched->bytes, status.bytes, sizeof(status.bytes));
	watched->peak_bytes = MAX(watched->peak_bytes, whole_bytes(status.bytes));
	if (status.mark_bytes > watched->old_mark_bytes)
		watched->peak_bytes = MAX(watched->peak_bytes, status.mark_bytes);
	if (!watched->has_baseline)
		guess_baseline(resident, watched, process);
	if (resident->shares_anonymous)
		watched->faults = stat_of(process->pid).faults;
	process->memory.virtual_bytes = status.virtual_bytes;
	process->memory.resident_shared_bytes = status.shared_memory_bytes;
	watch_growth(&process->memory, time_ns,
		     whole_bytes(status.bytes) + process_memory_untouched_bytes(&process->memory));
	trend_add(&process->memory.anonymous,
		  (struct level){ time_ns,
				  status.bytes[PAGES_ANONYMOUS] + process->memory.shared.bytes });
}

/* How much the process may own that the estimate does not know of. */
static uint64_t uncertain_bytes(const struct resident_source *resident,
				const struct watched *watched)
{
	const uint64_t *now = watched->bytes, *then = watched->baseline.bytes;
	uint64_t mapped_bytes = excess(now[PAGES_MAPPED], then[PAGES_MAPPED]) +
				excess(then[PAGES_MAPPED], now[PAGES_MAPPED]);
	uint64_t faulted_bytes = excess(watched->faults, watched->baseline.faults) * PAGE_BYTES;

	if (!resident->shares_anonymous)
		return mapped_bytes;
	/* A write that copies a shared page is a fault that adds nothing to the resident size. */
	return mapped_bytes + excess(faulted_bytes + then[PAGES_ANONYMOUS], now[PAGES_ANONYMOUS]);
}

static void begin_scan_if_uncertain(struct resident_source *resident)
{
	uint64_t uncertain = resident->unowned_bytes, total = 0, summed = 0, largest = 0;

	table_for_each(const struct watched, watched, &resident->watched) {
		uncertain += uncertain_bytes(resident, watched);
		total += watched->own_bytes[AMONG_TARGETS];
		summed += whole_bytes(watched->bytes);
		largest = MAX(largest, whole_bytes(watched->bytes));
	}
	if (MIN(uncertain, summed - largest) < MAX(total / UNCERTAIN_PARTS, MIN_UNCERTAIN_BYTES))
		return;
	resident->unowned_bytes = 0;
	table_for_each(struct watched, watched, &resident->watched) {
		watched->is_in_scan = whole_bytes(watched->bytes);
		if (!watched->is_in_scan)
			continue;
		watched->baseline.faults = watched->faults;
		vec_push(&resident->scan.sharers, { *(const uint32_t *)table_key(watched),
						    watched->pid, watched->container });
	}
	sharing_scan_begin(&resident->scan, largest);
}

/* Of a kind of page that was too rare to be sampled, what was believed stands. */
static void apply_scan(struct watched *watched, const struct sharer *sharer)
{
	for (int kind = 0; kind < PAGE_KINDS; kind++) {
		uint64_t bytes = sharer->status.bytes[kind], sampled = sharer->sampled_pages[kind];

		for (int scope = 0; scope < SHARING_SCOPES; scope++) {
			double own_pages = (double)(sampled - sharer->repeated_pages[scope][kind]);

			watched->baseline.own_bytes[scope][kind] =
				sampled ? (uint64_t)((double)bytes * own_pages / (double)sampled)
					: MIN(own_bytes(watched, scope, kind), bytes);
		}
		watched->baseline.bytes[kind] = bytes;
	}
}

/* A page that its owner has just dropped was found to be another's, so all are polled afresh. */
static void end_scan(struct resident_source *resident)
{
	vec_for_each(sharer, &resident->scan.sharers) {
		struct watched *watched = table_find(&resident->watched, &sharer->id);
		struct resident_status status = {};

		if (!watched || !watched->is_in_scan)
			continue;
		apply_scan(watched, sharer);
		resident_status_read(watched->pid, &status);
		memcpy(watched->bytes, status.bytes, sizeof(status.bytes));
		watched->peak_bytes = MAX(watched->peak_bytes, whole_bytes(status.bytes));
	}
	resident->has_scanned = true;
	sharing_scan_cleanup(&resident->scan);
}

/* It is charged its CPU time, or a busy machine would make scans rare. */
static void advance_scan(struct resident_source *resident, uint64_t limit_ns)
{
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

	if (round_robin_is_due(&resident->turns, resident->base.context) &&
	    !resident->scan.sharers.count)
		begin_scan_if_uncertain(resident);
	if (!resident->scan.sharers.count)
		return;
	if (sharing_scan_continue(&resident->scan, now_ns() + limit_ns))
		end_scan(resident);
	round_robin_charge(&resident->turns, clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

/* Many processes take turns, so that the cost does not grow with their number. */
static void resident_tick(struct source *source, uint64_t time_ns)
{
	struct resident_source *resident = (void *)source;
	size_t stride = round_robin_stride(source->context, POLLS_PER_BUDGET_PERCENT);
	size_t turn = resident->ticks++;

	table_for_each(struct process, process, &source->context->processes) {
		if (turn++ % stride == 0)
			poll_process(resident, process, time_ns);
	}
	advance_scan(resident, SCAN_SLICE_NS);
	write_levels(resident, time_ns);
}

static void resident_set_active(struct source *source, bool active, uint64_t time_ns)
{
	struct resident_source *resident = (void *)source;

	table_for_each(struct process, process, &source->context->processes)
		poll_process(resident, process, time_ns);
	if (!active && !resident->has_scanned) {
		advance_scan(resident, LAST_SCAN_LIMIT_NS);
		if (resident->scan.sharers.count)
			source_caveat(source, CAVEAT_SHARING_UNKNOWN);
	}
	write_levels(resident, time_ns);
}

/* Other processes may still have the pages that this one owned. */
static void drop_memory(struct resident_source *resident, struct watched *watched)
{
	resident->unowned_bytes += own_bytes(watched, AMONG_TARGETS, PAGES_MAPPED);
	if (resident->shares_anonymous)
		resident->unowned_bytes += own_bytes(watched, AMONG_TARGETS, PAGES_ANONYMOUS);
	memset(watched->bytes, 0, sizeof(watched->bytes));
	memset(watched->own_bytes, 0, sizeof(watched->own_bytes));
	watched->baseline = (struct baseline){ .faults = watched->faults };
	watched->has_baseline = true;
	watched->is_in_scan = false;
}

static void note_exit(struct resident_source *resident, const struct process *process,
		      const struct exit_event *event)
{
	struct watched *watched = find_watched(resident, process);
	uint64_t mark_bytes = event->peak_rss_pages * getpagesize();

	drop_memory(resident, watched);
	if (mark_bytes > watched->old_exit_mark_bytes)
		watched->peak_bytes = MAX(watched->peak_bytes, mark_bytes);
	if (!process->is_stand_in)
		write_level(resident, watched, event->head.time_ns);
	table_remove(&resident->watched, watched);
}

static void note_exec(struct resident_source *resident, struct process *process,
		      const struct exec_event *event)
{
	struct watched *watched = find_watched(resident, process);

	drop_memory(resident, watched);
	watched->has_old_mark = true;
	watched->old_mark_bytes = 0;
	watched->old_exit_mark_bytes = event->peak_rss_pages * getpagesize();
	poll_process(resident, process, event->head.time_ns);
	for (int scope = 0; scope < SHARING_SCOPES; scope++)
		watched->own_bytes[scope] = watched->bytes[PAGES_ANONYMOUS];
	write_level(resident, watched, event->head.time_ns);
}

static void resident_consume(struct source *source, struct process *process,
			     const struct event *event)
{
	if (event->type == EVENT_EXIT)
		note_exit((void *)source, process, (const void *)event);
	else if (event->type == EVENT_EXEC)
		note_exec((void *)source, process, (const void *)event);
}

static void resident_destroy(struct source *source)
{
	struct resident_source *resident = (void *)source;

	table_clear(&resident->watched);
	sharing_scan_cleanup(&resident->scan);
}

const struct source_ops resident_ops = {
	.purpose = "resident memory over time",
	.size_bytes = sizeof(struct resident_source),
	.caveat = CAVEAT_SAMPLED_SHARING,
	.set_active = resident_set_active,
	.consume = resident_consume,
	.tick = resident_tick,
	.destroy = resident_destroy,
};
