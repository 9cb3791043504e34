/* A sheet, laid out for each format. Names from a target stay text in all of them. */
#pragma once

#include "report/json_stream.h"
#include "report/sheet.h"
#include "report/stacks/flame.h"

void csv_write_sheet(FILE *out, const struct sheet *sheet);
/* As an array of objects, under its name. */
void json_write_sheet(struct json_stream *stream, const struct sheet *sheet);
void markdown_write_sheet(FILE *out, const struct sheet *sheet);
void markdown_write_text(FILE *out, const char *text);

/* The page draws whichever of these its data has. page/main.js says what else there can be. */
cJSON *html_text(const char *text);
cJSON *html_sheet(const struct sheet *sheet);
cJSON *html_flame(const struct flame *flame, const char *title, bool is_time, enum status status);
cJSON *html_notes(const struct profile *profile);
cJSON *json_evidence_of(const struct finding *finding);
/* Takes over the data. */
void html_write_page(FILE *out, cJSON *data);
