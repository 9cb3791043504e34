/* What the parts of the text report share. */
#pragma once

#include "base/text.h"
#include "report/report.h"

#define LINE_COLUMNS 100
#define MAIN_ROWS 6
#define SIDE_ROWS 3

struct page {
	FILE *out;
	const struct profile *profile;
	const struct report_options *options;
};

/* Ends a line of which `used` columns are written with a name from the target. */
void end_with(const struct page *page, int used, const char *name);

static inline const char *plural(size_t count, const char *ending)
{
	return count == 1 ? "" : ending;
}

void text_write_operators(const struct page *page);
void text_write_memory(const struct page *page);
void text_write_waits(const struct page *page);
void text_write_io(const struct page *page);
void text_write_gpu(const struct page *page);
void text_write_readings(const struct page *page);
void text_write_findings(const struct page *page);
