/* Where each version and build of CPython keeps its interpreters, threads, frames and code. */
#pragma once

#include "stacks/interpreters/cpython.h"

#define PYTHON_OLDEST_MINOR 9
#define PYTHON_NEWEST_MINOR 15
#define DEBUG_OFFSET_WORDS 128

/*
 * `runtime` is the address of _PyRuntime, and `table` has its first words, which from 3.13 are the
 * interpreter's own offsets. Returns NULL, or a phrase for what makes this build unreadable.
 */
const char *python_layouts_fill(struct cpython *python, uint32_t minor, uint64_t runtime,
				const uint64_t table[DEBUG_OFFSET_WORDS]);
