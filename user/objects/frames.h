/* Local variables. Those of a function that is running or suspended have names of their own. */
#pragma once

#include "objects/walk.h"

/* Follows every thread's to the end. The outer frames come first, as they last the longest. */
void frames_follow_running(struct object_walk *walk);

/* These return the bytes of the frame, beyond its object's basic size. */
uint64_t frames_follow_suspended(struct object_walk *walk, uint64_t generator, struct name *name);
/* For a frame that has ended, whose variables are held by whoever keeps its traceback. */
uint64_t frames_follow_kept(struct object_walk *walk, uint64_t frame, struct name *name);
