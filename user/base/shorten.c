#include "base/shorten.h"

#include <ctype.h>

#include "base/text.h"
#include "base/util.h"

#define ELLIPSIS "\u2026"
#define CALLER_MARK " < "
#define MIN_CALLEE_COLUMNS 8
#define MAX_ELISIONS 200 /* which bounds the time that a hostile name takes */

/* Each finds the first part of its kind that can go, and returns its length, or 0. */
typedef size_t part_finder(const char *text, const char **part);

static size_t find_template_arguments(const char *text, const char **part)
{
	for (const char *at = text; (at = strchr(at, '<')); at++) {
		size_t length = 0;

		if (at == text || !(isalnum((unsigned char)at[-1]) || at[-1] == '_'))
			continue;
		for (int depth = 1; at[length + 1]; length++) {
			depth += at[length + 1] == '<';
			depth -= at[length + 1] == '>';
			if (!depth)
				break;
		}
		*part = at + 1;
		if (!at[length + 1])
			return 0;
		if (length > strlen(ELLIPSIS))
			return length;
	}
	return 0;
}

/* All of a word up to its last separator, or with keeps_parent, up to the one before that. */
static size_t find_prefix(const char *text, const char *separator, bool keeps_parent,
			  const char **part)
{
	for (*part = text; **part; *part += strspn(*part, " =(,<")) {
		const char *end = *part + strcspn(*part, " =(,<"), *last = *part, *previous = *part;

		for (const char *at = *part; at < end; at++) {
			if (starts_with(at, separator)) {
				previous = last;
				last = at;
			}
		}
		if ((keeps_parent ? previous : last) > *part + strlen(ELLIPSIS))
			return (keeps_parent ? previous : last) - *part;
		*part = end;
	}
	return 0;
}

static size_t find_directory(const char *text, const char **part)
{
	return find_prefix(text, "/", false, part);
}

static size_t find_outer_namespaces(const char *text, const char **part)
{
	return find_prefix(text, "::", true, part);
}

/* Of "callee < caller (file:line)", the caller's name. */
static size_t find_callers_name(const char *text, const char **part)
{
	const char *caller = strstr(text, CALLER_MARK),
		   *place = caller ? strrchr(caller, '(') : NULL;

	if (!place || place <= caller + strlen(CALLER_MARK ELLIPSIS))
		return 0;
	*part = caller + strlen(CALLER_MARK);
	return place - *part;
}

static size_t find_class(const char *text, const char **part)
{
	return find_prefix(text, "::", false, part);
}

char *text_shorten(const char *text, size_t max_columns)
{
	static part_finder *const finders[] = { find_template_arguments, find_directory,
						find_outer_namespaces, find_callers_name,
						find_class };
	scoped(memory) char *shown = text_printable(text, SIZE_MAX);
	scoped(memory) char *callee = NULL;
	size_t finder = 0;
	char *caller;

	for (int i = 0; i < MAX_ELISIONS && finder < ARRAY_SIZE(finders); i++) {
		const char *part;
		size_t length;

		if (text_columns(shown) <= max_columns)
			return xstrdup(shown);
		length = finders[finder](shown, &part);
		if (length)
			memmove(mempcpy((char *)part, ELLIPSIS, strlen(ELLIPSIS)), part + length,
				strlen(part + length) + 1);
		else
			finder++;
	}
	caller = strstr(shown, CALLER_MARK);
	if (!caller || text_columns(caller) + MIN_CALLEE_COLUMNS > max_columns)
		return text_printable(shown, max_columns);
	*caller = '\0';
	callee = text_printable(shown, max_columns - text_columns(caller + 1) - 1);
	return concat(callee, " ", caller + 1, NULL);
}
