/*
 * Which processes a new recorder may follow. The agent learns of them from its last capture, and
 * under sudo the profiled program can rewrite that, so as to have another user's process recorded.
 */
#pragma once

#include <sys/types.h>

#include "base/vec.h"

/* Whether it is the user's own, or is one of those that were named, or a descendant of one. */
bool followed_is_allowed(pid_t pid, const id_vec *named, uid_t user);
