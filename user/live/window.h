/* The last few seconds of a recording that is under way, as records that can be made into a
 * profile. */
#pragma once

#include "analysis/profile.h"
#include "capture/rotation_state.h"

#define WINDOW_FLUSHES 5

struct window {
	struct dictionary dictionary;
	struct capture_reader reader;
	struct rotation_state before; /* what still holds of the records that it has dropped */
	vec(struct record) records;
	uint64_t flushes_ns[WINDOW_FLUSHES + 1]; /* the latest first */
	size_t flushes;
	struct profile profile; /* while has_profile, it holds the dictionary */
	bool has_profile;
};

/* Each drops the profile. The stream is unbuffered, so that it can be polled. */
int window_open(struct window *window, FILE *stream, struct error *err);
/* Takes in one chunk. Returns false once the recording is over. */
bool window_read(struct window *window);

/* Of one process, or all for 0. NULL if there is nothing to show. */
const struct profile *window_profile(struct window *window, uint32_t pid);
void window_cleanup(struct window *window);
