#include "probe/selector.h"

#include <ctype.h>
#include <fnmatch.h>

#include "arch/references.h"
#include "stacks/elf/cfi.h"
#include "stacks/elf/demangle.h"

#define MAX_RESOLVER_BYTES 4096
#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define LIBRARY_PATH "/usr/local/lib:" ARCH_LIBRARY_PATH ":/usr/lib"
/* Words of demangled names that mangling abbreviates. */
#define ABBREVIATED                                                                              \
	"std basic_string basic_istream basic_ostream basic_iostream char_traits allocator "     \
	"operator anonymous namespace unsigned long short int double float bool void const new " \
	"delete lambda true false virtual thunk closure"

/* Demangling half a million names takes a second, and most can be ruled out by the longest word. */
static char *find_needle(const char *glob)
{
	char *needle = xstrdup("");

	for (const char *at = glob; *at && *at != '[' && *at != '\\';) {
		size_t length = strspn(at, WORD_CHARACTERS);
		scoped(memory) char *word = xstrndup(at, length);

		if (length > strlen(needle) && !isdigit((unsigned char)*at) &&
		    !strstr(ABBREVIATED, word)) {
			free(needle);
			needle = xstrdup(word);
		}
		at += MAX(length, 1);
	}
	return needle;
}

/* The colon that ends FILE is one that stands alone: C++ names have them in pairs. */
static const char *find_separator(const char *text)
{
	for (const char *at = text; (at = strchr(at, ':')); at += strspn(at, ":")) {
		if (strspn(at, ":") == 1 && !memchr(text, '[', at - text))
			return at;
	}
	return NULL;
}

int selector_parse(struct selector *selector, const char *text, struct error *err)
{
	const char *separator = find_separator(text), *glob = separator ? separator + 1 : text;

	if (!*glob || separator == text)
		return error_set(
			err, -EINVAL,
			"--probe '%s' lacks a %s; write GLOB or FILE:GLOB, as in 'libm.so.6:exp*'",
			text, *glob ? "file" : "function");
	*selector = (struct selector){
		.text = text,
		.file = separator ? xstrndup(text, separator - text) : NULL,
		.glob = xstrdup(glob),
		.needle = find_needle(glob),
	};
	return 0;
}

void selector_cleanup(struct selector *selector)
{
	free(selector->file);
	free(selector->glob);
	free(selector->needle);
}

struct symbol_search {
	const struct image *image;
	const struct selector *selector;
	symbol_visitor *visit;
	void *context;
};

/* An IFUNC's resolver runs once, at load. So every function that it can choose is probed. */
static void visit_choices(const struct symbol_search *search, const struct symbol *resolver)
{
	uint8_t bytes[MAX_RESOLVER_BYTES];
	size_t size_bytes = image_read_code(search->image, resolver->address, bytes,
					    MIN(resolver->size_bytes, sizeof(bytes)));
	scoped(vec) address_vec choices =
		references_find(bytes, size_bytes, resolver->address, REFERENCE_POINTER);
	bool has_choice = false;

	vec_for_each(choice, &choices) {
		struct address_range range = cfi_function_range(search->image, *choice);

		if (range.start != *choice || range.end <= range.start)
			continue;
		search->visit(search->context, &(struct symbol){ resolver->name, range.start,
								 range.end - range.start });
		has_choice = true;
	}
	if (!has_choice)
		search->visit(search->context, resolver);
}

static void try_symbol(const struct symbol_search *search, const struct symbol *symbol)
{
	const char *glob = search->selector->glob, *version = strchrnul(symbol->name, '@');
	scoped(memory) char *name = NULL;
	struct symbol match = *symbol;

	/* A cold part is jumped into, and is no function of its own. */
	if (symbol->is_import || !symbol->size_bytes ||
	    !strstr(symbol->name, search->selector->needle) || strstr(symbol->name, ".cold"))
		return;
	name = demangle(symbol->name);
	if (strcmp(glob, name) != 0 && fnmatch(glob, name, 0) != 0 &&
	    fnmatch(glob, symbol->name, 0) != 0)
		return;
	/* An old version of a function is another function. The current one has two @ signs. */
	match.name = name =
		reconcat(name, name, version[0] && version[1] != '@' ? version : "", NULL);
	if (match.is_resolver)
		visit_choices(search, &match);
	else
		search->visit(search->context, &match);
}

void selector_each_match(const struct selector *selector, const struct image *image,
			 symbol_visitor *visit, void *context)
{
	struct symbol_search search = { image, selector, visit, context };

	if (selector->file && selector->image != image)
		return;
	if (image->debug) {
		symbols_for_each(symbol, image->debug, &image->debug->all)
			try_symbol(&search, symbol);
	}
	symbols_for_each(symbol, image, image->all.size_bytes ? &image->all : &image->exported)
		try_symbol(&search, symbol);
}

/* "libfoo", "libfoo.so" and "libfoo.so.1" all name libfoo.so.1.2. */
static struct image *find_mapped(const char *name, const struct space *space)
{
	vec_for_each(mapping, &space->mappings) {
		if (mapping->image && starts_with(mapping->image->name, name) &&
		    strchr(".", mapping->image->name[strlen(name)]))
			return mapping->image;
	}
	return NULL;
}

static struct image *find_installed(const char *name, struct image_set *images)
{
	scoped(memory) char *list = string_printf(".:%s:%s:" LIBRARY_PATH, getenv("PATH") ?: "",
						  getenv("LD_LIBRARY_PATH") ?: "");
	struct image *image = NULL;

	for (char *rest = list, *directory; !image && (directory = strsep(&rest, ":"));) {
		scoped(memory) char *path =
			string_printf("%s/%s", *directory ? directory : ".", name);

		image = image_of_path(images, path);
	}
	return image;
}

static void count_match(void *count, const struct symbol *symbol)
{
	++*(size_t *)count;
}

int selector_resolve(struct selector *selector, struct image_set *images,
		     const struct space *const *spaces, size_t space_count, struct error *err)
{
	size_t count = 0;

	if (!selector->file)
		return 0;
	for (size_t i = 0; i < space_count && !selector->image; i++)
		selector->image = find_mapped(selector->file, spaces[i]);
	if (!selector->image)
		selector->image = strchr(selector->file, '/')
					  ? image_of_path(images, selector->file)
					  : find_installed(selector->file, images);
	if (!selector->image)
		return error_set(err, -ENOENT,
				 "--probe '%s': found no " ARCH_NAME
				 " program or library called %s; give its path",
				 selector->text, selector->file);
	selector->image->stays_open = true;
	selector_each_match(selector, selector->image, count_match, &count);
	if (!count)
		return error_set(err, -ENOENT,
				 "--probe '%s' matches no function in %s; list them with `nm -C` "
				 "or `nm -DC`, and leave out the parameters",
				 selector->text, selector->image->name);
	if (count > SELECTOR_MAX_FUNCTIONS)
		return error_set(
			err, -E2BIG,
			"--probe '%s' matches %zu functions, and the limit is %d; narrow it",
			selector->text, count, SELECTOR_MAX_FUNCTIONS);
	return 0;
}
