/*
 * Finds the cookie of the probe that was hit, where probes are attached through trace events.
 *
 * The kernel keeps one cookie for a whole event, and all processes that have the same probes share
 * the event. So a probe's cookie is kept in two parts, which XOR joins: what sets the probe apart
 * from the event's first one is a constant argument in its definition, and the first one's cookie
 * for each process is in a map. Neither part depends on where the file is mapped.
 */
#pragma once

#include "maps.h"
#include "trace_event_maps.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct fetch_insn {
	unsigned long immediate;
};

struct probe_arg {
	struct fetch_insn *code;
};

struct trace_probe {
	unsigned int nr_args;
	struct probe_arg args[];
};

struct trace_uprobe {
	struct trace_probe tp;
};

/* While a trace event's programs run, the thread's utask->vaddr points to this. */
struct uprobe_dispatch_data {
	struct trace_uprobe *tu;
};

#pragma clang attribute pop

HASH_MAP(base_cookies, struct event_link_key, __u64, 1); /* the keeper's own map takes its place */

/* Returns false for a process without a link, such as a vfork's child in its parent's memory. */
static __always_inline bool trace_event_cookie(void *context, __u32 pid, __u64 *cookie)
{
	struct event_link_key key = { bpf_get_attach_cookie(context), pid };
	const __u64 *base = bpf_map_lookup_elem(&base_cookies, &key);
	struct task_struct *task = bpf_get_current_task_btf();
	struct uprobe_dispatch_data *dispatch = (void *)BPF_CORE_READ(task, utask, vaddr);

	if (!base) {
		key.pid = 0;
		base = bpf_map_lookup_elem(&base_cookies, &key);
	}
	if (!base)
		return false;
	*cookie = *base ^ BPF_CORE_READ(dispatch, tu, tp.args[0].code, immediate);
	return true;
}
