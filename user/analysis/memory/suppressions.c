#include "analysis/memory/suppressions.h"

#include <fnmatch.h>

#include "base/place.h"

#define MAX_FILE_BYTES (1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"

static char *trimmed(char *text)
{
	char *end = strchr(text, '\0');

	while (end > text && strchr(BLANKS, end[-1]))
		*--end = '\0';
	return text + strspn(text, BLANKS);
}

/* A pattern matches anywhere in a name. * stands for any text, and ^ and $ for the name's ends. */
static char *glob_of(const char *pattern)
{
	vec(char) glob = {};

	if (*pattern == '^')
		pattern++;
	else
		vec_push(&glob, '*');
	for (; *pattern && *pattern != '$'; pattern++) {
		if (*pattern != '*')
			vec_push(&glob, '\\');
		vec_push(&glob, *pattern);
	}
	if (!*pattern)
		vec_push(&glob, '*');
	vec_push(&glob, '\0');
	return glob.items;
}

static bool add_line(struct suppressions *suppressions, char *line)
{
	const char *kind = trimmed(strsep(&line, ":"));

	if (*kind == '#' || (!*kind && !line))
		return true;
	if (!line || strcasecmp(kind, "leak") != 0 || !*trimmed(line))
		return false;
	vec_push(&suppressions->globs, glob_of(trimmed(line)));
	return true;
}

int suppressions_read(struct suppressions *suppressions, const char *path, struct error *err)
{
	scoped(file) FILE *file = place_fopen_input(path);
	scoped(memory) char *text = xcalloc(MAX_FILE_BYTES + 2, 1);
	size_t size_bytes = file ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;
	char *rest = text + (starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);

	if (!file || ferror(file))
		return error_set(err, -errno,
				 "cannot read %s: %m; name a file of `leak:PATTERN` lines", path);
	if (size_bytes > MAX_FILE_BYTES)
		return error_set(
			err, -EFBIG,
			"%s is over the limit of 1 MiB for suppressions; join its patterns with *",
			path);
	if (strlen(text) < size_bytes)
		return error_set(err, -EILSEQ,
				 "%s is not UTF-8 text, and may be UTF-16; save it as UTF-8", path);
	for (int number = 1; rest; number++) {
		bool is_pair = starts_with(rest + strcspn(rest, "\r\n"), "\r\n");

		if (!add_line(suppressions, strsep(&rest, "\r\n")))
			return error_set(err, -EINVAL,
					 "%s:%d: not a suppression; write `leak:PATTERN`, or begin "
					 "the line with #",
					 path, number);
		if (is_pair)
			rest++;
	}
	return 0;
}

bool suppressions_match(const struct suppressions *suppressions,
			const struct dictionary *dictionary, const struct frame *frame)
{
	const uint32_t names[] = { frame->function, frame->file, frame->module };

	vec_for_each(glob, &suppressions->globs) {
		for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
			if (names[i] &&
			    fnmatch(*glob, dictionary_string(dictionary, names[i]), 0) == 0)
				return true;
		}
	}
	return false;
}

void suppressions_cleanup(struct suppressions *suppressions)
{
	vec_for_each(glob, &suppressions->globs)
		free(*glob);
	vec_free(&suppressions->globs);
}
