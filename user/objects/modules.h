/* An interpreter's modules. */
#pragma once

#include "objects/reader.h"

/* Its sys.modules, or 0. An interpreter that exits empties that before it frees the rest. */
uint64_t modules_of(struct object_reader *reader, uint64_t interpreter);
bool modules_are_whole(struct object_reader *reader, uint64_t modules);

/* The dict of a module's variables, or 0 if it is no module. */
uint64_t module_globals(struct object_reader *reader, uint64_t module);
