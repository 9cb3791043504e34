/* The functions that an image names. Names stay in the file: libtorch's alone take 80 MB. */
#pragma once

#include "stacks/elf/image.h"

struct symbol {
	const char *name; /* as in the file, and valid only during the visit */
	uint64_t address;
	uint64_t size_bytes;
	bool is_import;
	bool is_resolver; /* an IFUNC: it picks the function that runs, and is not that function */
};

typedef void symbol_visitor(void *context, const struct symbol *symbol);

/* Visits the functions of image->exported or image->all. */
void symbols_each(const struct image *image, const struct symbol_table *table,
		  symbol_visitor *visit, void *context);

/* The same, for those within this distance of an address, which is far quicker. */
void symbols_each_near(const struct image *image, const struct symbol_table *table,
		       uint64_t address, uint64_t distance_bytes, symbol_visitor *visit,
		       void *context);

/* Finds a function or a variable that the image exports, without reading the whole table. */
bool symbols_find_export(const struct image *image, const char *name, struct symbol *symbol);

/* The same among all of its symbols, which reads them all. */
bool symbols_find_local(const struct image *image, const char *name, struct symbol *symbol);

/* The demangled name of the function that holds address, or NULL. The caller frees it. */
char *symbols_name_at(struct image *image, uint64_t address);
