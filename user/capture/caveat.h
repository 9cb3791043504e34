/* Why a figure is not exact. A capture holds a code and its arguments, and a report words them. */
#pragma once

#include <stdbool.h>

#include "capture/records.h"
#include "capture/source_id.h"

enum caveat_code {
	CAVEAT_NONE,
#define CAVEAT(name, code, ...) CAVEAT_##name = (code),
#include "capture/caveats.def"
};

/* All that logic may ask of a caveat, apart from its status. */
enum caveat_trait {
	TRAIT_NOTHING_TO_MEASURE = 1 << 0, /* the host or the targets lack it, and nothing failed */
	TRAIT_LACKS_WAKERS = 1 << 1,	   /* some of who woke whom is missing */
};

/* A row of caveats.def. */
struct caveat_kind {
	enum status status;
	unsigned int traits; /* enum caveat_trait */
	const char *text;
	const char *remedy; /* or NULL */
};

/* It needs only the arguments that its text has. */
struct caveat {
	enum caveat_code code;
	enum caveat_code cause; /* a caveat without arguments, whose remedy this one takes */
	const char *name;	/* of a function, a process or an event */
	const char *file;
	const char *message; /* the kernel's or a library's own */
	uint64_t number;
};

/* A code that only a later release knows gives the row of CAVEAT_UNKNOWN. */
const struct caveat_kind *caveat_kind_of(enum caveat_code code);

/* The caveat of that source as a sentence, without a full stop. The caller frees it. */
char *caveat_word(const struct caveat *caveat, enum source_id source);
