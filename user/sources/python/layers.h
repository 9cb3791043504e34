/* For any source whose events say which of PyTorch's modules were being called. */
#pragma once

#include "sources/source.h"

/* The id of the innermost one's RECORD_LAYER, or 0. It may read the model, the first time. */
uint32_t layers_identify(const struct source *asker, const struct process *process,
			 const struct called_modules *modules);
