#include "frameworks/glibc.h"

static const struct {
	const char *name;
	enum heap_call call;
} entry_points[] = {
	{ "malloc", HEAP_MALLOC },
	{ "free", HEAP_FREE },
	{ "calloc", HEAP_CALLOC },
	{ "realloc", HEAP_REALLOC },
	{ "reallocarray", HEAP_REALLOCARRAY },
	{ "memalign", HEAP_MEMALIGN },
	{ "aligned_alloc", HEAP_MEMALIGN },
	{ "posix_memalign", HEAP_POSIX_MEMALIGN },
	{ "valloc", HEAP_MALLOC },
	{ "pvalloc", HEAP_MALLOC },
};

struct scan {
	allocator_function_vec found;
	bool has_malloc;
	bool is_glibc;
};

static void try_symbol(void *context, const struct symbol *symbol)
{
	struct scan *scan = context;

	if (symbol->is_import)
		return;
	scan->has_malloc |= strcmp(symbol->name, "malloc") == 0;
	/* Other allocators define __libc_malloc too. The second name is a static program's. */
	scan->is_glibc |= strcmp(symbol->name, "gnu_get_libc_version") == 0 ||
			  strcmp(symbol->name, "malloc_consolidate") == 0;
	vec_for_each(alias, &scan->found) {
		if (alias->symbol.address == symbol->address)
			return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(entry_points); i++) {
		if (strcmp(symbol->name, entry_points[i].name) == 0)
			vec_push(&scan->found, { *symbol, entry_points[i].call })->symbol.name =
				entry_points[i].name;
	}
}

enum allocator glibc_find_allocator(const struct image *image, allocator_function_vec *functions)
{
	bool is_static = image_is_static(image);
	struct scan scan = {};

	/* Older loaders export the small malloc that they use until libc is there. */
	if (starts_with(image->name, "ld-") && !starts_with(image->name, "ld-musl"))
		return ALLOCATOR_NONE;
	if (!is_static && !symbols_find_export(image, "malloc", &(struct symbol){}))
		return ALLOCATOR_NONE;
	symbols_each(image, is_static ? &image->all : &image->exported, try_symbol, &scan);
	if (scan.has_malloc && scan.is_glibc)
		vec_append(functions, scan.found.items, scan.found.count);
	vec_free(&scan.found);
	return !scan.has_malloc ? ALLOCATOR_NONE
	       : scan.is_glibc	? ALLOCATOR_GLIBC
				: ALLOCATOR_OTHER;
}

bool glibc_find_dlopen(const struct image *image, struct symbol *symbol)
{
	return (starts_with(image->name, "libc.so") || starts_with(image->name, "libdl-")) &&
	       symbols_find_export(image, "dlopen", symbol);
}
