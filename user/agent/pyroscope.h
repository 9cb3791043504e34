/* A profile as the JSON of Pyroscope's push.v1.PushRequest. */
#pragma once

#include "agent/by_container.h"
#include "agent/settings.h"

#define PYROSCOPE_PATH "/push.v1.PusherService/Push"

typedef vec(char *) request_vec;

/*
 * Each has one series, since the server can take a part of a request and refuse the rest, and a
 * retry would then send that part twice. The caller frees each, and the list.
 */
request_vec pyroscope_requests(const struct profile *profile,
			       const struct container_labels *container,
			       const struct push_settings *settings);
