/*
 * Finds the goroutine that a thread of a Go program is working for. Like unwind.h, it is compiled
 * into both the BPF programs and the recorder, and reads through unwind_read().
 *
 * Go's runtime describes a goroutine by a `g` and a thread by an `m`. A thread's system stack and
 * its signal stack have a g each too. Thread-local storage points to the g whose stack is in use.
 */
#pragma once

#include "unwind.h"

/* The offsets that differ between builds. Zeroed, the program is not Go's, or they are unknown. */
struct go_layout {
	__s32 g_in_tls;	 /* from the thread pointer */
	__u32 curg_in_m; /* m.curg is the thread's goroutine */
};

/* BPF finds a space's layout among its shared rules, under this pc, which no code can have. */
#define GO_LAYOUT_PC (1ULL << 62)

#ifdef UNWIND_IMPLEMENTATION

/* Of each of the two stacks, so that both fit in one event. */
#define GOROUTINE_COPY_BYTES (60 << 10)

/* Offsets in a g, which are the same from Go 1.18 to 1.26. */
#define G_STACK_LO 0
#define G_STACK_HI 8
#define G_M 48
#define G_SCHED_SP 56
#define G_SCHED_PC 64

UNWIND_INLINE void goroutine_find(struct goroutine *found, const struct go_layout *layout,
				  __u64 thread_pointer, const void *memory)
{
	__u64 g, m, owner;

	*found = (struct goroutine){ .status = GOROUTINE_UNKNOWN };
	if (!unwind_read(memory, thread_pointer + layout->g_in_tls, &g) ||
	    !unwind_read(memory, g + G_M, &m) || !unwind_read(memory, m + layout->curg_in_m, &g))
		return;
	if (!g) {
		found->status = GOROUTINE_NONE;
		return;
	}
	if (!unwind_read(memory, g + G_M, &owner) || owner != m ||
	    !unwind_read(memory, g + G_STACK_LO, &found->stack_start) ||
	    !unwind_read(memory, g + G_STACK_HI, &found->stack_end))
		return;
	if (unwind_read(memory, g + G_SCHED_SP, &found->sp) &&
	    unwind_read(memory, g + G_SCHED_PC, &found->pc) && goroutine_has(found, found->sp))
		found->status = GOROUTINE_SAVED;
	/* To call the vdso, Go switches stacks and saves nothing here. Frames lie at the end. */
	else if (found->stack_end - found->stack_start > GOROUTINE_COPY_BYTES)
		found->sp = found->stack_end - GOROUTINE_COPY_BYTES;
	else
		found->sp = found->stack_start;
}

/* Whether a walk from this sp may cross to the goroutine's stack. */
UNWIND_INLINE bool goroutine_is_elsewhere(const struct goroutine *goroutine, __u64 sp)
{
	return goroutine->stack_end && !goroutine_has(goroutine, sp);
}

/* Where a copy of its stack, from its sp, ends. */
UNWIND_INLINE __u64 goroutine_copy_end(const struct goroutine *goroutine)
{
	__u64 limit = goroutine->sp + GOROUTINE_COPY_BYTES;

	return goroutine->stack_end < limit ? goroutine->stack_end : limit;
}

#endif
