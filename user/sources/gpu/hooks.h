/* What the sources that use bpf/gpu_hooks.bpf.c share. Each has a copy of that program. */
#pragma once

#include "gpu_hooks.h"
#include "sources/probes/site_layouts.h"

/* Loads the program the first time, as most hosts never need it. Returns whether it is there. */
bool hooks_load(struct source *source);
uint64_t hooks_cookie(struct source *source, enum hook_kind kind, const struct site_layout *layout);

struct hook_place {
	uint32_t stack; /* 0 if the event has none */
	uint32_t layer;
};

struct hook_place hooks_place(struct source *source, struct process *process,
			      const struct hook_event *event);

struct hook_counts {
	uint64_t cost_ns;
	uint64_t lost_events;
	uint64_t lost_stacks;
};

/* Each is since the start, and 0 until the program is loaded. */
struct hook_counts hooks_counts(const struct source *source);
uint64_t hooks_process_cost_ns(struct source *source, const struct process *process);
