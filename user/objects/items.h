/* Each kind of object's size, and what it holds other than by attributes. */
#pragma once

#include "objects/walk.h"

/* Charges the object to the name, and adds its items to the walk. */
void items_follow(struct object_walk *walk, struct object object, struct name *name);
/* Only adds its items, for an object that has been charged. */
void items_follow_again(struct object_walk *walk, struct object object, struct name *name);

/* A dict's storage begins with the sizes of its parts. */
#define MAX_STORAGE_HEADER_BYTES 40
/* Where a list, a dict, a set or a deque keeps its items, or its first ones. Otherwise 0. */
uint64_t items_storage(struct object_walk *walk, struct object object);
