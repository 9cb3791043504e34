/*
 * Sentences about a document's fields. A template is text with these in it:
 *
 *	{path}		the field, with its unit; a name is shortened to fit a line
 *	{path:300}	the same, for a text that may take that many columns
 *	{list}		the sentences of the list's rows that are FOR_SUMMARY, joined by commas
 *	{/s}		the ending "s", unless the last number was 1
 *	[...]		a part that is left out if any field in it is unknown
 *
 * What comes before a tab is a label to hang the rest from, and a newline begins a line.
 */
#pragma once

#include "analysis/tables/document.h"

/*
 * Paths are found from scope. Returns NULL if a field outside of brackets is unknown, and else a
 * printable text for the caller to free. *status is raised to the worst of the figures in it.
 */
char *sentence_fill(const struct field *scope, const char *template, enum status *status);

/* The same, with that status named at the end of the first line, unless it is exact. */
char *sentence_of_row(const struct field *row, const char *template);
