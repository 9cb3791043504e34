/* The Python code objects that the kernel has described, and the frames that name places in them.
 */
#pragma once

#include "capture/dictionary.h"
#include "events.h"

struct python_codes {
	struct table by_id;
	struct table by_space; /* the ids of each one's, to forget them with it */
};

void python_codes_add(struct python_codes *codes, struct dictionary *dictionary,
		      const struct python_code_event *event);

/* Returns a frame of the dictionary, or 0 if the code was never described. */
uint32_t python_codes_frame(const struct python_codes *codes, struct dictionary *dictionary,
			    const struct python_frame *frame);

void python_codes_forget(struct python_codes *codes, uint32_t space);
void python_codes_cleanup(struct python_codes *codes);
