/* What the commands that record share: the options for their target, and for what is measured. */
#pragma once

#include "cli/cli.h"
#include "pool_kind.h"
#include "sources/config.h"

struct recording_options {
	struct config config;
	const char *cgroup; /* as typed */
	bool has_heap_mode;
	bool wants_nvtx;
};

#define RECORDING_DEFAULTS                                       \
	{                                                        \
		.config = {                                      \
			.output_path = DEFAULT_CAPTURE,          \
			.large_bytes = DEFAULT_LARGE_BYTES,      \
			.budget_percent = DEFAULT_BUDGET_PERCENT \
		}                                                \
	}
#define RECORDING_TARGETS \
	"-- COMMAND [ARGUMENT...]\n-p PID[,PID...]\n--cgroup PATH | --container ID | -a"

enum target_key {
	KEY_CGROUP = 256,
	KEY_CONTAINER,
	KEYS_AFTER_TARGET,
};

/* For a table of options. `all` says what -a means to that command. */
#define TARGET_OPTIONS(all)                                                                       \
	{ "pid", 'p', "PID[,PID...]", 0, "Running processes, with their descendants" },           \
		{ "cgroup", KEY_CGROUP, "PATH", 0, "A cgroup, with those below it" },             \
		{ "container", KEY_CONTAINER, "ID", 0,                                            \
		  "A container, by its id, the start of that, or its name in Docker or Podman" }, \
	{                                                                                         \
		"all", 'a', NULL, 0, all                                                          \
	}

/* Returns ARGP_ERR_UNKNOWN for a key that is not of TARGET_OPTIONS. */
error_t recording_parse_target(struct recording_options *options, int key, char *text);
/* How many kinds of target were given, a command among them. */
int recording_count_targets(const struct recording_options *options);

/* A child parser, whose input is a struct recording_options. Parse in order. */
extern const struct argp recording_parser;

/* Checks the host and the target, and installs what a command is to be given. */
int recording_prepare(struct recording_options *options, struct error *err);
void recording_options_cleanup(struct recording_options *options);
