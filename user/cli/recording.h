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

/* A child parser, whose input is the above. Parse in order. */
extern const struct argp recording_parser;

/* Checks the host and the target, and installs what a command is to be given. */
int recording_prepare(struct recording_options *options, struct error *err);
void recording_options_cleanup(struct recording_options *options);
