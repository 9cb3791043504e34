/* What a capture says about itself: which session it is, on what host, with which options. */
#pragma once

#include "sources/source.h"

void describe_session(struct source_context *context);
