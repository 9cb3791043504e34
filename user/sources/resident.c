/* Resident memory: polled at each tick, with the kernel's high-water mark for what lies between. */
#include "sources/rota.h"

#define POLLS_PER_BUDGET_PERCENT 60 /* a second */

struct watched {
	uint64_t bytes;
	uint64_t peak_bytes;
	/* The kernel's marks cover a process's whole life, and count only once they pass these. */
	uint64_t old_mark_bytes;
	uint64_t old_exit_mark_bytes;
	bool has_old_mark;
};

struct resident_source {
	struct source base;
	struct table watched; /* by process id */
	size_t ticks;
};

static int resident_load(struct source *source, struct error *err)
{
	source_caveat(source, STATUS_ESTIMATED,
		      "polled, and a page that processes share counts for each");
	return 0;
}

static struct watched *find_watched(struct source *source, const struct process *process)
{
	return table_get(&((struct resident_source *)source)->watched, &process->id,
			 struct watched);
}

static void update(struct source *source, const struct process *process, uint64_t time_ns,
		   uint64_t bytes, uint64_t peak_bytes)
{
	struct watched *watched = find_watched(source, process);

	if (bytes == watched->bytes && peak_bytes <= watched->peak_bytes)
		return;
	watched->bytes = bytes;
	watched->peak_bytes = MAX(watched->peak_bytes, MAX(bytes, peak_bytes));
	source_write(source, RECORD_RESIDENT, time_ns, process->id,
		     .resident = { bytes, watched->peak_bytes });
}

static bool read_status(pid_t tid, uint64_t *kib, uint64_t *mark_kib)
{
	char text[4096];

	proc_read(text, sizeof(text), "/proc/%d/status", tid);
	return proc_field(text, "VmRSS:", kib) && proc_field(text, "VmHWM:", mark_kib);
}

static void watch_growth(struct process_memory *memory, uint64_t time_ns, uint64_t bytes)
{
	bool was_growing = memory->growth.span_ns;

	trend_add(&memory->resident, (struct level){ time_ns, bytes });
	memory->growth = trend_resident_growth(&memory->resident);
	if (!was_growing)
		memory->growing_since_ns = time_ns;
}

static void poll_process(struct source *source, struct process *process, uint64_t time_ns)
{
	struct watched *watched = find_watched(source, process);
	uint64_t kib, mark_kib;

	if (process->is_stand_in || (!read_status(process->pid, &kib, &mark_kib) &&
				     !read_status(proc_live_thread(process->pid), &kib, &mark_kib)))
		return;
	if (process->is_older && !watched->has_old_mark) {
		watched->has_old_mark = true;
		watched->old_mark_bytes = mark_kib * 1024;
		/* That mark also covers programs that the process ran before, which we never saw.
		 */
		watched->old_exit_mark_bytes = UINT64_MAX;
	}
	watch_growth(&process->memory, time_ns, kib * 1024);
	update(source, process, time_ns, kib * 1024,
	       mark_kib * 1024 > watched->old_mark_bytes ? mark_kib * 1024 : 0);
}

/* Many processes take turns, so that the cost does not grow with their number. */
static void resident_tick(struct source *source, uint64_t time_ns)
{
	size_t turns = rota_stride(source->context, POLLS_PER_BUDGET_PERCENT);
	size_t turn = ((struct resident_source *)source)->ticks++;

	table_for_each(struct process, process, &source->context->processes) {
		if (turn++ % turns == 0)
			poll_process(source, process, time_ns);
	}
}

static void resident_set_active(struct source *source, bool active, uint64_t time_ns)
{
	table_for_each(struct process, process, &source->context->processes)
		poll_process(source, process, time_ns);
}

static void note_exit(struct source *source, const struct process *process,
		      const struct exit_event *event)
{
	struct watched *watched = find_watched(source, process);
	uint64_t mark_bytes = event->peak_rss_pages * getpagesize();

	if (!process->is_stand_in)
		update(source, process, event->head.time_ns, 0,
		       mark_bytes > watched->old_exit_mark_bytes ? mark_bytes : 0);
	table_remove(&((struct resident_source *)source)->watched, watched);
}

static void resident_consume(struct source *source, struct process *process,
			     const struct event *event)
{
	if (event->type == EVENT_EXIT) {
		note_exit(source, process, (const void *)event);
	} else if (event->type == EVENT_EXEC) {
		struct watched *watched = find_watched(source, process);

		watched->has_old_mark = true;
		watched->old_mark_bytes = 0;
		watched->old_exit_mark_bytes =
			((const struct exec_event *)event)->peak_rss_pages * getpagesize();
		poll_process(source, process, event->time_ns);
	}
}

static void resident_destroy(struct source *source)
{
	table_clear(&((struct resident_source *)source)->watched);
}

const struct source_ops resident_ops = {
	.name = "resident",
	.purpose = "resident memory over time",
	.size_bytes = sizeof(struct resident_source),
	.load = resident_load,
	.set_active = resident_set_active,
	.consume = resident_consume,
	.tick = resident_tick,
	.destroy = resident_destroy,
};
