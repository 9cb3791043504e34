/* Names the holder of the GIL for the waits that it did not wake. */
#pragma once

#include "analysis/path/history.h"

/* Call it before histories_finish(). The marker wants WAIT_KIND_MARKS. */
void gil_find_holders(struct histories *histories, struct marker *marker);
