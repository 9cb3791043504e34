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

/* Half of the disk is for the latest captures, and half for the saved. Returns the bytes of both.
 */
uint64_t store_prune(const struct agent_settings *settings);

/* Links the captures up to the last into a new folder, beside the report. The caller frees it. */
int store_save(const struct agent_settings *settings, const char *last, const char *reason,
	       const char *report, char **folder, struct error *err);
