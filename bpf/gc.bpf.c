/*
 * CPython's garbage collections. Hooks the collector's USDT sites, or else its function, and keeps
 * the collection that each thread is in. As that ends, it sends EVENT_COLLECTION.
 */
#include "site.h"

#define GENERATIONS 3
#define THREAD_INTERPRETER 16 /* the offset of PyThreadState.interp */
#define STATISTICS_BYTES 24   /* of one generation's, which begin with its count of collections */
/* A call that finds nothing to collect is over sooner than this. */
#define IDLE_CALL_NS 50000

struct collection {
	__u64 start_ns;
	__u64 frame;
	__u64 depth;
	__s64 generation;
	/* From 3.13 the collector may choose the generation: the one whose count rises. */
	__u64 statistics;
	__u64 counts[GENERATIONS];
};

THREAD_MAP(collections, struct collection);

/* The generation is where a USDT site's note says, or is the collector's second argument. */
static __always_inline void begin(struct collection *open, const struct registers *regs,
				  const struct site_layout *site, struct marker_argument argument,
				  __u64 time_ns)
{
	int generation = (int)(argument.place == ARGUMENT_OF_FUNCTION
				       ? site_value(regs, &site->entry.values[1])
				       : argument_read(regs, argument));

	*open = (struct collection){ .start_ns = time_ns,
				     .frame = site_entry_frame(site, regs),
				     .depth = 1,
				     .generation = generation };
	if (open->generation >= 0)
		return;
	open->statistics =
		read_word(site_value(regs, &site->entry.values[0]) + THREAD_INTERPRETER) +
		argument.offset;
	for (int i = 0; i < GENERATIONS; i++)
		open->counts[i] = read_word(open->statistics + i * STATISTICS_BYTES);
}

static __always_inline void end(struct collection *open, struct interval_event *event)
{
	event->start_ns = open->start_ns;
	open->start_ns = 0;
	for (int i = 0; i < GENERATIONS; i++) {
		if (open->generation < 0 &&
		    read_word(open->statistics + i * STATISTICS_BYTES) == open->counts[i] + 1)
			open->generation = i;
	}
	event->what = open->generation < 0 ? GENERATIONS : open->generation;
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
	if (site->roles & SITE_ENTRY &&
	    (!open->start_ns || site_entry_frame(site, regs) >= open->frame))
		begin(open, regs, site, cookie.argument, event.head.time_ns);
	else if (site->roles & SITE_ENTRY)
		open->depth++; /* a finalizer has called the collector, which returns at once */
	if (open->start_ns && site_exits(site, regs) && !--open->depth)
		end(open, &event);
	atomic_add(&cost_ns, bpf_ktime_get_ns() - event.head.time_ns + site_trap_ns(site));
	return 0;
}
