/* CPython's garbage collections: a probe where each begins, and where it ends. */
#include "site.h"

struct collection {
	__u64 start_ns;
	__u64 sp;
	__u64 depth;
	__u64 generation;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct collection);
} collections SEC(".maps");

SEC("uprobe")
int on_site(struct registers *regs)
{
	union marker_cookie site = { .bits = bpf_get_attach_cookie(regs) };
	struct interval_event event = { .head.type = EVENT_COLLECTION };
	struct task_struct *task = bpf_get_current_task_btf();
	struct collection *open;

	if (!active || !event_identify(&event.head, task))
		return 0;
	event.head.time_ns = bpf_ktime_get_ns();
	open = bpf_task_storage_get(&collections, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!open) {
		atomic_add(&lost_events, 1);
	} else if (site.roles & SITE_ENTRY && (!open->start_ns || regs->sp >= open->sp)) {
		open->start_ns = event.head.time_ns;
		open->sp = regs->sp;
		open->depth = 1;
		open->generation = (__u32)argument_read(regs, site.argument);
	} else if (site.roles & SITE_ENTRY) {
		open->depth++; /* a finalizer asks for one, and is refused */
	}
	if (open && open->start_ns && site_exits(site.roles, site.condition, regs) &&
	    !--open->depth) {
		event.start_ns = open->start_ns;
		event.what = open->generation;
		open->start_ns = 0;
		if (!ring_send(&event.head, sizeof(event), RING_FOR_SAMPLES))
			atomic_add(&lost_events, 1);
	}
	atomic_add(&cost_ns, bpf_ktime_get_ns() - event.head.time_ns + site_trap_ns(site.roles));
	return 0;
}
