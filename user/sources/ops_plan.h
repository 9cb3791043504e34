/* Which instructions of an image to probe for operators, worked out once per image. */
#pragma once

#include "ops_maps.h"
#include "sources/links.h"

struct ops_plan {
	bool is_made;
	bool has_operators;	/* besides dlopen */
	bool is_framework;	/* so none of its operators runs while it is being loaded */
	probe_point_vec points; /* their cookies lack the account and the generation */
};

struct ops_planner {
	struct source *source;
	struct table plans;  /* by image */
	struct table op_ids; /* by name */
	id_vec op_names;     /* a string, by op id; functions of one name share an id */
};

const struct ops_plan *ops_planner_find(struct ops_planner *planner, struct image *image);

/* The site of a framework's gate, which takes no time to find. Empty for any other image. */
probe_point_vec ops_plan_gate(struct image *image);

void ops_planner_cleanup(struct ops_planner *planner);
