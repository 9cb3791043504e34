/*
 * Operators: uprobes on the entries and exits of functions, matched by stack pointer. No return
 * address is replaced, so an exception or a longjmp costs the calls that it skips and no more.
 */
#include "ops_maps.h"
#include "site.h"

struct open_call {
	__u64 sp;
	__u64 start_ns;
	__u64 start_delay_ns;
	__u64 children_ns;
	__u64 op;
};

struct ops_thread {
	struct open_call calls[OPS_MAX_DEPTH];
	__u64 depth;
	__u64 too_deep_sp; /* of the outermost call that found calls[] full */
	__u64 last_ip;
	__u64 last_sp;
	__u64 last_generation;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct ops_thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, OPS_MAX_TOTALS);
	__type(key, struct op_key);
	__type(value, struct op_totals);
} totals SEC(".maps");

struct ops_account accounts[MAX_ARMED_PROCESSES];
struct op_totals no_totals;

struct hit {
	__u64 time_ns;
	__u64 delay_ns;
	__u64 sp;
	__u64 op;
	struct ops_thread *thread;
	struct op_totals *totals;
};

/*
 * To take some operators off, the recorder attaches the rest anew and then closes the old link.
 * Meanwhile both links run for each trap, and the second must do nothing.
 */
static __always_inline bool is_repeat(struct ops_thread *thread, const struct registers *regs,
				      __u64 generation)
{
	bool repeat = thread->last_ip == regs->ip && thread->last_sp == regs->sp &&
		      thread->last_generation != generation;

	thread->last_ip = repeat ? 0 : regs->ip;
	thread->last_sp = regs->sp;
	thread->last_generation = generation;
	return repeat;
}

static __always_inline struct open_call *call_at(struct ops_thread *thread, __u64 index)
{
	barrier_var(index);
	return index < OPS_MAX_DEPTH ? &thread->calls[index] : NULL;
}

static __always_inline struct open_call *innermost(struct ops_thread *thread)
{
	return call_at(thread, *(volatile __u64 *)&thread->depth - 1);
}

static __always_inline void pop_call(struct ops_thread *thread, __u64 spent_ns)
{
	struct open_call *caller;

	thread->depth--;
	caller = innermost(thread);
	if (caller)
		caller->children_ns += spent_ns;
}

/* Drops the calls that began below sp: they were left without passing an exit. */
static __noinline void drop_abandoned(struct ops_thread *thread, __u64 sp)
{
	for (int i = 0; i < OPS_MAX_DEPTH; i++) {
		struct open_call *call = innermost(thread);

		if (!call || call->sp >= sp)
			break;
		pop_call(thread, call->children_ns);
	}
	if (thread->too_deep_sp < sp)
		thread->too_deep_sp = 0;
}

static __always_inline void enter(const struct hit *hit)
{
	struct ops_thread *thread = hit->thread;
	struct open_call *call;

	atomic_add(&hit->totals->calls, 1);
	drop_abandoned(thread, hit->sp + 1);
	call = call_at(thread, thread->depth);
	if (!call) {
		thread->too_deep_sp = thread->too_deep_sp ?: hit->sp;
		return;
	}
	*call = (struct open_call){ .sp = hit->sp,
				    .start_ns = hit->time_ns,
				    .start_delay_ns = hit->delay_ns,
				    .op = hit->op };
	thread->depth++;
}

/* Returns when the call began, or 0 if its entry was not seen. */
static __always_inline __u64 leave(const struct hit *hit, bool by_tail_call)
{
	struct op_totals *op = hit->totals;
	__u64 elapsed_ns, delay_ns, spent_ns, bucket;
	struct open_call *call;

	drop_abandoned(hit->thread, hit->sp);
	call = innermost(hit->thread);
	if (!call || call->op != hit->op || hit->thread->too_deep_sp)
		return 0;
	elapsed_ns = hit->time_ns - call->start_ns;
	delay_ns = hit->delay_ns - call->start_delay_ns;
	spent_ns = elapsed_ns > delay_ns + call->children_ns ? elapsed_ns - delay_ns
							     : call->children_ns;

	atomic_add(&op->timed_calls, 1);
	atomic_add(&op->total_ns, spent_ns);
	atomic_add(&op->self_ns, spent_ns - call->children_ns);
	if (by_tail_call)
		atomic_add(&op->tail_calls, 1);
	atomic_raise(&op->min_ns_inverted, ~spent_ns);
	atomic_raise(&op->max_ns, spent_ns);
	bucket = histogram_bucket(spent_ns);
	barrier_var(bucket);
	if (bucket < HISTOGRAM_BUCKETS)
		__sync_fetch_and_add(&op->buckets[bucket], 1);
	pop_call(hit->thread, spent_ns);
	return call->start_ns;
}

static __always_inline struct op_totals *find_totals(__u32 process, __u32 op)
{
	struct op_key key = { .process = process, .op = op };
	struct op_totals *found = bpf_map_lookup_elem(&totals, &key);

	if (found)
		return found;
	bpf_map_update_elem(&totals, &key, &no_totals, BPF_NOEXIST);
	return bpf_map_lookup_elem(&totals, &key);
}

static __always_inline void send_span(const struct hit *hit, struct task_struct *task,
				      __u64 start_ns)
{
	struct interval_event span = { .head = { .time_ns = hit->time_ns, .type = EVENT_SPAN },
				       .start_ns = start_ns,
				       .what = hit->op };

	if (event_identify(&span.head, task) &&
	    !ring_send(&span.head, sizeof(span), RING_FOR_DETAIL))
		atomic_add(&lost_events, 1);
}

SEC("uprobe")
int on_site(struct registers *regs)
{
	union ops_cookie site = { .bits = bpf_get_attach_cookie(regs) };
	struct ops_account *account = &accounts[site.account % MAX_ARMED_PROCESSES];
	struct task_struct *task = bpf_get_current_task_btf();
	struct hit hit = { .time_ns = bpf_ktime_get_ns(), .sp = regs->sp, .op = site.op };
	bool taken = jump_taken(site.condition, regs->flags);
	bool exits = site_exits(site.roles, site.condition, regs);
	struct thread_notes *notes;
	__u64 start_ns, spent_ns;

	if (hit.op == OP_GATE) {
		atomic_add(&account->gate_calls, 1);
		return 0;
	}
	if (!active)
		return 0;
	hit.thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	hit.totals = find_totals(account->process, hit.op);
	notes = thread_notes(task);
	if (!hit.thread || !hit.totals || !notes) {
		atomic_add(&account->uncounted_calls, site.roles & SITE_ENTRY);
		return 0;
	}
	if (is_repeat(hit.thread, regs, site.generation))
		return 0;

	hit.delay_ns = notes->delay_ns;
	if (site.roles & SITE_ENTRY)
		enter(&hit);
	start_ns = exits ? leave(&hit, taken && site.roles & SITE_TAIL_IF_TAKEN) : 0;
	if (start_ns)
		send_span(&hit, task, start_ns);

	spent_ns = bpf_ktime_get_ns() - hit.time_ns + site_trap_ns(site.roles);
	/* A step follows the program, so at an exit it delays the caller, not this call. */
	notes->delay_ns += spent_ns;
	atomic_add(&hit.totals->cost_ns, spent_ns);
	atomic_add(&account->cost_ns, spent_ns);
	return 0;
}
