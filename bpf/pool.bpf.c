/*
 * The heap, tensor and custom pools. Hooks allocators with uprobes, and keeps every live block in
 * `blocks`, and each process's counters in `states`. Sends EVENT_ALLOC with a stack, and
 * EVENT_FREE. Frees are matched here, so the totals stay exact when the ring is too full for an
 * event.
 */
#include "pool_maps.h"
#include "stack.h"

/* The outermost call of one pool's allocator that a thread is in. */
struct open_call {
	struct awaited_call awaited;
	bool is_new;
	__u64 size_bytes;
	__u64 result_address; /* posix_memalign's first argument */
	__u64 old_address;    /* what realloc was given, if we know that block */
	struct block_value old_block;
	__u64 last_freed;
	struct block_generation generation;
};

struct pool_thread {
	struct open_call calls[TRACED_POOLS];
};

THREAD_MAP(threads, struct pool_thread);
GROWING_MAP(blocks, struct block_key, struct block_value, 1);
GROWING_MAP(states, struct pool_state_key, struct pool_state, MAX_ARMED_PROCESSES);

const volatile __u64 large_bytes = 0;

struct pool_state empty_state;

#define CPU_BITS 16 /* of a serial number */

MAP(serials, PERCPU_ARRAY, 0, __u32, __u64, 1); /* how many each CPU has given out */
__u64 uncounted_calls;

struct hit {
	struct event head;
	union pool_cookie cookie;
	const struct site_layout *site;
	struct task_struct *task;
	struct pool_state *state;
	struct open_call *call;
	struct thread_notes *notes;
	/* The block that was allocated at this hit. If there is none, address is 0. */
	__u64 address;
	__u64 size_bytes;
	struct block_value block;
	/* How to unwind to the caller, whose block it is. NULL at a USDT site. */
	const struct frame_places *caller;
};

static __always_inline struct pool_state *find_state(const struct hit *hit)
{
	struct pool_state_key key = { hit->head.target.process, hit->cookie.pool };
	struct pool_state *state = bpf_map_lookup_elem(&states, &key);

	if (state || !hit->cookie.creates_state)
		return state;
	bpf_map_update_elem(&states, &key, &empty_state, BPF_NOEXIST);
	state = bpf_map_lookup_elem(&states, &key);
	if (!state)
		atomic_add(&uncounted_calls, 1);
	return state;
}

static __always_inline bool hit_begin(struct hit *hit, struct registers *regs)
{
	struct pool_thread *thread;
	__u64 pool;

	if (!site_cookie(regs, &hit->cookie.bits))
		return false;
	hit->task = bpf_get_current_task_btf();
	hit->site = site_layout(hit->cookie.layout);
	if (!active || !hit->site || !event_identify(&hit->head, hit->task))
		return false;
	hit->head.time_ns = bpf_ktime_get_ns();
	hit->state = find_state(hit);
	pool = hit->cookie.pool;
	barrier_var(pool);
	if (!hit->state || pool >= TRACED_POOLS)
		return false;
	thread = thread_storage(&threads, hit->task);
	hit->notes = thread_notes(hit->task);
	if (!thread || !hit->notes) {
		atomic_add(&uncounted_calls, 1);
		return false;
	}
	/* Probes outlive an exec. The new program has one thread when it first allocates. */
	if (hit->state->generation.space != hit->head.target.space) {
		hit->state->generation.space = hit->head.target.space;
		hit->state->live_bytes = 0;
	}
	hit->call = &thread->calls[pool];
	if (hit->call->generation.space != hit->state->generation.space ||
	    hit->call->generation.epoch != hit->state->generation.epoch)
		*hit->call = (struct open_call){ .generation = hit->state->generation };
	return true;
}

static __always_inline void hit_end(struct hit *hit)
{
	__u64 spent_ns = bpf_ktime_get_ns() - hit->head.time_ns + site_trap_ns(hit->site);

	atomic_add(&hit->state->cost_ns, spent_ns);
	hit->notes->delay_ns += spent_ns;
}

/* Done at the entry of free and realloc: afterwards another thread may be given the address. */
static __always_inline bool take_block(struct hit *hit, __u64 address, struct block_value *taken)
{
	struct block_key key = { address, hit->call->generation };
	const struct block_value *block = bpf_map_lookup_elem(&blocks, &key);
	bool is_repeat = hit->call->last_freed == address; /* as when delete goes on to free */

	hit->call->last_freed = address;
	if (!block) {
		if (!is_repeat)
			atomic_add(&hit->state->counts.unmatched_frees, 1);
		return false;
	}
	*taken = *block;
	bpf_map_delete_elem(&blocks, &key);
	return true;
}

static __always_inline void count_free(struct hit *hit, const struct block_value *block)
{
	struct free_event event = { hit->head, block->serial, hit->cookie.pool };
	struct pool_state *state = hit->state;

	atomic_add(&state->live_bytes, -block->bytes);
	event.head.type = EVENT_FREE;
	if (!block->serial) {
		atomic_add(&state->counts.unknown_deallocations, block->count);
		atomic_add(&state->counts.unknown_freed_bytes, block->bytes);
	} else if (!ring_send(&event.head, sizeof(event), RING_FOR_TOTALS)) {
		atomic_add(&state->counts.unsent_frees, 1);
	}
}

/* Returns the block's serial number, or 0 if there was no room for it. */
static __always_inline __u64 send_allocation(struct hit *hit, const struct registers *regs)
{
	__u64 *given = bpf_map_lookup_elem(&serials, &(__u32){ 0 });
	struct scratch *scratch = given && ring_has_room(RING_FOR_DETAIL) ? scratch_claim() : NULL;
	struct stack_event *event;
	__u64 serial;

	if (!scratch)
		return 0;
	serial = (__sync_fetch_and_add(given, 1) + 1) << CPU_BITS | bpf_get_smp_processor_id();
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
	event->alloc.epoch = hit->call->generation.epoch;
	stack_load_registers(&event->resume, regs);
	if (hit->caller)
		site_unwind(&event->resume, regs, hit->caller);
	else
		bpf_probe_read_user_str(event->alloc.name, sizeof(event->alloc.name),
					(void *)function_argument(regs, 2));
	return stack_finish(scratch, hit->task, RING_FOR_COPIES, RING_FOR_DETAIL) ? serial : 0;
}

/* For the I/O hooks, which tell of the buffers that may be in such a block. */
__noinline int note_large_block(__u32 process, __u64 start, __u64 end)
{
	struct large_span *span;

	bpf_map_update_elem(&shared_large_spans, &process, &(struct large_span){}, BPF_NOEXIST);
	span = bpf_map_lookup_elem(&shared_large_spans, &process);
	if (span) {
		atomic_raise(&span->start_inverted, ~start);
		atomic_raise(&span->end, end);
	}
	return 0;
}

static __always_inline void count_allocation(struct hit *hit, const struct registers *regs)
{
	struct block_key key = { hit->address, hit->call->generation };
	struct pool_state *state = hit->state;
	struct block_value *block = NULL;

	atomic_raise(&state->counts.peak_bytes,
		     __sync_fetch_and_add(&state->live_bytes, hit->block.bytes) + hit->block.bytes);
	hit->call->last_freed = 0;
	if (hit->size_bytes >= large_bytes)
		note_large_block(hit->head.target.process, hit->address,
				 hit->address + hit->size_bytes);
	/* The map comes first: to the recorder, a sent block that is not in it is freed. */
	hit->block.serial = SERIAL_PENDING;
	if (!bpf_map_update_elem(&blocks, &key, &hit->block, BPF_ANY))
		block = bpf_map_lookup_elem(&blocks, &key);
	hit->block.serial = 0;
	if (block)
		block->serial = hit->block.serial = send_allocation(hit, regs);
	else
		atomic_add(&state->counts.untracked_allocations, 1);
	if (!hit->block.serial) {
		atomic_add(&state->counts.unsent_allocations, 1);
		atomic_add(&state->counts.unknown_allocations, hit->block.count);
		atomic_add(&state->counts.unknown_allocated_bytes, hit->block.bytes);
	}
}

static __always_inline void set_new_block(struct hit *hit, __u64 address, __u64 size_bytes)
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

static __always_inline __u64 argument(const struct hit *hit, const struct registers *regs,
				      int index)
{
	return site_value(regs, &hit->site->entry.values[index]);
}

static __always_inline void begin_call(struct hit *hit, const struct registers *regs, __u64 frame)
{
	__u64 arg0 = argument(hit, regs, 0), arg1 = argument(hit, regs, 1),
	      arg2 = argument(hit, regs, 2);
	enum pool_call kind = hit->cookie.call;
	struct open_call *call = hit->call;

	call_begin(&call->awaited, frame, regs->pc);
	call->is_new = kind == CALL_NEW;
	call->size_bytes = kind == CALL_MALLOC || kind == CALL_NEW ? arg0
			   : kind == CALL_CALLOC		   ? product(arg0, arg1)
			   : kind == CALL_REALLOCARRAY		   ? product(arg1, arg2)
			   : kind == CALL_POSIX_MEMALIGN	   ? arg2
								   : arg1;
	call->result_address = kind == CALL_POSIX_MEMALIGN ? arg0 : 0;
	call->old_address = 0;
	if ((kind == CALL_REALLOC || kind == CALL_REALLOCARRAY) && arg0 &&
	    take_block(hit, arg0, &call->old_block))
		call->old_address = arg0;
}

/* A realloc whose result is unknown counts as a success, or its old block would seem to leak. */
static __always_inline void release_old_block(struct hit *hit)
{
	if (hit->call->old_address)
		count_free(hit, &hit->call->old_block);
	hit->call->old_address = 0;
}

static __always_inline void end_call(struct hit *hit, __u64 address)
{
	struct open_call *call = hit->call;
	struct block_key old = { call->old_address, call->generation };

	call->awaited.frame.id = 0;
	if (call->result_address &&
	    ((int)address != 0 || !unwind_read(NULL, call->result_address, &address)))
		return;
	/* realloc returns NULL both when it fails and when size 0 has freed the block. */
	if (address || !call->size_bytes)
		release_old_block(hit);
	else if (old.address && bpf_map_update_elem(&blocks, &old, &call->old_block, BPF_ANY))
		atomic_add(&hit->state->counts.untracked_allocations, 1);
	set_new_block(hit, address, call->size_bytes);
	hit->caller = &hit->site->exit;
}

/* An allocator calls itself, as in realloc(NULL, n), and only the outermost call counts. */
static __always_inline bool is_nested(struct hit *hit, const struct registers *regs, __u64 frame)
{
	enum nesting nesting = call_nesting(&hit->call->awaited, frame, regs->pc,
					    &hit->state->counts.unseen_returns);

	if (nesting == NESTING_ABANDONED) {
		release_old_block(hit);
		hit->call->awaited.frame.id = 0;
	}
	return nesting == NESTING_WITHIN;
}

static __always_inline void enter(struct hit *hit, const struct registers *regs)
{
	__u64 frame = site_entry_frame(hit->site, regs), address;
	enum pool_call kind = hit->cookie.call;
	bool is_within = is_nested(hit, regs, frame);
	struct block_value block;

	if (kind == CALL_FREE || kind == CALL_FREE_METHOD) {
		address = kind == CALL_FREE ? argument(hit, regs, 0) : argument(hit, regs, 1);
		/* What a new-handler frees is the program's doing, and not the allocator's. */
		if (address && (!is_within || hit->call->is_new) &&
		    take_block(hit, address, &block))
			count_free(hit, &block);
	} else if (kind == CALL_BLOCK_METHOD) {
		__u64 size_bytes = argument(hit, regs, 2);

		set_new_block(hit, size_bytes ? argument(hit, regs, 1) : 0, size_bytes);
		hit->caller = &hit->site->entry;
	} else if (kind == CALL_BLOCK) {
		set_new_block(hit, function_argument(regs, 0), function_argument(regs, 1));
	} else if (kind == CALL_SAMPLED_BLOCK) {
		set_new_block(hit, argument(hit, regs, 0), argument(hit, regs, 1));
		hit->block = (struct block_value){ argument(hit, regs, 2), argument(hit, regs, 3) };
		hit->caller = &hit->site->entry;
	} else if (kind == CALL_FIRST_HOOK) {
		hit->call->awaited.entry_pc = 0;
	} else if (!is_within) {
		begin_call(hit, regs, frame);
	}
}

static __always_inline void leave(struct hit *hit, const struct registers *regs)
{
	const struct site_layout *site = hit->site;
	bool is_unseen = site->roles & SITE_RESULT_UNSEEN;

	if (site_exit_frame(site, regs) != hit->call->awaited.frame.id)
		return;
	call_set_left(&hit->call->awaited, is_unseen, &hit->state->counts.unseen_returns);
	if (is_unseen)
		release_old_block(hit);
	else
		end_call(hit, site_value(regs, &site->exit.values[0]));
}

/* One program serves for entries and exits, as the unwinder in it takes long to verify. */
SEC("uprobe")
int on_site(struct registers *regs)
{
	struct hit hit = {};

	if (!hit_begin(&hit, regs))
		return 0;
	if (hit.site->roles & SITE_ENTRY)
		enter(&hit, regs);
	if (site_exits(hit.site, regs))
		leave(&hit, regs);
	if (hit.address)
		count_allocation(&hit, regs);
	hit_end(&hit);
	return 0;
}
