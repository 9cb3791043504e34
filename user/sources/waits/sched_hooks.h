/* Where the scheduler's source hooks in: tracepoints, or kprobes. Both give the same figures. */
#pragma once

#include "sources/source.h"

struct sched_bpf;

/* Before the object is loaded. */
int sched_hooks_choose(struct source *source, struct sched_bpf *bpf, struct error *err);
int sched_hooks_attach(struct sched_bpf *bpf, struct error *err);
