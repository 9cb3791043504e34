/*
 * CPython's garbage collections. Hooks the collector's USDT sites, or else its function, and keeps
 * the collection that each thread is in. As that ends, it sends EVENT_COLLECTION.
 */
#include "site.h"

/* A call that finds nothing to collect is over sooner than this. */
#define IDLE_CALL_NS 50000

struct collection {
	__u64 start_ns;
	__u64 frame;
	__u64 depth;
	__s64 generation;
	/* From 3.13 the collector may choose the generation: the one whose count changes. */
	__u64 counters[PYTHON_GENERATIONS]; /* their addresses */
	__u64 counts[PYTHON_GENERATIONS];
};

THREAD_MAP(collections, struct collection);

__u64 resumed_ns; /* when the probes last came on. A collection from before may have ended */

static __always_inline void note_counts(struct collection *open, __u64 thread_state, __u32 space)
{
	const struct python_layout *layout = bpf_map_lookup_elem(&shared_pythons, &space);
	__u64 statistics;

	if (!layout)
		return;
	statistics = read_word(thread_state + PYTHON_THREAD_INTERPRETER) + layout->gc_statistics;
	if (layout->minor_version >= 15)
		statistics = read_word(statistics);
	for (int i = 0; i < PYTHON_GENERATIONS; i++) {
		open->counters[i] = statistics + layout->gc_counts[i];
		open->counts[i] = read_word(open->counters[i]);
	}
}

/* The generation is where a USDT site's note says, or is the collector's second argument. */
static __always_inline void begin(struct collection *open, const struct registers *regs,
				  const struct site_layout *site, struct marker_argument argument,
				  const struct event *head)
{
	int generation = (int)(argument.place == ARGUMENT_OF_FUNCTION
				       ? site_value(regs, &site->entry.values[1])
				       : argument_read(regs, argument));

	*open = (struct collection){ .start_ns = head->time_ns,
				     .frame = site_entry_frame(site, regs),
				     .depth = 1,
				     .generation = generation };
	if (open->generation < 0)
		note_counts(open, site_value(regs, &site->entry.values[0]), head->target.space);
}

static __always_inline void end(struct collection *open, struct interval_event *event)
{
	event->start_ns = open->start_ns;
	open->start_ns = 0;
	for (int i = 0; i < PYTHON_GENERATIONS; i++) {
		if (open->generation < 0 && read_word(open->counters[i]) != open->counts[i])
			open->generation = i;
	}
	event->what = open->generation < 0 ? PYTHON_GENERATIONS : open->generation;
	if (open->generation >= 0 || event->head.time_ns - event->start_ns > IDLE_CALL_NS)
		ring_send_or_count(&event->head, sizeof(*event), RING_FOR_SAMPLES);
}

SEC("uprobe")
int on_site(struct registers *regs)
{
	union marker_cookie cookie = { .bits = 0 };
	bool is_ours = site_cookie(regs, &cookie.bits);
	const struct site_layout *site = site_layout(cookie.layout);
	struct interval_event event = { .head.type = EVENT_COLLECTION };
	struct task_struct *task = bpf_get_current_task_btf();
	struct collection *open;

	if (!active || !is_ours || !site || !event_identify(&event.head, task))
		return 0;
	event.head.time_ns = bpf_ktime_get_ns();
	open = thread_storage(&collections, task);
	if (!open) {
		atomic_add(&lost_events, 1);
		return 0;
	}
	if (open->start_ns < resumed_ns)
		open->start_ns = 0;
	if (site->roles & SITE_ENTRY &&
	    (!open->start_ns || site_entry_frame(site, regs) >= open->frame))
		begin(open, regs, site, cookie.argument, &event.head);
	else if (site->roles & SITE_ENTRY)
		open->depth++; /* a finalizer has called the collector, which returns at once */
	if (open->start_ns && site_exits(site, regs) && !--open->depth)
		end(open, &event);
	tally_add(cost_ns, bpf_ktime_get_ns() - event.head.time_ns + site_trap_ns(site));
	return 0;
}
