/* What the machine code of Go's runtime tells of how it moves between stacks. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "goroutine.h"

/* Takes the code of runtime.systemstack. The result is zeroed if that has an unknown form. */
struct go_layout go_runtime_layout(const uint8_t *bytes, size_t size_bytes);

/* How many of the instructions that end within these bytes load the stack pointer. */
unsigned int go_runtime_count_switches(const uint8_t *bytes, size_t size_bytes);
