/* Sheets as lines for a terminal. The text report and `top` are made of them. */
#pragma once

#include "analysis/tables/sheet.h"

#define TEXT_COLUMNS 100

typedef vec(char *) line_vec;

void lines_cleanup(line_vec *lines);

/* Adds a heading, and then a line for each row. Figures come first, and names get what is left. */
void text_add_table(line_vec *lines, const struct sheet *sheet, size_t max_columns);
/* Adds a printable text, broken between words. sentence.h says what a tab and a newline do. */
void text_add_wrapped(line_vec *lines, const char *text, size_t max_columns);

/* Prints the lines, and frees them. */
void text_print(FILE *out, line_vec *lines, const char *indent);
