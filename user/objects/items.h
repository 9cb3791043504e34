/* Each kind of object's size, and what it holds other than by attributes. */
#pragma once

#include "objects/walk.h"

/* Charges the object to the name, and adds its items to the walk. */
void items_follow(struct object_walk *walk, struct object object, struct name *name);
