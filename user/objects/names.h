/* The tree of names that a walk charges objects to. Their texts are read only for the large. */
#pragma once

#include <obstack.h>

#include "objects/census.h"
#include "objects/reader.h"

enum label_kind {
	LABEL_STRING,	/* a str object */
	LABEL_C_STRING, /* as a slot's name is */
	LABEL_LOCALS,	/* a str object that names a function */
};

struct label {
	uint64_t address;
	uint64_t kind;
};

struct name {
	struct name *parent; /* NULL for a module */
	struct label label;
	const struct object_type *type; /* NULL for a module or a function's locals */
	uint16_t depth;
	bool is_of_library; /* its module is not the program's own */
	uint32_t row;	    /* in the census, plus one */
	uint64_t bytes;
	uint64_t objects;
	struct share *shares; /* its bytes by type, for the first few types */
};

struct names {
	struct obstack arena;
	vec(struct name *) all; /* each after its parent */
	struct table locals;	/* by parent and label, as every call of a function has the same */
};

void names_init(struct names *names);

/* Returns the parent itself if the path would be too long, or if there are too many names. */
struct name *names_child(struct names *names, struct name *parent, struct label label);
void names_charge(struct names *names, struct name *name, struct object_type *type, uint64_t bytes,
		  uint64_t objects);
void names_fill_census(struct names *names, struct census *census, struct object_reader *reader);
void names_cleanup(struct names *names);
