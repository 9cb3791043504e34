/* What a capture says about itself: which session it is, on what host, with which options. */
#pragma once

#include "sources/source.h"

/* The host and the options. */
void describe_setting(struct source_context *context);
void describe_session(struct source_context *context);
/* Measures the machine, unless an earlier recording has. Call it once the recording has stopped. */
void describe_peaks(struct source_context *context);
