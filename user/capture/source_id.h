/* The ids and names of the sources of events, which capture/sources.def lists. */
#pragma once

enum source_id {
#define SOURCE(id, ...) SOURCE_##id,
#include "capture/sources.def"
	SOURCE_IDS,
};

const char *source_id_name(enum source_id id);

/* The option that sets the source's mode, without its dashes. */
const char *source_id_option(enum source_id id);

/* Returns SOURCE_IDS if no source has that name. */
enum source_id source_id_named(const char *name);
