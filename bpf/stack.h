/*
 * Takes a user stack. Frames whose rules the recorder has shared are unwound here; from the first
 * one without, the stack is copied for the recorder, which then shares the rules that it needed.
 */
#pragma once

#define UNWIND_IMPLEMENTATION
#include "python_frames.h"
#include "site.h"

#define URGENT_INTERVAL_NS 10000000

_Static_assert(UNWIND_MAX_FRAMES <= LOOP_MAX_TURNS, "each frame takes a turn");

__u64 last_urgent_ns;

static __noinline void stack_fill_cache(struct scratch *scratch, __u64 address)
{
	__u64 size_bytes = STACK_CHUNK_BYTES - address % STACK_CHUNK_BYTES;

	barrier_var(size_bytes);
	if (size_bytes > STACK_CACHE_BYTES)
		size_bytes = STACK_CACHE_BYTES;
	scratch->cache_start = address;
	scratch->cache_bytes =
		bpf_probe_read_user(scratch->cache, size_bytes, (void *)address) ? 0 : size_bytes;
}

/* memory is a struct scratch, to read through its cache, or NULL for a single word. */
UNWIND_INLINE bool unwind_read(const void *memory, __u64 address, __u64 *value)
{
	struct scratch *scratch = (struct scratch *)memory;
	__u64 offset;

	if (!scratch)
		return !bpf_probe_read_user(value, sizeof(*value), (void *)address);
	offset = address - scratch->cache_start;
	if (offset >= STACK_CACHE_BYTES || offset + sizeof(*value) > scratch->cache_bytes) {
		stack_fill_cache(scratch, address);
		offset = 0;
	}
	barrier_var(offset);
	*value = *(__u64 *)&scratch->cache[offset % STACK_CACHE_BYTES];
	return scratch->cache_bytes >= sizeof(*value);
}

static __always_inline void stack_load_registers(struct unwind_state *state,
						 const struct registers *regs)
{
#pragma unroll
	for (__u32 i = 0; i < UNWIND_REGISTERS; i++)
		state->regs[i] = ((const __u64 *)regs)[register_slot(i)];
	state->pc = regs->pc;
	state->in_call = false;
	state->known = (register_mask)-1;
	state->spilled = 0;
}

/* Between an exec's two programs, and once exiting, the user registers describe nothing. */
static __always_inline bool has_user_stack(struct task_struct *task)
{
	return !(task->flags & (PF_EXITING | PF_IO_WORKER | PF_KTHREAD)) &&
	       !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

/* The kernel single-steps a probed instruction in a copy, which has no unwind rules. */
static __noinline void stack_see_through_probes(struct unwind_state *state,
						struct task_struct *task)
{
	struct uprobe_task *utask = task->utask;

	if (utask && utask->active_uprobe && state->pc - utask->xol_vaddr < STEP_SLOT_BYTES)
		state->pc += utask->vaddr - utask->xol_vaddr;
}

static __always_inline const struct unwind_rule *stack_shared_rule(struct rule_key key)
{
	const struct shared_rule *shared = bpf_map_lookup_elem(&shared_rules, &key);
	__u8 place = key.pc % RULE_BLOCK_BYTES;

	if (shared)
		return &shared->rule;
	key.pc = RULE_BLOCK_OF(key.pc);
	shared = bpf_map_lookup_elem(&shared_rules, &key);
	return shared && place >= shared->first && place <= shared->last ? &shared->rule : NULL;
}

static __always_inline const struct unwind_rule *stack_find_rule(struct scratch *scratch,
								 struct rule_key key)
{
	struct recent_rule *recent =
		&scratch->recent_rules[(key.pc * HASH_MULTIPLIER >> 32) % RECENT_RULES];
	const struct unwind_rule *rule;

	if (recent->pc == key.pc && recent->space == key.space &&
	    recent->generation == scratch->generation)
		return &recent->rule;
	rule = stack_shared_rule(key);
	/* Only return addresses are cached, as an innermost pc seldom comes again. */
	if (rule && stack_event_of(scratch)->resume.in_call)
		*recent = (struct recent_rule){ key.pc, key.space, scratch->generation, *rule };
	return rule;
}

LOOP_BODY(stack_walk_frame, struct scratch **context)
{
	struct scratch *scratch = *context;
	struct stack_event *event = stack_event_of(scratch);
	struct rule_key key = { .pc = event->resume.pc, .space = event->head.target.space };
	const struct unwind_rule *rule = stack_find_rule(scratch, key);
	__u64 *next = stack_data_end(scratch);

	if (!rule || !next)
		return 1;
	*next = key.pc;
	scratch->used_bytes += sizeof(*next);
	event->user_depth++;
	event->result = unwind_step(&event->resume, rule, scratch);
	return event->result != UNWIND_MORE || event->user_depth == UNWIND_MAX_FRAMES;
}

/* Global, to be verified once. */
__noinline int stack_find_goroutine(struct scratch *scratch, __u64 thread)
{
	const struct shared_rule *shared;
	struct stack_event *event;

	if (!scratch)
		return 0;
	event = stack_event_of(scratch);
	shared = bpf_map_lookup_elem(&shared_rules,
				     &(struct rule_key){ GO_LAYOUT_PC, event->head.target.space });
	if (shared)
		goroutine_find(&event->resume.goroutine, &shared->go_layout, thread, NULL);
	else
		event->resume.goroutine = (struct goroutine){};
	return 0;
}

/* The nearest address above sp that is known to lie past every frame. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp)
{
	__u64 main_top = task->mm->start_stack + 8;
	__u64 thread_top = thread_pointer(task); /* libc keeps it above the stack */

	if (thread_top > sp && thread_top < main_top)
		return thread_top;
	return main_top > sp ? main_top : ~0ULL;
}

/*
 * Global, so that it is verified once, by itself. Within the loop, Linux 6.12 would follow the
 * ranges of the addresses down every path, and take 25 times as long over each program.
 */
__noinline int stack_append(struct scratch *scratch, __u64 from, __u64 size_bytes)
{
	void *to = scratch ? stack_data_end(scratch) : NULL;

	barrier_var(size_bytes);
	if (!to || size_bytes > STACK_CHUNK_BYTES ||
	    bpf_probe_read_user(to, size_bytes, (void *)from))
		return false;
	scratch->used_bytes += size_bytes;
	return true;
}

/* Copies the stack's outermost chunks, down to `floor` at most. Global, to be verified once. */
__noinline int stack_copy_outer(struct scratch *scratch, __u64 floor, __u64 top)
{
	struct stack_event *event;
	__u64 end = (top + STACK_CHUNK_BYTES - 1) / STACK_CHUNK_BYTES * STACK_CHUNK_BYTES;

	if (!scratch)
		return 0;
	event = stack_event_of(scratch);
	event->outer_end = end;
	for (int i = 1; i <= STACK_COPY_CHUNKS && end > floor; i++) {
		end -= STACK_CHUNK_BYTES;
		if (event->inner_bytes + i * STACK_CHUNK_BYTES >
			    STACK_COPY_CHUNKS * STACK_CHUNK_BYTES ||
		    !stack_append(scratch, end, STACK_CHUNK_BYTES))
			break;
	}
	return 0;
}

/*
 * Chunk by chunk, because any of them can be unreadable. A stack that is too long, or has untouched
 * pages, mostly has one large buffer in it, so both its ends are taken. From a Go thread's system
 * stack, the walk goes on in its goroutine's, which is then copied in place of the outer end.
 */
static __noinline void stack_copy(struct scratch *scratch, struct task_struct *task)
{
	struct stack_event *event = stack_event_of(scratch);
	const struct goroutine *goroutine = &event->resume.goroutine;
	__u64 sp = event->resume.regs[DWARF_SP], top = stack_top(task, sp), ignored;
	__u64 from = sp - RED_ZONE_BYTES, used_bytes = scratch->used_bytes, limit;

	if (!unwind_read(NULL, from, &ignored))
		from = sp;
	event->copy_start = from;
	if (goroutine_has(goroutine, sp))
		top = goroutine->stack_end;
	else if (goroutine->stack_end && top - from > GOROUTINE_COPY_BYTES)
		top = from + GOROUTINE_COPY_BYTES;
	limit = top - from > (STACK_COPY_CHUNKS - 1) * STACK_CHUNK_BYTES
			? from + (STACK_COPY_CHUNKS / 2 - 1) * STACK_CHUNK_BYTES
			: top;
	for (int i = 0; i < STACK_COPY_CHUNKS && from < limit; i++) {
		__u64 chunk_end = (from | (STACK_CHUNK_BYTES - 1)) + 1;

		if (!stack_append(scratch, from, (chunk_end < top ? chunk_end : top) - from))
			break;
		from = chunk_end;
	}
	event->inner_bytes = scratch->used_bytes - used_bytes;
	if (goroutine_is_elsewhere(goroutine, sp))
		stack_copy_outer(scratch, goroutine->sp, goroutine_copy_end(goroutine));
	else if (from < top)
		stack_copy_outer(scratch, from, top);
}

/* Registers that were saved in frames already unwound lie below the copy. */
static __noinline void stack_read_spilled(struct unwind_state *state)
{
#pragma unroll
	for (__u32 i = 0; i < UNWIND_SAVED_REGISTERS; i++) {
		__u64 *reg = &state->regs[unwind_saved_register(i)];

		if (state->spilled >> unwind_saved_register(i) & 1)
			unwind_read(NULL, *reg, reg);
	}
	state->spilled = 0;
}

/* Call stack_load_registers() first. Returns false if it needs a copy and the ring is too full. */
static __always_inline bool stack_add_user(struct scratch *scratch, struct task_struct *task,
					   enum ring_share copy_share)
{
	const __u32 *generation = bpf_map_lookup_elem(&shared_generation, &(__u32){ 0 });
	struct stack_event *event = stack_event_of(scratch);

	scratch->generation = generation ? *generation : 0;
	scratch->cache_bytes = 0;
	python_add_frames(scratch, task);
	event->result = UNWIND_MORE;
	stack_see_through_probes(&event->resume, task);
	stack_find_goroutine(scratch, thread_pointer(task));
	if (!event->after_trap)
		loop_run(stack_walk_frame, &scratch);
	if (event->result != UNWIND_MORE)
		return true;
	if (event->user_depth == UNWIND_MAX_FRAMES) {
		event->result = UNWIND_TRUNCATED;
		return true;
	}
	if (!ring_has_room(copy_share))
		return false;
	stack_read_spilled(&event->resume);
	stack_copy(scratch, task);
	return true;
}

/* The sooner the recorder sees a copy, the sooner it shares the rules that make copies needless. */
static __always_inline bool stack_send(struct scratch *scratch, enum ring_share share)
{
	const struct stack_event *event = stack_event_of(scratch);
	bool is_urgent = event->result == UNWIND_MORE &&
			 event->head.time_ns > last_urgent_ns + URGENT_INTERVAL_NS;

	if (is_urgent)
		last_urgent_ns = event->head.time_ns;
	return scratch_send(scratch, sizeof(*event), share, is_urgent);
}

/* Adds the user stack, sends the event and releases the scratch. Returns false if it was lost. */
static __always_inline bool stack_finish(struct scratch *scratch, struct task_struct *task,
					 enum ring_share copy_share, enum ring_share share)
{
	bool is_sent = stack_add_user(scratch, task, copy_share) && stack_send(scratch, share);

	scratch_release(scratch);
	return is_sent;
}
