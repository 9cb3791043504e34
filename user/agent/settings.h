/* What the agent was asked to keep, and where to send it. */
#pragma once

#include "base/vec.h"

struct push_settings {
	const char *url; /* NULL if not given, like the rest */
	const char *service;
	const char *tenant;
	const char *user;
	const char *token_path;
	const char *ca_path;
	vec(const char *) labels; /* each NAME=VALUE */
};

struct agent_settings {
	const char *directory;
	uint64_t period_ns;
	uint64_t keep_ns;
	uint64_t max_disk_bytes;
	uint64_t max_memory_bytes; /* of the recorder */
	const char *listen;	   /* HOST:PORT, or NULL */
	struct push_settings push;
};
