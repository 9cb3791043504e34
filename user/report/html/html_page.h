/* The HTML page, and the parts of its data that a report, a diff and a sweep share. */
#pragma once

#include "report/json_value.h"
#include "report/stacks/flame.h"

/* Printable, and of a bounded length. */
cJSON *html_text(const char *text);

/* The page's data: the document's title and sections. page/main.js says what else it can have. */
cJSON *html_page_of(const struct document *document, const struct report_options *options);
cJSON *html_flame(const struct flame *flame, const char *title, bool is_time, enum status status);

/* Takes over the data. */
void html_write_page(FILE *out, cJSON *data);
