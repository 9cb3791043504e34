#include "objects/census.h"

#include "objects/attributes.h"
#include "objects/dicts.h"
#include "objects/frames.h"
#include "objects/modules.h"
#include "objects/texts.h"
#include "runtimes/rules.h"
#include "stacks/interpreters/python_threads.h"

#define MAX_MODULES 100000

/* By its __file__. One that has none is built in, but for __main__, which a notebook runs in. */
static bool is_library(struct object_reader *reader, uint64_t globals, uint64_t name)
{
	scoped(memory) char *file =
		string_read(reader, dict_find(reader, globals, "__file__"), PATH_MAX);

	return file ? rules_is_library_script(file) : !string_is(reader, name, "__main__");
}

/* Every module is claimed first, or a variable that names one would seem to hold all of it. */
static void claim_modules(struct object_walk *walk, uint64_t modules)
{
	struct object_reader *reader = &walk->reader;
	struct dict_entries entries = dict_entries_of(reader, modules);

	object_walk_claim(walk, modules);
	for (uint64_t i = 0; i < MIN(entries.count, MAX_MODULES) && object_walk_can_go_on(walk);
	     i++) {
		uint64_t module = dict_value(reader, &entries, i);
		uint64_t globals = module_globals(reader, module);

		if (globals && object_walk_claim(walk, module) && object_walk_claim(walk, globals))
			*table_get(&walk->modules, &globals, struct name *) =
				names_child(&walk->names, NULL,
					    (struct label){ dict_key(reader, &entries, i) });
	}
}

static void add_globals(struct object_walk *walk)
{
	table_for_each(const void, name, &walk->modules) {
		struct object globals =
			object_at(&walk->reader, *(const uint64_t *)table_key(name));
		struct name *module = *(struct name *const *)name;

		if (!object_is(globals, OBJECT_DICT) || !object_walk_can_go_on(walk))
			continue;
		module->is_of_library =
			is_library(&walk->reader, globals.address, module->label.address);
		dict_add_variables(walk, globals, module);
	}
}

/* Returns the main interpreter's sys.modules, or 0. That one is the oldest, and is taken first. */
static uint64_t add_interpreters(struct object_walk *walk)
{
	struct script_reader scripts = object_reader_scripts(&walk->reader);
	scoped(vec) address_vec interpreters = python_interpreters(&scripts);
	uint64_t first = 0;

	while (interpreters.count) {
		uint64_t modules =
			modules_of(&walk->reader, interpreters.items[--interpreters.count]);

		first = first ?: modules;
		if (!first)
			return 0;
		if (modules)
			claim_modules(walk, modules);
	}
	add_globals(walk);
	return first;
}

bool census_take(struct census *census, const struct census_request *request)
{
	scoped(object_walk) struct object_walk walk;
	struct waiting_queue of_libraries;
	uint64_t modules;

	object_walk_begin(&walk, request);
	modules = add_interpreters(&walk);
	if (!modules)
		return false;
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
	names_fill_census(&walk.names, census, &walk.reader);
	peek_forget_all(&walk.reader.peek);
	return !request->is_cancelled && modules_are_whole(&walk.reader, modules);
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
