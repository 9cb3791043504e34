#include "sources/memory/allocator.h"

#include "runtimes/runtime.h"

/* A larger library would take too long to search for an allocator, and none is known to have one.
 */
#define MAX_SEARCHED_BYTES (128 << 20)

struct entry_point {
	const char *name;
	enum pool_call call;
};

/* Each may have its allocator's prefix. */
static const struct entry_point c_functions[] = {
	{ "malloc", CALL_MALLOC },
	{ "free", CALL_FREE },
	{ "calloc", CALL_CALLOC },
	{ "realloc", CALL_REALLOC },
	{ "reallocarray", CALL_REALLOCARRAY },
	{ "memalign", CALL_MEMALIGN },
	{ "aligned_alloc", CALL_MEMALIGN },
	{ "posix_memalign", CALL_POSIX_MEMALIGN },
	{ "valloc", CALL_MALLOC },
	{ "pvalloc", CALL_MALLOC },
	{},
};

static const struct entry_point jemalloc_functions[] = {
	{ "mallocx", CALL_MALLOC },
	{ "rallocx", CALL_REALLOC },
	{ "dallocx", CALL_FREE },
	{ "sdallocx", CALL_FREE },
	{ "free_sized", CALL_FREE },
	{ "free_aligned_sized", CALL_FREE },
	{},
};

static const struct entry_point tcmalloc_functions[] = {
	{ "free_sized", CALL_FREE },
	{ "malloc_skip_new_handler", CALL_MALLOC },
	{},
};

/* mimalloc's own entry points, which do not go through its malloc. */
static const struct entry_point mimalloc_functions[] = {
	{ "zalloc", CALL_MALLOC },
	{ "malloc_small", CALL_MALLOC },
	{ "zalloc_small", CALL_MALLOC },
	{ "mallocn", CALL_CALLOC },
	{ "malloc_aligned", CALL_MALLOC },
	{ "zalloc_aligned", CALL_MALLOC },
	{ "calloc_aligned", CALL_CALLOC },
	{ "realloc_aligned", CALL_REALLOC },
	{ "reallocn", CALL_REALLOCARRAY },
	{ "heap_malloc", CALL_MEMALIGN },
	{ "new", CALL_NEW },
	{ "new_aligned", CALL_NEW },
	{ "free_size", CALL_FREE },
	{ "free_aligned", CALL_FREE },
	{ "free_size_aligned", CALL_FREE },
	{},
};

struct known_allocator {
	const char *signature; /* the end of the name of a function that only this allocator has */
	const char *prefix;  /* of its functions; NULL for the signature's, which a build chooses */
	const char *message; /* a text that identifies it in a stripped program */
	const struct entry_point *functions;
	bool has_new;
	bool is_glibc;
};

/* The first that fits is taken: a static program with jemalloc can have some of glibc's too. */
static const struct known_allocator known_allocators[] = {
	{ "mallctlnametomib", NULL, "<jemalloc>: ", jemalloc_functions, true },
	{ "tc_newarray_nothrow", "tc_", "TCMALLOC_RELEASE_RATE", tcmalloc_functions, true },
	{ "mi_new_nothrow", "mi_", "mimalloc: warning: ", mimalloc_functions, true },
	{ "__libc_malloc_impl", "" }, /* musl, static */
	{ "_dl_debug_addr", "" },     /* musl, shared */
	{ "gnu_get_libc_version", "", .is_glibc = true },
	{ "_int_malloc", "", .is_glibc = true }, /* static */
};

struct allocator_scan {
	const struct known_allocator *known;
	const struct known_allocator *only; /* the one to look for, or NULL for any */
	char prefix[32];
	bool has_malloc;
	bool has_new;
	bool has_cxx_runtime;
	allocator_function_vec *functions;
};

static bool has_prefix_and(const char *name, const char *prefix, const char *rest)
{
	return starts_with(name, prefix) && strcmp(name + strlen(prefix), rest) == 0;
}

static void note_signature(struct allocator_scan *scan, const struct symbol *symbol)
{
	if (symbol->is_import)
		return;
	scan->has_malloc |= strcmp(symbol->name, "malloc") == 0;
	scan->has_new |= strcmp(symbol->name, "_Znwm") == 0;
	scan->has_cxx_runtime |= starts_with(symbol->name, "_ZSt15get_new_handler");
	for (size_t i = 0; i < ARRAY_SIZE(known_allocators) && &known_allocators[i] != scan->known;
	     i++) {
		const struct known_allocator *known = &known_allocators[i];
		/* For a name that is too short this wraps, and fails the first test. */
		size_t prefix_bytes = strlen(symbol->name) - strlen(known->signature);

		if ((scan->only && scan->only != known) ||
		    prefix_bytes >= (known->prefix ? 1 : sizeof(scan->prefix)) ||
		    strcmp(symbol->name + prefix_bytes, known->signature) != 0)
			continue;
		scan->known = known;
		if (known->prefix)
			snprintf(scan->prefix, sizeof(scan->prefix), "%s", known->prefix);
		else
			snprintf(scan->prefix, sizeof(scan->prefix), "%.*s", (int)prefix_bytes,
				 symbol->name);
		return;
	}
}

static void add_function(allocator_function_vec *functions, struct allocator_function function)
{
	vec_for_each(alias, functions) {
		if (alias->symbol.address != function.symbol.address)
			continue;
		/* If new is another name for malloc, it may throw under either. */
		if (function.call == CALL_NEW)
			alias->call = CALL_NEW;
		return;
	}
	vec_push(functions, function);
}

/* The symbol's own name lasts only for the visit. */
static void add_symbol(struct allocator_scan *scan, const struct symbol *symbol, const char *name,
		       enum pool_call call)
{
	struct allocator_function function = { *symbol, call, .may_use_hook_zone = scan->only };

	function.symbol.name = name;
	add_function(scan->functions, function);
}

static void try_entry_points(struct allocator_scan *scan, const struct symbol *symbol,
			     const struct entry_point *points)
{
	for (; points && points->name; points++) {
		if (has_prefix_and(symbol->name, scan->prefix, points->name) ||
		    (scan->has_malloc && strcmp(symbol->name, points->name) == 0))
			add_symbol(scan, symbol, points->name, points->call);
	}
}

/* Finds an allocator's own new and delete. Placement new, with a pointer, allocates nothing. */
static void try_operators(struct allocator_scan *scan, const struct symbol *symbol)
{
	const char *name = symbol->name;

	if (strchr(name, '.'))
		return;
	if ((starts_with(name, "_Znwm") || starts_with(name, "_Znam")) && name[5] != 'P')
		add_symbol(scan, symbol, "new", strstr(name, "nothrow") ? CALL_MALLOC : CALL_NEW);
	else if ((starts_with(name, "_ZdlPv") || starts_with(name, "_ZdaPv")) &&
		 strcmp(name + 6, "S_") != 0)
		add_symbol(scan, symbol, "delete", CALL_FREE);
}

static void try_symbol(struct allocator_scan *scan, const struct symbol *symbol)
{
	if (symbol->is_import)
		return;
	try_entry_points(scan, symbol, c_functions);
	try_entry_points(scan, symbol, scan->known->functions);
	if (scan->known->has_new)
		try_operators(scan, symbol);
}

static bool has_allocator_message(const struct image *image)
{
	for (const struct known_allocator *known = known_allocators; known->message; known++) {
		if (image_find_constant(image, known->message, strlen(known->message)))
			return true;
	}
	return false;
}

static bool exports(const struct image *image, const char *name)
{
	return symbols_find_export(image, name, &(struct symbol){});
}

/* An allocator gives pages back to the kernel, which few other libraries do. */
static bool may_carry_allocator(const struct image *image)
{
	if (image->sections[SECTION_CODE].size_bytes +
			    image->sections[SECTION_CONSTANTS].size_bytes >
		    MAX_SEARCHED_BYTES ||
	    runtime_is_large(image) || exports(image, "Py_Version"))
		return false;
	symbols_for_each(symbol, image, &image->exported) {
		if (symbol->is_import && strcmp(symbol->name, "madvise") == 0)
			return true;
	}
	return false;
}

/*
 * Those that a library keeps to itself, beside the program's malloc. Arrow has two. As they are
 * not exported, nothing hooks them.
 */
static enum allocator_kind find_carried(const struct image *image,
					allocator_function_vec *functions)
{
	enum allocator_kind kind = ALLOCATOR_NONE;

	for (const struct known_allocator *known = known_allocators; known->message; known++) {
		struct allocator_scan scan = { .only = known, .functions = functions };

		if (!image_find_constant(image, known->message, strlen(known->message)))
			continue;
		symbols_for_each(symbol, image, &image->all)
			note_signature(&scan, symbol);
		kind |= scan.known ? ALLOCATOR_OTHER : ALLOCATOR_UNKNOWN;
		if (!scan.known)
			continue;
		symbols_for_each(symbol, image, &image->all)
			try_symbol(&scan, symbol);
	}
	return kind;
}

enum allocator_kind allocator_find_heap(const struct image *image,
					allocator_function_vec *functions)
{
	bool is_program = image_is_static(image) ||
			  (image->has_loader && !starts_with(image->name, "libc.so"));
	const struct symbol_table *table =
		is_program && image->all.size_bytes ? &image->all : &image->exported;
	struct allocator_scan scan = { .functions = functions };

	/* Older loaders export the small malloc that they use until libc is there. */
	if (starts_with(image->name, "ld-") && !starts_with(image->name, "ld-musl"))
		return ALLOCATOR_NONE;
	if (!is_program && !strstr(image->name, "malloc") && !exports(image, "malloc") &&
	    !exports(image, "_Znwm"))
		return may_carry_allocator(image) ? find_carried(image, functions) : ALLOCATOR_NONE;
	symbols_for_each(symbol, image, table)
		note_signature(&scan, symbol);
	if (!scan.known && exports(image, "_dl_debug_addr"))
		note_signature(&scan, &(struct symbol){ "_dl_debug_addr" });
	if (scan.known) {
		symbols_for_each(symbol, image, table)
			try_symbol(&scan, symbol);
		return scan.known->is_glibc ? ALLOCATOR_GLIBC : ALLOCATOR_OTHER;
	}
	/* From 3.13, Python carries a mimalloc that it does not use unless asked to. */
	if (scan.has_malloc ||
	    (is_program && !exports(image, "Py_Version") && has_allocator_message(image)))
		return ALLOCATOR_UNKNOWN;
	if (scan.has_new && !scan.has_cxx_runtime && !starts_with(image->name, "libc++"))
		return ALLOCATOR_OWN_NEW;
	return ALLOCATOR_NONE;
}

static void find_tensor_allocator(const struct image *image, const struct tensor_allocator *known,
				  allocator_function_vec *functions)
{
	bool may_be_hidden = known->static_program && image->has_loader &&
			     strstr(image->name, known->static_program);
	struct allocator_function function = { .call = known->call,
					       .may_use_hook_zone = known->may_use_hook_zone };

	if (symbols_find_export(image, known->symbol, &function.symbol) ||
	    (may_be_hidden && symbols_find_local(image, known->symbol, &function.symbol)))
		add_function(functions, function);
}

void allocator_find_tensors(const struct image *image, allocator_function_vec *functions)
{
	for (size_t i = 0; runtimes[i]; i++) {
		for (const struct tensor_allocator *known = runtimes[i]->allocators;
		     known && known->symbol; known++)
			find_tensor_allocator(image, known, functions);
	}
}
