/* What a capture says about itself: which session it is, on what host, with which options. */
#pragma once

#include "sources/source.h"

/* The host and the options. */
void describe_setting(struct source_context *context);
void describe_session(struct source_context *context);
/* The machine's peaks, which it measures if they are not settled. Call it once recording stops. */
void describe_peaks(struct source_context *context);
