/* A profile as the JSON of Pyroscope's push.v1.PushRequest. */
#pragma once

#include "agent/harvest.h"
#include "agent/settings.h"

#define PYROSCOPE_PATH "/push.v1.PusherService/Push"

/* NULL if there is nothing to send. The caller frees it. */
char *pyroscope_request(const struct profile *profile, const struct tenancy *tenancy,
			const struct push_settings *settings);
