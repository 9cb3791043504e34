/* The agent's recorder: a process of its own, which no slow disk reader or server can hold up. */
#pragma once

#include "agent/store.h"
#include "sources/config.h"

#define ROTATION_NEWS_FD 3
/* The recorder's exit status when it has grown too large or too old, and is to be replaced. */
#define EXIT_RENEW 10

/* Sent whole through a pipe, when it begins to record and as each capture is finished. */
struct rotation_news {
	struct capture_name finished; /* empty at first */
	bool was_asked;		      /* by SIGUSR1 */
};

/* Returns the status to exit with. */
int rotation_record(struct config *config, const struct agent_settings *settings,
		    struct error *err);
