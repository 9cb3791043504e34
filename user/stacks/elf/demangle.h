#pragma once

/*
 * A C++ or Rust symbol as its source spells it, without parameters or symbol version. Any other
 * name, or one that would expand past a few kilobytes, stays as it is. The caller frees it.
 */
char *demangle(const char *symbol);
