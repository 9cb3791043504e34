#include "objects/census.h"

#include "objects/dicts.h"
#include "objects/frames.h"

#define WORD 8ULL
#define MODULE_GLOBALS 16
/* The interpreter's state has sys.modules within this, at a place that varies with the build. */
#define SEARCHED_STATE_BYTES (16 << 10)
#define MAX_ENTRIES_BEFORE_SYS 256 /* sys and builtins are the first to be imported */
#define MAX_ENTRIES_BEFORE_FILE 16
#define MAX_MODULES 100000

static bool is_word(struct object_walk *walk, uint64_t string, const char *word)
{
	scoped(memory) char *text = walk_word(walk, string + PYTHON_OBJECT_LENGTH) == strlen(word)
					    ? name_of_string(&walk->types, walk->layout, string)
					    : NULL;

	return text && strcmp(text, word) == 0;
}

static bool has_module(struct object_walk *walk, uint64_t dict, const char *wanted)
{
	struct dict_entries entries;

	if (!object_is(object_at(&walk->types, dict), OBJECT_DICT))
		return false;
	entries = dict_entries_of(walk, dict);
	for (uint64_t i = 0; i < MIN(entries.count, MAX_ENTRIES_BEFORE_SYS); i++) {
		if (object_is(object_at(&walk->types, dict_value(walk, &entries, i)),
			      OBJECT_MODULE) &&
		    is_word(walk, dict_key(walk, &entries, i), wanted))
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

/* By its __file__. One that has none is built in, but for __main__, which a notebook runs in. */
static bool is_library(struct object_walk *walk, uint64_t globals, uint64_t name)
{
	struct dict_entries entries = dict_entries_of(walk, globals);
	char text[PATH_MAX];

	for (uint64_t i = 0; i < MIN(entries.count, MAX_ENTRIES_BEFORE_FILE); i++) {
		if (!is_word(walk, dict_key(walk, &entries, i), "__file__"))
			continue;
		peek_text(&walk->peek, dict_value(walk, &entries, i) + walk->layout->ascii_data,
			  text, sizeof(text));
		return strstr(text, "-packages/") || strstr(text, "/lib/python3") ||
		       strstr(text, "/lib64/python3");
	}
	return !is_word(walk, name, "__main__");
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
		struct name *module = *(struct name *const *)name;

		if (!object_is(globals, OBJECT_DICT))
			continue;
		module->is_of_library = is_library(walk, globals.address, module->label.address);
		dict_add_variables(walk, globals, module);
	}
}

bool census_take(struct census *census, const struct census_request *request)
{
	scoped(object_walk) struct object_walk walk;
	struct waiting_queue of_libraries;
	uint64_t modules;

	object_walk_begin(&walk, request);
	modules = find_modules(&walk);
	if (!modules)
		return false;
	add_modules(&walk, modules);
	object_walk_follow_names(&walk);
	/*
	 * Locals come and go, so they follow the program's own containers, or an object's name
	 * would change between censuses. They come before libraries' registries, as of threads.
	 */
	of_libraries = object_walk_set_libraries_aside(&walk);
	object_walk_follow_items(&walk);
	frames_follow_running(&walk);
	object_walk_put_back(&walk, of_libraries);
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
