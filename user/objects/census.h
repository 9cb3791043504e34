/*
 * A census of a running CPython's objects: which names hold how much. It is taken from outside,
 * with no probe and no stop, so the objects change meanwhile and every figure is an estimate.
 */
#pragma once

#include <stdatomic.h>

#include "stacks/interpreters/cpython.h"

/* A module, a function's locals, a variable or an attribute, with all that is under it. */
struct census_name {
	char *path;	    /* such as "server.cache.entries" */
	const char *parent; /* another's path, or NULL */
	char *type;	    /* of its own object, or NULL for a module or a function's locals */
	char *contents;	    /* the type that has over half of its bytes, or NULL */
	uint64_t bytes;
	uint64_t objects;
};

struct census_type {
	char *name;
	uint64_t bytes;
	uint64_t objects;
};

struct census {
	uint64_t bytes;
	uint64_t objects;
	bool is_cut;		       /* by a limit of time or memory */
	vec(struct census_name) names; /* the large ones, each after its parent */
	vec(struct census_type) types; /* the largest, by bytes */
};

struct census_request {
	pid_t pid;
	const struct cpython *python;
	uint64_t load_bias;
	uint64_t max_cpu_ns;
	atomic_bool is_cancelled; /* another thread may set it */
};

/* Returns false if the interpreter had no modules at the start or the end, as when it exits. */
bool census_take(struct census *census, const struct census_request *request);
void census_cleanup(struct census *census);
