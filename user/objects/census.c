#include "objects/census.h"

#include "objects/dicts.h"
#include "objects/frames.h"

#define WORD 8ULL
#define MODULE_GLOBALS 16
/* The interpreter's state has sys.modules within this, at a place that varies with the build. */
#define SEARCHED_STATE_BYTES (16 << 10)
#define MAX_ENTRIES_BEFORE_SYS 256 /* sys and builtins are the first to be imported */
#define MAX_MODULES 100000

static bool has_module(struct object_walk *walk, uint64_t dict, const char *wanted)
{
	struct dict_entries entries;

	if (!object_is(object_at(&walk->types, dict), OBJECT_DICT))
		return false;
	entries = dict_entries_of(walk, dict);
	for (uint64_t i = 0; i < MIN(entries.count, MAX_ENTRIES_BEFORE_SYS); i++) {
		scoped(memory) char *name = NULL;

		if (!object_is(object_at(&walk->types, dict_value(walk, &entries, i)),
			       OBJECT_MODULE))
			continue;
		name = name_of_string(&walk->types, walk->layout, dict_key(walk, &entries, i));
		if (strcmp(name, wanted) == 0)
			return true;
	}
	return false;
}

/* Returns sys.modules, or 0. An interpreter that exits empties that before it frees the rest. */
static uint64_t find_modules(struct object_walk *walk)
{
	uint64_t state = walk_word(walk, walk->layout->main_interpreter + walk->request->load_bias);

	for (uint64_t offset = 0; state && offset < SEARCHED_STATE_BYTES; offset += WORD) {
		uint64_t dict = walk_word(walk, state + offset);

		if (has_module(walk, dict, "sys") && has_module(walk, dict, "builtins"))
			return dict;
	}
	return 0;
}

/* Every module is claimed first, or a variable that names one would seem to hold all of it. */
static void add_modules(struct object_walk *walk, uint64_t modules)
{
	struct dict_entries entries = dict_entries_of(walk, modules);

	object_walk_claim(walk, modules);
	for (uint64_t i = 0; i < MIN(entries.count, MAX_MODULES); i++) {
		struct object module = object_at(&walk->types, dict_value(walk, &entries, i));
		uint64_t globals = walk_word(walk, module.address + MODULE_GLOBALS);

		if (object_is(module, OBJECT_MODULE) && object_walk_claim(walk, module.address) &&
		    object_walk_claim(walk, globals))
			*table_get(&walk->modules, &globals, struct name *) = names_child(
				&walk->names, NULL, (struct label){ dict_key(walk, &entries, i) });
	}
	table_for_each(const void, name, &walk->modules) {
		struct object globals = object_at(&walk->types, *(const uint64_t *)table_key(name));

		if (object_is(globals, OBJECT_DICT))
			dict_add_variables(walk, globals, *(struct name *const *)name);
	}
}

bool census_take(struct census *census, const struct census_request *request)
{
	scoped(object_walk) struct object_walk walk;
	uint64_t modules;

	object_walk_begin(&walk, request);
	modules = find_modules(&walk);
	if (!modules)
		return false;
	add_modules(&walk, modules);
	object_walk_follow_names(&walk);
	/* Locals come and go, so an object that a module's name leads to keeps that name. */
	frames_add_running(&walk);
	object_walk_follow_names(&walk);
	object_walk_follow_items(&walk);
	census->is_cut = walk.is_cut;
	names_fill_census(&walk.names, census, &walk.types, walk.layout);
	peek_forget_all(&walk.peek);
	return !request->is_cancelled && has_module(&walk, modules, "sys");
}

void census_cleanup(struct census *census)
{
	vec_for_each(name, &census->names) {
		free(name->path);
		free(name->type);
		free(name->contents);
	}
	vec_for_each(type, &census->types)
		free(type->name);
	vec_free(&census->names);
	vec_free(&census->types);
	*census = (struct census){};
}
