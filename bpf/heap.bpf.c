/*
 * The heap: uprobes on the malloc family. Live blocks are matched here, so that the totals stay
 * exact when the ring is too full to announce a block with its stack.
 */
#include "heap_maps.h"
#include "stack.h"

/* The outermost allocator call that a thread is in. */
struct heap_thread {
	__u64 sp; /* 0 outside of one */
	__u64 size_bytes;
	__u64 result_address;	 /* posix_memalign's first argument */
	struct heap_key old_key; /* what realloc was given, if we know that block */
	struct heap_block old_block;
	__u32 space;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct heap_thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* the recorder sizes it by the mode */
	__type(key, struct heap_key);
	__type(value, struct heap_block);
} blocks SEC(".maps");

struct heap_account accounts[MAX_ARMED_PROCESSES];
__u64 last_serial;
__u64 uncounted_calls;

struct hit {
	struct event head;
	union heap_cookie cookie;
	struct task_struct *task;
	struct heap_account *account;
	struct heap_thread *thread;
	struct thread_notes *notes;
};

static __always_inline bool hit_begin(struct hit *hit, struct registers *regs)
{
	hit->cookie.bits = bpf_get_attach_cookie(regs);
	hit->task = bpf_get_current_task_btf();
	hit->account = &accounts[hit->cookie.account % MAX_ARMED_PROCESSES];
	if (!active || !hit->account->active || !event_identify(&hit->head, hit->task))
		return false;
	hit->head.time_ns = bpf_ktime_get_ns();
	hit->thread =
		bpf_task_storage_get(&threads, hit->task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	hit->notes = thread_notes(hit->task);
	if (!hit->thread || !hit->notes) {
		atomic_add(&uncounted_calls, 1);
		return false;
	}
	if (hit->thread->space != hit->head.target.space) {
		hit->thread->space = hit->head.target.space;
		hit->thread->sp = 0;
	}
	/* Probes outlive an exec. The new program has one thread when it first allocates. */
	if (hit->account->space != hit->head.target.space) {
		hit->account->space = hit->head.target.space;
		hit->account->live_bytes = 0;
		hit->account->live_blocks = 0;
	}
	return true;
}

static __always_inline void hit_end(struct hit *hit, __u64 trap_ns)
{
	__u64 spent_ns = trap_ns + bpf_ktime_get_ns() - hit->head.time_ns;

	atomic_add(&hit->account->cost_ns, spent_ns);
	hit->notes->delay_ns += spent_ns;
}

/* Done at the entry of free and realloc: afterwards another thread may be given the address. */
static __always_inline bool take_block(struct hit *hit, const struct heap_key *key,
				       struct heap_block *taken)
{
	const struct heap_block *block = bpf_map_lookup_elem(&blocks, key);

	if (!block) {
		atomic_add(&hit->account->counts.unmatched_frees, 1);
		return false;
	}
	*taken = *block;
	bpf_map_delete_elem(&blocks, key);
	return true;
}

static __always_inline void count_free(struct hit *hit, const struct heap_block *block)
{
	struct heap_account *account = hit->account;
	struct free_event event = { .head = hit->head, .serial = block->serial };

	atomic_add(&account->live_bytes, -block->size_bytes);
	atomic_add(&account->live_blocks, -1);
	event.head.type = EVENT_FREE;
	if (!block->serial) {
		atomic_add(&account->counts.unknown_deallocations, 1);
		atomic_add(&account->counts.unknown_freed_bytes, block->size_bytes);
	} else if (!ring_send(&event.head, sizeof(event), RING_FOR_FREES)) {
		atomic_add(&account->counts.unsent_frees, 1);
	}
}

/* Returns the block's serial number, or 0 if there was no room for it. */
static __always_inline __u64 announce(struct hit *hit, const struct registers *regs, __u64 address,
				      __u64 size_bytes)
{
	struct scratch *scratch = ring_has_room(RING_FOR_DETAIL) ? scratch_claim() : NULL;
	struct stack_event *event;
	__u64 serial;

	if (!scratch)
		return 0;
	serial = __sync_fetch_and_add(&last_serial, 1) + 1;
	event = stack_event_of(scratch);
	stack_begin(scratch, &hit->head);
	event->head.type = EVENT_ALLOC;
	event->head.time_ns++; /* after the free that realloc has just sent */
	event->alloc.serial = serial;
	event->alloc.address = address;
	event->alloc.size_bytes = size_bytes;
	stack_load_registers(&event->resume, regs, true);
	if (!stack_add_user(scratch, hit->task, RING_FOR_COPIES) ||
	    !stack_send(scratch, RING_FOR_DETAIL))
		serial = 0;
	scratch_release(scratch);
	return serial;
}

static __always_inline void count_allocation(struct hit *hit, const struct registers *regs,
					     __u64 address, __u64 size_bytes)
{
	struct heap_account *account = hit->account;
	struct heap_key key = { .address = address, .space = hit->head.target.space };
	struct heap_block fresh = { .size_bytes = size_bytes }, *block = NULL;
	__u64 live_bytes = __sync_fetch_and_add(&account->live_bytes, size_bytes) + size_bytes;

	atomic_raise(&account->counts.peak_bytes, live_bytes);
	/* The map comes first: the recorder takes an announced block that is not in it as freed. */
	if (!bpf_map_update_elem(&blocks, &key, &fresh, BPF_ANY))
		block = bpf_map_lookup_elem(&blocks, &key);
	if (block) {
		atomic_add(&account->live_blocks, 1);
		block->serial = HEAP_SERIAL_PENDING;
		block->serial = fresh.serial = announce(hit, regs, address, size_bytes);
	} else {
		atomic_add(&account->counts.untracked_allocations, 1);
	}
	if (!fresh.serial) {
		atomic_add(&account->counts.unknown_allocations, 1);
		atomic_add(&account->counts.unknown_allocated_bytes, size_bytes);
	}
}

/* Saturates, since a product that wrapped to 0 would make reallocarray look like a free. */
static __always_inline __u64 product(__u64 count, __u64 size_bytes)
{
	__u64 limit = size_bytes ? ~0ULL / size_bytes : ~0ULL;

	barrier_var(limit);
	return count > limit ? ~0ULL : count * size_bytes;
}

static __always_inline void begin_call(struct hit *hit, __u64 sp, __u64 arg0, __u64 arg1,
				       __u64 arg2)
{
	struct heap_thread *thread = hit->thread;
	struct heap_key old = { .address = arg0, .space = hit->head.target.space };
	enum heap_call call = hit->cookie.call;
	bool resizes = call == HEAP_REALLOC || call == HEAP_REALLOCARRAY;

	if (call == HEAP_FREE) {
		struct heap_block block;

		if (arg0 && take_block(hit, &old, &block))
			count_free(hit, &block);
		return;
	}
	thread->sp = hit->notes->last_hijack.slot = sp;
	unwind_read(NULL, sp, &hit->notes->last_hijack.return_address);
	thread->size_bytes = call == HEAP_MALLOC	   ? arg0
			     : call == HEAP_CALLOC	   ? product(arg0, arg1)
			     : call == HEAP_REALLOCARRAY   ? product(arg1, arg2)
			     : call == HEAP_POSIX_MEMALIGN ? arg2
							   : arg1;
	thread->result_address = call == HEAP_POSIX_MEMALIGN ? arg0 : 0;
	thread->old_key.address = 0;
	if (resizes && arg0 && take_block(hit, &old, &thread->old_block))
		thread->old_key = old;
}

SEC("uprobe")
int on_entry(struct registers *regs)
{
	struct hit hit = {};

	if (!hit_begin(&hit, regs))
		return 0;
	/* The allocator calls itself, as in realloc(NULL, n). Only the outermost call counts. */
	if (regs->sp > hit.thread->sp)
		begin_call(&hit, regs->sp, regs->di, regs->si, regs->dx);
	hit_end(&hit, hit.cookie.stepped ? host.costs.stepped_ns : host.costs.emulated_ns);
	return 0;
}

static __always_inline void end_call(struct hit *hit, const struct registers *regs)
{
	struct heap_thread *thread = hit->thread;
	__u64 address = regs->ax;

	thread->sp = 0;
	if (thread->result_address &&
	    ((int)address != 0 || !unwind_read(NULL, thread->result_address, &address)))
		return;
	if (thread->old_key.address) {
		/* realloc returns NULL both when it fails and when size 0 has freed the block. */
		if (address || !thread->size_bytes)
			count_free(hit, &thread->old_block);
		else if (bpf_map_update_elem(&blocks, &thread->old_key, &thread->old_block,
					     BPF_ANY))
			atomic_add(&hit->account->counts.untracked_allocations, 1);
	}
	if (address)
		count_allocation(hit, regs, address, thread->size_bytes);
}

SEC("uretprobe")
int on_return(struct registers *regs)
{
	struct hit hit = {};

	if (!hit_begin(&hit, regs))
		return 0;
	if (regs->sp == hit.thread->sp + 8)
		end_call(&hit, regs);
	hit_end(&hit, host.costs.return_ns);
	return 0;
}
