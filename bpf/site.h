/* What a program learns at a site, which is a probed instruction: arguments, frame and exit. */
#pragma once

#include "cookie.h"
#include "shared.h"

/* Gives the cookie of the probe that was hit, or returns false if the hit is not ours. */
static __always_inline bool site_cookie(struct registers *regs, __u64 *cookie)
{
	if (!host.has_uprobe_multi)
		return trace_event_cookie(regs, task_pid(bpf_get_current_task_btf()), cookie);
	*cookie = bpf_get_attach_cookie(regs);
	return true;
}

static __always_inline const struct site_layout *site_layout(__u32 id)
{
	return bpf_map_lookup_elem(&shared_layouts, &id);
}

static __always_inline bool site_exits(const struct site_layout *site, const struct registers *regs)
{
	return site->roles & (branch_is_taken(site->condition, regs) ? SITE_EXIT_IF_TAKEN
								     : SITE_EXIT_IF_NOT_TAKEN);
}

static __always_inline __u64 site_trap_ns(const struct site_layout *site)
{
	return site->roles & SITE_STEPPED ? host.costs.stepped_ns : host.costs.emulated_ns;
}

static __always_inline __u64 register_read(const struct registers *regs, __u32 slot)
{
	return read_kernel_word((const __u64 *)regs + slot);
}

static __noinline __attribute__((unused)) __u64 site_value(const struct registers *regs,
							   const struct value_place *place)
{
	__u64 value;

	if (place->kind == VALUE_UNREAD)
		return 0;
	value = register_read(regs, place->slot) + place->offset;
	return place->kind == VALUE_IN_MEMORY ? read_word(value) : value;
}

static __always_inline __u64 site_entry_frame(const struct site_layout *site,
					      const struct registers *regs)
{
	return frame_at_entry(site_value(regs, &site->entry.sp));
}

static __always_inline __u64 site_exit_frame(const struct site_layout *site,
					     const struct registers *regs)
{
	return frame_at_exit(site_value(regs, &site->exit.sp));
}

/* Unwinds from a site to the function's caller, by the places of its entry or of its exit. */
static __always_inline void site_unwind(struct unwind_state *state, const struct registers *regs,
					const struct frame_places *places)
{
	__u64 frame = frame_at_entry(site_value(regs, &places->sp));

#pragma unroll
	for (__u32 i = 0; i < UNWIND_SAVED_REGISTERS; i++)
		state->regs[unwind_saved_register(i)] = site_value(regs, &places->saved[i]);
	state->regs[DWARF_SP] = frame_caller_sp(frame);
	state->pc = frame_return_address(frame) - 1;
	state->in_call = true;
}

static __always_inline __u64 argument_read(const struct registers *regs,
					   struct marker_argument argument)
{
	__u64 value;

	if (argument.place == ARGUMENT_CONSTANT)
		return argument.offset;
	value = register_read(regs, argument.slot);
	return argument.place == ARGUMENT_IN_MEMORY ? read_word(value + argument.offset) : value;
}

/* A call whose result is awaited. Only the outermost of a kind counts, so a thread keeps one. */
struct awaited_call {
	struct call_frame frame;
	__u64 entry_pc;
	bool has_left; /* by a jump to code without probes, so its return may go unseen */
};

enum nesting {
	NESTING_NONE,
	NESTING_WITHIN,	   /* the open call has made this one */
	NESTING_ABANDONED, /* the open call has ended unseen */
};

static __always_inline void call_begin(struct awaited_call *call, __u64 frame, __u64 pc)
{
	*call = (struct awaited_call){ { frame, frame_return_address(frame) }, pc };
}

/* Keeps *unseen as the count of the calls that have left and not come back. */
static __always_inline void call_set_left(struct awaited_call *call, bool has_left, __u64 *unseen)
{
	if (call->has_left != has_left)
		atomic_add(unseen, has_left ? 1 : -1);
	call->has_left = has_left;
}

/* How a call that begins with this frame, at this site, is related to the open call. */
static __always_inline enum nesting call_nesting(struct awaited_call *call, __u64 frame, __u64 pc,
						 __u64 *unseen)
{
	bool is_within;

	if (!call->frame.id)
		return NESTING_NONE;
	/* With the same frame it is a tail call, or at the same site the caller's next call. */
	is_within = is_in_frame(&call->frame, frame) &&
		    (frame == call->frame.id ? pc != call->entry_pc : !call->has_left);
	call_set_left(call, !is_within, unseen);
	return is_within ? NESTING_WITHIN : NESTING_ABANDONED;
}
