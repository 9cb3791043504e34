/* Where the scheduler's source hooks in: tracepoints, or kprobes. Both give the same figures. */
#pragma once

#include "sources/source.h"

struct sched_bpf;

/* Before the object is loaded. */
int sched_hooks_choose(struct source *source, struct sched_bpf *bpf, struct error *err);
int sched_hooks_attach(struct source *source, struct error *err);

/* Whether io_uring's tracepoints are too old to tell which requests are in flight. */
bool sched_hooks_has_old_uring(struct kernel_types *types);

/* See bpf/rests.h. In a rest, a visit brings each thread's totals up to date. */
void sched_hooks_rest(struct sched_bpf *bpf);
void sched_hooks_visit_tasks(struct sched_bpf *bpf);
bool sched_hooks_resume(struct source *source, struct sched_bpf *bpf);
