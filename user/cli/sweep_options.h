/* A sweep's options as typed, on the command line or in a file, and the plan that they make. */
#pragma once

#include "cli/cli.h"
#include "sweep/plan.h"

enum sweep_option {
	OPTION_OUTPUT = 'o',
	OPTION_CPUS = 128,
	OPTION_MEMORY,
	OPTION_GPU,
	OPTION_SIZE,
	OPTION_WARMUP,
	OPTION_REPEAT,
	OPTION_SEED,
	OPTION_TIMEOUT,
	OPTION_IDLE,
	OPTION_SLO,
	OPTION_URL,
	OPTION_READY,
	OPTION_BODY,
	OPTION_HEADER,
	OPTION_RATE,
	OPTION_CONCURRENCY,
	OPTION_MODEL,
	OPTION_GENERATE,
	OPTION_PYTHON,
	OPTION_IMAGE,
	OPTION_ENGINE,
	OPTION_ENGINE_ARG,
	OPTION_REBUILD_IMAGE,
	OPTION_WEIGHTS,
	OPTION_INPUT,
	OPTION_UNDER,
	OPTION_NO_PROFILE,
	OPTION_AS_ROOT,
	OPTION_COMMAND,
	/* These are not part of a plan. */
	OPTION_PLAN,
	OPTION_AUDIT,
	OPTION_TUI,
	OPTION_EVENTS,
	SWEEP_OPTIONS,
};

extern const struct argp_option sweep_option_list[];

struct sweep_options {
	word_vec given[SWEEP_OPTIONS]; /* each time, in order */
	word_vec made;		       /* what the plan points into besides */
};

/* The last, or NULL. */
static inline const char *sweep_option(const struct sweep_options *options, enum sweep_option key)
{
	return options->given[key].count ? *vec_last(&options->given[key]) : NULL;
}

/* Each exits with a usage error. The file gives only the options that are not given yet. */
void sweep_options_read_file(struct sweep_options *options, const char *path);
void sweep_options_make_plan(struct sweep_options *options, struct plan *plan);
void sweep_options_cleanup(struct sweep_options *options);
