/* The Python code objects that the kernel has described, with their names and line tables. */
#pragma once

#include "capture/dictionary.h"
#include "events.h"

struct python_codes {
	struct table by_id;
	struct table by_space; /* the ids of each space's codes, to forget them when it ends */
};

static inline bool python_codes_have(const struct python_codes *codes, uint64_t id)
{
	return table_find(&codes->by_id, &id);
}

/* As UTF-8, a string whose characters have `width` bytes each. The caller frees it. */
char *python_text_decode(const uint8_t *bytes, size_t size_bytes, size_t width);

/* These are hooks of struct interpreter, whose state is a struct python_codes. */
void python_codes_add(void *state, struct dictionary *dictionary, const struct event *head);
uint32_t python_codes_frame(const void *state, struct dictionary *dictionary,
			    const struct script_frame *frame);
void python_codes_forget(void *state, uint32_t space);
void python_codes_cleanup(void *state);
