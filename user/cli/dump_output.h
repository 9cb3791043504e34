/* The formats of `opscope dump`. Their text is the target's, and so untrusted. */
#pragma once

#include "record/dump.h"

/* Threads with like stacks are one group, and the odd one out comes first. */
void dump_write_text(FILE *out, const struct dump *dump);
void dump_write_json(FILE *out, const struct dump *dump);
