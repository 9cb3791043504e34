/* Long names made to fit, by dropping first what their reader needs least. */
#pragma once

#include <stddef.h>

/*
 * As text_printable(), but what goes first is the arguments of templates, then directories, then
 * namespaces. In "callee < caller (file:line)", that line is the user's own, and is kept longest.
 */
char *text_shorten(const char *text, size_t max_columns);
