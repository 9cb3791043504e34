/* What a program learns at a probed instruction: its arguments, and whether it leaves its function.
 */
#pragma once

#include "shared.h"

static __always_inline bool site_exits(__u32 roles, __u32 condition, const struct registers *regs)
{
	return roles & (jump_taken(condition, regs) ? SITE_EXIT_IF_TAKEN : SITE_EXIT_IF_NOT_TAKEN);
}

static __always_inline __u64 site_trap_ns(__u32 roles)
{
	return roles & SITE_STEPPED ? host.costs.stepped_ns : host.costs.emulated_ns;
}

static __always_inline __u64 argument_read(const struct registers *regs, struct argument argument)
{
	__u64 value = 0;

	if (argument.place == ARGUMENT_CONSTANT)
		return argument.offset;
	bpf_probe_read_kernel(&value, sizeof(value), (const __u64 *)regs + argument.slot);
	if (argument.place == ARGUMENT_IN_MEMORY)
		bpf_probe_read_user(&value, sizeof(value), (void *)(value + argument.offset));
	return value;
}
