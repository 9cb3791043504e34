/* Short names for frames, stacks and tasks. The caller frees each. None is made printable. */
#pragma once

#include "analysis/profile.h"

/* "function (file:line)". A native frame gets its line only if asked. */
char *label_frame(const struct profile *profile, const struct frame *frame, bool with_native_line);

/* A stack's innermost frame. */
char *label_top(const struct profile *profile, uint32_t stack);
/* What allocated, which is an operator if there is one, then " < " and its Python line or caller.
 */
char *label_site(const struct profile *profile, uint32_t stack);
/* The C library's function that waited, and then the same. */
char *label_wait(const struct profile *profile, uint32_t stack);

/* The operator that a script called, such as `item` or `to`, and then the same. */
char *label_gpu_wait(const struct profile *profile, uint32_t stack);

/* The name, after the process's host where there are several, and its rank. */
char *label_task(const struct profile *profile, const struct process_summary *process,
		 uint32_t name);
/* Such as "rank 1 python (pid 12)". */
char *label_process(const struct profile *profile, const struct process_summary *process);
/* Such as "Heap (partial)", for a chart or a track. */
char *label_pool(const struct profile *profile, enum pool_kind kind);
/* A labeler for a frame's id. */
char *label_line(const struct profile *profile, uint32_t frame);
