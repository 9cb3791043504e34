/* What a probed instruction stands for, and what hitting it costs. */
#pragma once

#include <linux/types.h>

enum site_role {
	SITE_ENTRY = 1 << 0,
	SITE_EXIT_IF_TAKEN = 1 << 1,
	SITE_EXIT_IF_NOT_TAKEN = 1 << 2,
	SITE_EXIT = SITE_EXIT_IF_TAKEN | SITE_EXIT_IF_NOT_TAKEN,
	SITE_TAIL_IF_TAKEN = 1 << 3, /* that exit is a jump to another function */
	SITE_STEPPED = 1 << 4,	     /* the kernel cannot emulate the instruction */
};

/* The condition of a site that is no conditional jump. Others are the jump's own 4-bit code. */
#define SITE_ALWAYS 16

/* Measured on this host, with an empty program. */
struct probe_costs {
	__u32 emulated_ns;
	__u32 stepped_ns;
	__u32 return_ns;
};
