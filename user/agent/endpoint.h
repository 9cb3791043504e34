/* Serves /metrics, from the agent's own loop. */
#pragma once

#include "agent/metrics.h"

struct endpoint {
	struct MHD_Daemon *daemon; /* NULL if it is off */
	int fd;			   /* readable when it has work */
	char address[300];
};

/* listen is HOST:PORT, or NULL for nowhere. */
int endpoint_open(struct endpoint *endpoint, const char *listen, const struct metrics *metrics,
		  struct error *err);
/* Returns within how many milliseconds, up to the most, to call it again. */
int endpoint_serve(struct endpoint *endpoint, int most_ms);
void endpoint_cleanup(struct endpoint *endpoint);
