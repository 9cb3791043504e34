#include "base/util.h"

char *string_vprintf(const char *format, va_list arguments)
{
	char *text;

	if (vasprintf(&text, format, arguments) < 0)
		xmalloc_failed(strlen(format));
	return text;
}

char *resolve_path(const char *path)
{
	return realpath(path, NULL) ?: xstrdup(path);
}

char *string_printf(const char *format, ...)
{
	return STRING_OF_ARGUMENTS(format);
}
