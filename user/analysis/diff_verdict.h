/* The sentences that lead a diff. */
#pragma once

#include "analysis/diff.h"

/* Such as "a step's time". */
const char *diff_name_basis(const struct diff *diff);
/* The caller frees it. */
char *diff_word_verdict(const struct diff *diff);
