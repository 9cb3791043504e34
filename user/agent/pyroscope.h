/* A profile as the JSON of Pyroscope's push.v1.PushRequest. */
#pragma once

#include "agent/by_container.h"
#include "agent/settings.h"

#define PYROSCOPE_PATH "/push.v1.PusherService/Push"

/* NULL if there is nothing to send. The caller frees it. */
char *pyroscope_request(const struct profile *profile, const struct container_labels *container,
			const struct push_settings *settings);
