/* Adds variables and attributes to a walk. */
#pragma once

#include "objects/walk.h"

/* Adds the values of a dict of variables, which must have been claimed, under their keys. */
void dict_add_variables(struct object_walk *walk, struct object dict, struct name *scope);

/* Adds the object's attributes to the walk: each under its own name, or all under the object's. */
void attributes_follow(struct object_walk *walk, struct object object, struct name *name,
		       bool gives_names);
