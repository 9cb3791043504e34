/*
 * One step of stack unwinding, compiled into both the BPF programs and the recorder.
 *
 * The recorder reduces a frame's DWARF rules to a fixed-size unwind_rule and shares it with the
 * kernel. Whoever includes this header defines unwind_read() for the memory that it can see.
 */
#pragma once

#include "arch/abi.h"

#define UNWIND_MAX_FRAMES 1024

enum unwind_base {
	UNWIND_SAME,	   /* the callee has not touched it */
	UNWIND_LOST,	   /* it cannot be recovered */
	UNWIND_FROM_CFA,   /* in memory, relative to the canonical frame address */
	UNWIND_FROM_FRAME, /* in memory, relative to the rule's frame_register */
};

_Static_assert(UNWIND_LOST == 1 && UNWIND_FROM_CFA == 2 && UNWIND_FROM_FRAME == 3,
	       "the step tests their bits, to need no branch");

/* The address ((base + before_align) & -(1 << align_log2)) + offset. */
struct unwind_slot {
	__s32 offset;
	__s16 before_align;
	__u8 align_log2;
	__u8 base;
};

enum unwind_rule_flag {
	RULE_NONE = 1 << 0,	    /* there is no way past this frame */
	RULE_OUTERMOST = 1 << 1,    /* a thread's first frame */
	RULE_SIGNAL = 1 << 2,	    /* the caller was interrupted, so its pc is no return address */
	RULE_CFA_INDIRECT = 1 << 3, /* CFA = *(register + offset) + addend */
	RULE_USES_FRAME = 1 << 4,
	RULE_DECODED = 1 << 5, /* inferred from the instructions, for want of DWARF */
	RULE_RETURN_IN_FRAME_REGISTER = 1 << 6, /* as in vfork, which pops its return address */
};

/* What a frame on a Go thread's system stack has to do with the stack of the thread's goroutine. */
enum unwind_link {
	LINK_NONE,
	LINK_RETURNS,	/* the frame itself lies at the goroutine's saved sp */
	LINK_RESUMES,	/* its caller is at the saved sp and pc; with no goroutine, it has none */
	LINK_SCHEDULES, /* the frames outside of it have let go of their goroutine */
};

struct unwind_rule {
	__u8 flags;
	__u8 cfa_register;
	__u8 frame_register;
	__u8 link;
	__s32 cfa_offset;
	__s32 cfa_addend;
	struct unwind_slot return_address;
	struct unwind_slot saved[UNWIND_SAVED_REGISTERS];
};

enum goroutine_status {
	GOROUTINE_UNSOUGHT, /* there was no struct go_layout to find it by */
	GOROUTINE_UNKNOWN,
	GOROUTINE_NONE,	 /* the thread is between goroutines */
	GOROUTINE_SAVED, /* sp and pc are where it last left its stack */
};

struct goroutine {
	__u64 status;
	__u64 sp; /* unless it is saved, only where a copy of the stack should start */
	__u64 pc;
	__u64 stack_start;
	__u64 stack_end;
};

ARCH_INLINE bool goroutine_has(const struct goroutine *goroutine, __u64 address)
{
	return address >= goroutine->stack_start && address < goroutine->stack_end;
}

struct unwind_state {
	__u64 regs[UNWIND_REGISTERS];
	__u64 pc; /* with in_call, one less than the return address, so inside the call */
	register_mask known;
	/* For these, regs[] holds where the value was saved. Most are never needed, or read. */
	register_mask spilled;
	__u32 in_call;
	struct goroutine goroutine;
};

enum unwind_result {
	UNWIND_MORE,
	UNWIND_COMPLETE,
	UNWIND_BROKEN,
	UNWIND_TRUNCATED,
};

#ifdef UNWIND_IMPLEMENTATION

#define UNWIND_INLINE static inline __attribute__((always_inline))

UNWIND_INLINE bool unwind_read(const void *memory, __u64 address, __u64 *value);

UNWIND_INLINE bool unwind_register(struct unwind_state *state, const void *memory, __u32 number,
				   __u64 *value)
{
	number &= UNWIND_REGISTERS - 1;
	*value = state->regs[number];
	if (!(state->known >> number & 1))
		return false;
	return !(state->spilled >> number & 1) || unwind_read(memory, *value, value);
}

/* Without branches: each would multiply the paths that the verifier has to walk. */
UNWIND_INLINE __u64 unwind_slot_address(const struct unwind_slot *slot, __u64 cfa, __u64 frame)
{
	__u64 base = cfa + (slot->base & 1) * (frame - cfa);

	return ((base + slot->before_align) & ~0ULL << (slot->align_log2 & 63)) + slot->offset;
}

UNWIND_INLINE void unwind_restore_saved(struct unwind_state *state, const struct unwind_rule *rule,
					__u64 cfa, __u64 frame)
{
	state->known &= UNWIND_SAVED_MASK;
#ifdef __bpf__
#pragma unroll
#endif
	for (__u32 i = 0; i < UNWIND_SAVED_REGISTERS; i++) {
		const struct unwind_slot *slot = &rule->saved[i];
		__u32 number = unwind_saved_register(i);

		if (slot->base == UNWIND_SAME)
			continue;
		state->regs[number] = unwind_slot_address(slot, cfa, frame);
		state->spilled |= 1 << number;
		state->known = (state->known & ~(1 << number)) | (slot->base >> 1 & 1) << number;
	}
	state->regs[DWARF_SP] = cfa;
	state->known |= 1 << DWARF_SP;
}

/* Moves state to the goroutine's stack, if the link leads there. */
UNWIND_INLINE enum unwind_result unwind_follow_link(struct unwind_state *state, __u8 link)
{
	struct goroutine *goroutine = &state->goroutine;

	if (link == LINK_SCHEDULES) {
		goroutine->status = GOROUTINE_NONE;
		return UNWIND_MORE;
	}
	if (link == LINK_RESUMES && goroutine->status == GOROUTINE_NONE)
		return UNWIND_COMPLETE;
	if (goroutine->status != GOROUTINE_SAVED)
		return UNWIND_BROKEN;
	goroutine->status = GOROUTINE_UNKNOWN;
	state->regs[DWARF_SP] = goroutine->sp;
	state->known = 1 << DWARF_SP;
	if (link == LINK_RESUMES) {
		state->in_call = true;
		state->pc = goroutine->pc - 1;
	}
	return UNWIND_MORE;
}

/* Moves state from a frame to its caller, by that frame's rule. */
UNWIND_INLINE enum unwind_result unwind_step(struct unwind_state *state,
					     const struct unwind_rule *rule, const void *memory)
{
	__u64 cfa, frame = 0, slot, pc;

	if (rule->flags & RULE_OUTERMOST)
		return UNWIND_COMPLETE;
	if (rule->link) {
		enum unwind_result result = unwind_follow_link(state, rule->link);

		if (result != UNWIND_MORE || rule->link == LINK_RESUMES)
			return result;
	}
	if (rule->flags & RULE_NONE || !unwind_register(state, memory, rule->cfa_register, &cfa))
		return UNWIND_BROKEN;
	cfa += rule->cfa_offset;
	if (rule->flags & RULE_CFA_INDIRECT && !unwind_read(memory, cfa, &cfa))
		return UNWIND_BROKEN;
	cfa += rule->cfa_addend;
	if (rule->flags & RULE_USES_FRAME &&
	    !unwind_register(state, memory, rule->frame_register, &frame))
		return UNWIND_BROKEN;

	slot = unwind_slot_address(&rule->return_address, cfa, frame);
	pc = frame;
	if (!(rule->flags & RULE_RETURN_IN_FRAME_REGISTER) && !unwind_read(memory, slot, &pc))
		return UNWIND_BROKEN;
	if (!pc)
		return UNWIND_BROKEN;

	unwind_restore_saved(state, rule, cfa, frame);
	state->in_call = !(rule->flags & RULE_SIGNAL);
	state->pc = return_address_strip(pc) - state->in_call;
	return UNWIND_MORE;
}

#endif
