/*
 * Each feeds bytes to what reads them from an untrusted source, and aborts if a property fails.
 * tools/fuzz runs them under libFuzzer, and unit/properties on seeded mutations.
 */
#pragma once

#include <assert.h>

#include "base/vec.h"

/* Returns how much it made sense of, so that a test can tell that it was reached. */
typedef size_t fuzz_target(const uint8_t *bytes, size_t size_bytes);

/* The records of one chunk, or a whole capture. */
fuzz_target fuzz_capture;
/* A file that a target has mapped. */
fuzz_target fuzz_elf;
/* A function's machine code. */
fuzz_target fuzz_code;
/* Its first byte picks what the rest is: a name, a file of /proc, or memory of a target's. */
fuzz_target fuzz_process;
/* Changes to the words of a Python interpreter's objects. */
fuzz_target fuzz_objects;
