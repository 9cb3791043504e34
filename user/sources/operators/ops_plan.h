/* Which instructions of an image to probe for operators, worked out once per image. */
#pragma once

#include "runtimes/runtime.h"
#include "sources/probes/links.h"

/* By its id in cookies. */
struct probed_function {
	uint32_t name;	/* a string */
	uint32_t group; /* the first of the functions that go on and off with it */
	uint16_t recipe;
	uint8_t kind;
	uint8_t traits;
	const struct runtime *runtime; /* or NULL for --probe's */
	const void *detail;
};

struct ops_plan {
	bool is_made;
	bool may_be_first;	 /* some function of it lacks OPERATOR_IS_NEVER_FIRST */
	bool runs_while_loading; /* as any function that --probe names might */
	uint64_t use_flag;	 /* as in struct operator_function */
	probe_point_vec points;	 /* with the function, its recipe and its layout in each cookie */
};

struct ops_planner {
	struct source *source;
	struct recipe *recipes; /* the kernel's */
	struct table plans;	/* by image */
	vec(struct probed_function) functions;
	struct table groups;	 /* by name */
	struct table recipe_ids; /* by recipe */
	struct table by_frame;	 /* an operator's name, a string, by its function's as text */
	size_t frames_named;
	bool has_step_function;	 /* --step has matched a function or an operator */
	struct table prefetched; /* the operators that were found ahead, by image */
};

/* Finds the operators in the large files of a running process. It needs only `prefetched`. */
void ops_planner_prefetch(struct ops_planner *planner, struct source *source, pid_t pid);

const struct ops_plan *ops_planner_find(struct ops_planner *planner, struct image *image);

/* Whether the process's memory shows that it has called none of the plan's functions so far. */
bool ops_plan_is_unused(const struct ops_plan *plan, const struct space *space,
			const struct mapping *mapping);

/* The site of a runtime's gate, which takes no time to find. Empty for any other image. */
probe_point_vec ops_plan_gate(struct image *image);

/* Says in the capture which of the frames that are new to it are operators. */
void ops_planner_name_frames(struct ops_planner *planner);
void ops_planner_cleanup(struct ops_planner *planner);

static inline const struct probed_function *ops_function_at(const struct ops_planner *planner,
							    const struct probe_point *point)
{
	return &planner->functions.items[(union ops_cookie){ .bits = point->cookie }.function];
}
