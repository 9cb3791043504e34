/* A diff, in the formats that can show one. */
#pragma once

#include "analysis/diff.h"
#include "report/report.h"

bool diff_has_format(const struct report_format *format);
int diff_write(FILE *out, const struct report_format *format, const struct diff *diff,
	       const struct report_options *options, struct error *err);
