/* Which instructions of an image to probe for operators, worked out once per image. */
#pragma once

#include "ops_maps.h"
#include "sources/links.h"

struct ops_plan {
	bool is_made;

	bool is_framework;	/* so none of its operators runs while it is being loaded */
	probe_point_vec points; /* their cookies lack the account and the generation */
};

struct ops_planner {
	struct source *source;
	struct table plans;	  /* by image */
	struct table op_ids;	  /* by name */
	struct table by_function; /* an operator's name, a string, by its function's as text */
	size_t frames_named;
	id_vec op_names; /* a string, by op id; functions of one name share an id */
};

const struct ops_plan *ops_planner_find(struct ops_planner *planner, struct image *image);

/* The site of a framework's gate, which takes no time to find. Empty for any other image. */
probe_point_vec ops_plan_gate(struct image *image);

/* Says in the capture which of the frames that are new to it are operators. */
void ops_planner_name_frames(struct ops_planner *planner);
void ops_planner_cleanup(struct ops_planner *planner);
