#include "stacks/elf/demangle.h"

#include <setjmp.h>

#include "base/util.h"

#include <libiberty/demangle.h>

#define DEMANGLED_MAX_BYTES 8192

struct expansion {
	jmp_buf too_long;
	size_t length;
	char text[DEMANGLED_MAX_BYTES];
};

/* Back references can expand a short name to gigabytes, and only a jump stops the demangler. */
static void append(const char *piece, size_t length, void *context)
{
	struct expansion *expansion = context;

	if (length >= sizeof(expansion->text) - expansion->length)
		longjmp(expansion->too_long, 1);
	memcpy(expansion->text + expansion->length, piece, length);
	expansion->length += length;
}

static bool expand(const char *name, struct expansion *expansion)
{
	if (setjmp(expansion->too_long))
		return false;
	expansion->length = 0;
	/* Rust comes first, since its older names are valid C++ too. */
	if (rust_demangle_callback(name, 0, append, expansion))
		return true;
	expansion->length = 0;
	/* The default limit refuses names past 2 KiB, as templates make. demangle() has its own. */
	return cplus_demangle_v3_callback(name, DMGL_NO_RECURSE_LIMIT, append, expansion);
}

char *demangle(const char *symbol)
{
	scoped(memory) char *name =
		xstrndup(symbol, MIN(strcspn(symbol, "@"), DEMANGLED_MAX_BYTES));
	struct expansion expansion;

	return expand(name, &expansion) ? xstrndup(expansion.text, expansion.length)
					: xstrdup(name);
}
