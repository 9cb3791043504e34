/* What the running kernel can do, found by asking it, since distributions backport. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "gpu_driver.h"

/* Where it first filtered by process. Distributions backport it, so no one version says. */
#define UPROBE_MULTI_KERNELS "uprobe_multi (Linux 6.6.35, Ubuntu's updated 6.8, and 6.10 on)"

struct features {
	bool has_find_vma;
	bool has_map_allocator; /* hash maps can grow as they fill, in any kind of program */
	bool has_uprobe_multi;	/* and it filters by process, not by thread */
	bool has_kprobes;
	uint32_t pid_namespace; /* ours, or 0 if that is the initial one */
	struct gpu_majors gpu_majors;
};

/* Each fails with the remedy if nothing at all can be recorded. */
int features_check_privilege(struct error *err);
int features_check_btf(struct error *err);
int features_check_helpers(struct error *err); /* needs privilege */

/* Needs privilege. Also keeps libbpf quiet, unless OPSCOPE_DEBUG is set. */
struct features features_probe(void);

/* Those of the drivers that are loaded now. */
struct gpu_majors features_gpu_majors(void);
