/*
 * Pools of memory: uprobes on allocators. Live blocks are matched here, so that the totals stay
 * exact when the ring is too full to announce a block with its stack.
 */
#include "pool_maps.h"
#include "stack.h"

/* The outermost call of one pool's allocator that a thread is in. */
struct open_call {
	__u64 sp; /* 0 outside of one */
	__u64 ip;
	__u64 return_address; /* if it can be left by an exception, else 0 */
	__u64 size_bytes;
	__u64 result_address; /* posix_memalign's first argument */
	__u64 old_address;    /* what realloc was given, if we know that block */
	struct block_value old_block;
	__u64 last_freed;
	struct block_era era;
};

struct pool_thread {
	struct open_call calls[TRACED_POOLS];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct pool_thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1); /* the recorder sizes it by the mode */
	__type(key, struct block_key);
	__type(value, struct block_value);
} blocks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_ARMED_PROCESSES);
	__type(key, struct account_key);
	__type(value, struct pool_account);
} accounts SEC(".maps");

struct pool_account no_account;
__u64 last_serial;
__u64 uncounted_calls;

struct hit {
	struct event head;
	union pool_cookie cookie;
	struct task_struct *task;
	struct pool_account *account;
	struct open_call *call;
	struct thread_notes *notes;
	/* The block that this hit has brought, if it has an address. */
	__u64 address;
	__u64 size_bytes;
	struct block_value block;
};

static __always_inline struct pool_account *find_account(const struct hit *hit)
{
	struct account_key key = { hit->head.target.process, hit->cookie.pool };
	struct pool_account *account = bpf_map_lookup_elem(&accounts, &key);

	if (account || !hit->cookie.opens_account)
		return account;
	bpf_map_update_elem(&accounts, &key, &no_account, BPF_NOEXIST);
	account = bpf_map_lookup_elem(&accounts, &key);
	if (!account)
		atomic_add(&uncounted_calls, 1);
	return account;
}

static __always_inline bool hit_begin(struct hit *hit, struct registers *regs)
{
	struct pool_thread *thread;
	__u64 pool;

	hit->cookie.bits = bpf_get_attach_cookie(regs);
	hit->task = bpf_get_current_task_btf();
	if (!active || !event_identify(&hit->head, hit->task))
		return false;
	hit->head.time_ns = bpf_ktime_get_ns();
	hit->account = find_account(hit);
	pool = hit->cookie.pool;
	barrier_var(pool);
	if (!hit->account || pool >= TRACED_POOLS)
		return false;
	thread = thread_storage(&threads, hit->task);
	hit->notes = thread_notes(hit->task);
	if (!thread || !hit->notes) {
		atomic_add(&uncounted_calls, 1);
		return false;
	}
	/* Probes outlive an exec. The new program has one thread when it first allocates. */
	if (hit->account->era.space != hit->head.target.space) {
		hit->account->era.space = hit->head.target.space;
		hit->account->live_bytes = 0;
	}
	hit->call = &thread->calls[pool];
	if (hit->call->era.space != hit->account->era.space ||
	    hit->call->era.epoch != hit->account->era.epoch)
		*hit->call = (struct open_call){ .era = hit->account->era };
	return true;
}

static __always_inline void hit_end(struct hit *hit)
{
	__u64 spent_ns = bpf_ktime_get_ns() - hit->head.time_ns +
			 (hit->cookie.call == CALL_RETURNED ? host.costs.return_ns
			  : hit->cookie.stepped		    ? host.costs.stepped_ns
							    : host.costs.emulated_ns);

	atomic_add(&hit->account->cost_ns, spent_ns);
	hit->notes->delay_ns += spent_ns;
}

/* Done at the entry of free and realloc: afterwards another thread may be given the address. */
static __always_inline bool take_block(struct hit *hit, __u64 address, struct block_value *taken)
{
	struct block_key key = { address, hit->call->era };
	const struct block_value *block = bpf_map_lookup_elem(&blocks, &key);
	bool is_repeat = hit->call->last_freed == address; /* as when delete goes on to free */

	hit->call->last_freed = address;
	if (!block) {
		atomic_add(&hit->account->counts.unmatched_frees, !is_repeat);
		return false;
	}
	*taken = *block;
	bpf_map_delete_elem(&blocks, &key);
	return true;
}

static __always_inline void count_free(struct hit *hit, const struct block_value *block)
{
	struct free_event event = { hit->head, block->serial, hit->cookie.pool };
	struct pool_account *account = hit->account;

	atomic_add(&account->live_bytes, -block->bytes);
	event.head.type = EVENT_FREE;
	if (!block->serial) {
		atomic_add(&account->counts.unknown_deallocations, block->count);
		atomic_add(&account->counts.unknown_freed_bytes, block->bytes);
	} else if (!ring_send(&event.head, sizeof(event), RING_FOR_TOTALS)) {
		atomic_add(&account->counts.unsent_frees, 1);
	}
}

/* Returns the block's serial number, or 0 if there was no room for it. */
static __always_inline __u64 announce(struct hit *hit, const struct registers *regs)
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
	event->alloc.address = hit->address;
	event->alloc.size_bytes = hit->size_bytes;
	event->alloc.weight_bytes = hit->block.bytes;
	event->alloc.count = hit->block.count;
	event->alloc.pool = hit->cookie.pool;
	event->alloc.epoch = hit->call->era.epoch;
	stack_load_registers(&event->resume, regs, true);
	if (hit->cookie.call == CALL_BLOCK) {
		bpf_probe_read_user_str(event->alloc.name, sizeof(event->alloc.name),
					(void *)regs->arg2);
		event->resume.pc++;
		event->resume.in_call = false;
	} else if (hit->cookie.call != CALL_RETURNED) {
		stack_skip_to_caller(&event->resume);
	}
	if (!stack_add_user(scratch, hit->task, RING_FOR_COPIES) ||
	    !stack_send(scratch, RING_FOR_DETAIL))
		serial = 0;
	scratch_release(scratch);
	return serial;
}

static __always_inline void count_allocation(struct hit *hit, const struct registers *regs)
{
	struct block_key key = { hit->address, hit->call->era };
	struct pool_account *account = hit->account;
	struct block_value *block = NULL;

	atomic_raise(&account->counts.peak_bytes,
		     __sync_fetch_and_add(&account->live_bytes, hit->block.bytes) +
			     hit->block.bytes);
	hit->call->last_freed = 0;
	/* The map comes first: the recorder takes an announced block that is not in it as freed. */
	hit->block.serial = SERIAL_PENDING;
	if (!bpf_map_update_elem(&blocks, &key, &hit->block, BPF_ANY))
		block = bpf_map_lookup_elem(&blocks, &key);
	hit->block.serial = 0;
	if (block)
		block->serial = hit->block.serial = announce(hit, regs);
	else
		atomic_add(&account->counts.untracked_allocations, 1);
	if (!hit->block.serial) {
		atomic_add(&account->counts.unsent_allocations, 1);
		atomic_add(&account->counts.unknown_allocations, hit->block.count);
		atomic_add(&account->counts.unknown_allocated_bytes, hit->block.bytes);
	}
}

static __always_inline void bring_block(struct hit *hit, __u64 address, __u64 size_bytes)
{
	hit->address = address;
	hit->size_bytes = hit->block.bytes = size_bytes;
	hit->block.count = 1;
}

/* Saturates, since a product that wrapped to 0 would make reallocarray look like a free. */
static __always_inline __u64 product(__u64 count, __u64 size_bytes)
{
	__u64 limit = size_bytes ? ~0ULL / size_bytes : ~0ULL;

	barrier_var(limit);
	return count > limit ? ~0ULL : count * size_bytes;
}

static __always_inline void begin_call(struct hit *hit, const struct registers *regs)
{
	__u64 arg0 = regs->arg0, arg1 = regs->arg1, arg2 = regs->arg2, return_address = 0;
	enum pool_call kind = hit->cookie.call;
	struct open_call *call = hit->call;

	unwind_read(NULL, regs->sp, &return_address);
	call->sp = regs->sp;
	call->ip = regs->pc;
	call->return_address = kind == CALL_NEW ? return_address : 0;
	if (kind != CALL_NEW)
		hit->notes->last_hijack = (struct unwind_hijack){ call->sp, return_address };
	call->size_bytes = kind <= CALL_NEW		 ? arg0
			   : kind == CALL_CALLOC	 ? product(arg0, arg1)
			   : kind == CALL_REALLOCARRAY	 ? product(arg1, arg2)
			   : kind == CALL_POSIX_MEMALIGN ? arg2
							 : arg1;
	call->result_address = kind == CALL_POSIX_MEMALIGN ? arg0 : 0;
	call->old_address = (kind == CALL_REALLOC || kind == CALL_REALLOCARRAY) && arg0 &&
					    take_block(hit, arg0, &call->old_block)
				    ? arg0
				    : 0;
}

static __always_inline void end_call(struct hit *hit, __u64 address)
{
	struct open_call *call = hit->call;
	struct block_key old = { call->old_address, call->era };

	call->sp = 0;
	if (call->result_address &&
	    ((int)address != 0 || !unwind_read(NULL, call->result_address, &address)))
		return;
	if (old.address) {
		/* realloc returns NULL both when it fails and when size 0 has freed the block. */
		if (address || !call->size_bytes)
			count_free(hit, &call->old_block);
		else if (bpf_map_update_elem(&blocks, &old, &call->old_block, BPF_ANY))
			atomic_add(&hit->account->counts.untracked_allocations, 1);
	}
	bring_block(hit, address, call->size_bytes);
}

/* An allocator calls itself, as in realloc(NULL, n), and only the outermost call counts. */
static __always_inline bool is_nested(struct hit *hit, const struct registers *regs)
{
	struct open_call *call = hit->call;
	__u64 return_address = 0;

	if (!call->sp || !call->return_address)
		return regs->sp <= call->sp;
	unwind_read(NULL, call->sp, &return_address);
	if (regs->sp <= call->sp && regs->pc != call->ip &&
	    return_address == call->return_address) {
		/* After a tail call, the return probe of the function called will end this one. */
		if (regs->sp == call->sp && hit->cookie.call != CALL_NEW) {
			hit->notes->last_hijack =
				(struct unwind_hijack){ call->sp, return_address };
			call->return_address = 0;
		}
		return true;
	}
	atomic_add(&hit->account->counts.unseen_returns, 1);
	call->sp = 0;
	return false;
}

static __always_inline void enter(struct hit *hit, const struct registers *regs)
{
	__u64 arg0 = regs->arg0, arg1 = regs->arg1, arg2 = regs->arg2, arg3 = regs->arg3;
	enum pool_call kind = hit->cookie.call;
	struct block_value block;

	if (kind <= CALL_FREE_METHOD) {
		arg0 = kind == CALL_FREE ? arg0 : arg1;
		/* What a new-handler frees is the program's doing, and not the allocator's. */
		if (arg0 && (regs->sp > hit->call->sp || hit->call->return_address) &&
		    take_block(hit, arg0, &block))
			count_free(hit, &block);
	} else if (kind == CALL_BLOCK_METHOD) {
		bring_block(hit, arg2 ? arg1 : 0, arg2);
	} else if (kind == CALL_BLOCK) {
		bring_block(hit, arg0, arg1);
	} else if (kind == CALL_SAMPLED_BLOCK) {
		bring_block(hit, arg0, arg1);
		hit->block = (struct block_value){ arg2, arg3 };
	} else if (!is_nested(hit, regs)) {
		begin_call(hit, regs);
	}
}

/* One program serves for return probes too, as the unwinder in it takes long to verify. */
SEC("uprobe")
int on_site(struct registers *regs)
{
	struct hit hit = {};

	if (!hit_begin(&hit, regs))
		return 0;
	if (hit.cookie.call < CALL_RETURNED)
		enter(&hit, regs);
	else if (hit.cookie.call == CALL_RETURNED
			 ? regs->sp == hit.call->sp + 8
			 : regs->sp == hit.call->sp && hit.call->return_address)
		end_call(&hit, regs->result);
	if (hit.address)
		count_allocation(&hit, regs);
	hit_end(&hit);
	return 0;
}
