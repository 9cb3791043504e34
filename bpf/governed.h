/* What a source's probes have cost each process, for the governor to read. */
#pragma once

#include "shared.h"

LRU_MAP(governed_ns, __u32, __u64, MAX_ARMED_PROCESSES); /* by process */

static __always_inline void governed_add(const struct event *head, __u64 spent_ns)
{
	__u64 *governed = bpf_map_lookup_elem(&governed_ns, &head->target.process);

	if (governed)
		atomic_add(governed, spent_ns);
	else
		bpf_map_update_elem(&governed_ns, &head->target.process, &spent_ns, BPF_NOEXIST);
}
