/* The functions that an image names. Names stay in the file: libtorch's alone take 80 MB. */
#pragma once

#include "stacks/elf/image.h"

struct symbol {
	const char *name; /* as in the file, and in a loop, valid for one turn */
	uint64_t address;
	uint64_t size_bytes;
	bool is_import;
	bool is_resolver; /* an IFUNC: it picks the function that runs, and is not that function */
};

/* Loops over the functions of a table, which is image->exported or image->all. */
#define symbols_for_each(each, image, table) symbols_for_each_near(each, image, table, 0, 0)

/* The same, for those within this distance of an address, which is far quicker. 0 is any. */
#define symbols_for_each_near(each, image, table, address, distance_bytes) \
	for (scoped(symbols) struct symbol * (each) =                      \
		     symbols_open(image, table, address, distance_bytes);  \
	     symbols_next(each);)

/* Loops over image->all, with its variables. */
#define symbols_for_each_with_variables(each, image)                                      \
	for (scoped(symbols) struct symbol * (each) = symbols_open_with_variables(image); \
	     symbols_next(each);)

struct symbol *symbols_open_with_variables(const struct image *image);
struct symbol *symbols_open(const struct image *image, const struct symbol_table *table,
			    uint64_t address, uint64_t distance_bytes);
bool symbols_next(struct symbol *symbol);
void symbols_cleanup(struct symbol **symbol);

/* Finds a function or a variable that the image exports, without reading the whole table. */
bool symbols_find_export(const struct image *image, const char *name, struct symbol *symbol);

/* The same among all of its symbols, which reads them all. */
bool symbols_find_local(const struct image *image, const char *name, struct symbol *symbol);

/* The demangled name of the function that holds address, or NULL. The caller frees it. */
char *symbols_name_at(struct image *image, uint64_t address);
