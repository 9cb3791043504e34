#include "objects/modules.h"

#include "objects/dicts.h"
#include "objects/texts.h"

#define MODULE_GLOBALS 16
/* The interpreter's state has sys.modules within this, at a place that varies with the build. */
#define SEARCHED_STATE_BYTES (16 << 10)
#define MAX_ENTRIES_BEFORE_SYS 256 /* sys and builtins are the first to be imported */

uint64_t module_globals(struct object_reader *reader, uint64_t module)
{
	return object_is(object_at(reader, module), OBJECT_MODULE)
		       ? object_field(reader, module, MODULE_GLOBALS)
		       : 0;
}

static bool has_module(struct object_reader *reader, const struct dict_entries *entries,
		       const char *wanted)
{
	for (uint64_t i = 0; i < MIN(entries->count, MAX_ENTRIES_BEFORE_SYS); i++) {
		if (module_globals(reader, dict_value(reader, entries, i)) &&
		    string_is(reader, dict_key(reader, entries, i), wanted))
			return true;
	}
	return false;
}

bool modules_are_whole(struct object_reader *reader, uint64_t modules)
{
	struct dict_entries entries;

	if (!object_is(object_at(reader, modules), OBJECT_DICT))
		return false;
	entries = dict_entries_of(reader, modules);
	return has_module(reader, &entries, "sys") && has_module(reader, &entries, "builtins");
}

uint64_t modules_of(struct object_reader *reader, uint64_t interpreter)
{
	for (uint64_t offset = 0; interpreter && offset < SEARCHED_STATE_BYTES; offset += WORD) {
		if (modules_are_whole(reader, object_word(reader, interpreter + offset)))
			return object_word(reader, interpreter + offset);
	}
	return 0;
}
