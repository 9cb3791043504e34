/* `--probe [FILE:]GLOB`: which functions a user has asked to have timed. */
#pragma once

#include "base/error.h"
#include "stacks/elf/symbols.h"
#include "stacks/unwind/space.h"

#define SELECTOR_MAX_FUNCTIONS 50000

struct selector {
	const char *text; /* as typed */
	char *file;	  /* NULL for every file */
	char *glob;
	char *needle;	     /* a part that any mangled name must contain to match */
	struct image *image; /* what file turned out to be */
	bool is_step;	     /* it is --step's, and may name an operator or a scope instead */
	bool matched;
};

typedef vec(struct selector) selector_vec;

int selector_parse(struct selector *selector, const char *text, struct error *err);
void selector_cleanup(struct selector *selector);

/*
 * Finds the selector's file, if it has one: by path, else by name among what spaces have mapped,
 * else in the usual directories. Fails unless the glob matches a function there.
 */
int selector_resolve(struct selector *selector, struct image_set *images,
		     const struct space *const *spaces, size_t space_count, struct error *err);

typedef void symbol_visitor(void *context, const struct symbol *symbol);

/* Visits the image's matching functions, under their demangled names. */
void selector_each_match(const struct selector *selector, const struct image *image,
			 symbol_visitor *visit, void *context);
