#include "sources/services.h"

#define SOURCE(id, name, ops) extern const struct source_ops ops;
#include "capture/sources.def"

const struct source_ops *const source_registry[SOURCE_IDS] = {
#define SOURCE(id, name, ops) &(ops),
#include "capture/sources.def"
};
