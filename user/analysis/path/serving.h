/* Tells a server's waiting for requests from its work on them. */
#pragma once

#include "analysis/path/history.h"

/* Whether the wait is for the next request. */
bool serving_is_idle(const struct history *history, const struct interval *wait);

/* When some other thread of the lead's server was at work on a request, as handovers to it. */
span_vec serving_find(const struct histories *histories, const struct history *lead);
