/* Where in a stack people look: the program's own line, and the operator. */
#pragma once

#include "capture/dictionary.h"

/* Python code that is neither the standard library's nor an installed package's. */
bool place_is_own_python(const struct dictionary *dictionary, uint32_t frame);

/* What frames on one line have in common, as a lambda's has with its caller's. It is for keys. */
struct frame place_line_of(const struct dictionary *dictionary, uint32_t frame);

/* A stack of the custom pool ends with its block's name, which is no call. Returns that, or 0. */
uint32_t place_block_name(const struct dictionary *dictionary, uint32_t stack);

/* The frame of a stack's Python line, or else its innermost past the C library, or else 0. */
uint32_t place_frame(const struct dictionary *dictionary, uint32_t stack);

/* Each of the rest returns the part of the stack that ends with that frame, or 0. */

/* The innermost line of the program's own Python, or else of any Python. */
uint32_t place_python_line(const struct dictionary *dictionary, uint32_t stack);

/* The innermost frame past the wrappers of malloc. */
uint32_t place_past_allocator(const struct dictionary *dictionary, uint32_t stack);

/* The innermost frame past the kernel and the C library, if there is one. */
uint32_t place_past_libc(const struct dictionary *dictionary, uint32_t stack);

/* The outermost of the C library's frames that the stack ends with, or else its innermost frame. */
uint32_t place_libc_entry(const struct dictionary *dictionary, uint32_t stack);
