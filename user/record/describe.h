/* What a capture says about itself: which session it is, on what host, with which options. */
#pragma once

#include "record/recorder_state.h"

void describe_host(struct recorder *recorder);
void describe_config(struct recorder *recorder);
void describe_session(struct recorder *recorder);
/* The machine's peaks, which it measures if they are not settled. Call it once recording stops. */
void describe_peaks(struct recorder *recorder);
