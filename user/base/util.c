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
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = string_vprintf(format, arguments);
	va_end(arguments);
	return text;
}
