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

static inline char *label_of(const struct profile *profile, uint32_t stack)
{
	return report_frame_label(profile, dictionary_top(&profile->dictionary, stack), true);
}

/* "first < the Python line that led to the stack's last frame, or else that frame's caller". */
char *label_with_caller(const struct profile *profile, const char *first, uint32_t stack);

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
