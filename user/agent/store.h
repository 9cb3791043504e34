/*
 * The agent's directory: captures named by their starts, and folders of those that were saved.
 * Under sudo, it is used with the rights that place.h gives it.
 */
#pragma once

#include "agent/settings.h"
#include "base/error.h"

struct capture_name {
	char text[32];
};

/* Makes it if need be. The descriptor holds a lock against a second agent. */
int store_open(const struct agent_settings *settings, int *fd, struct error *err);
struct capture_name store_new_name(void);

/* Half of --max-disk is for the latest captures, and half for saves. Returns the bytes kept. */
uint64_t store_prune(const struct agent_settings *settings);

/* Links the captures up to `last` into a new folder, with the report. The caller frees *folder. */
int store_save(const struct agent_settings *settings, const char *last, const char *reason,
	       const char *report, char **folder, struct error *err);
