/*
 * The library that --heap sampled preloads. It is written to a file that stays, since a command
 * that outlives opscope would otherwise print an error at each exec.
 */
#pragma once

#include "base/error.h"

/* Gives its path, which the caller frees. */
int preload_install(char **path, struct error *err);
