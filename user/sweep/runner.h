/* The server for --model, and the recipe for its image. Both are in runner/. */
#pragma once

#include "sweep/sandbox.h"

#define RUNNER_IMAGE "opscope-runner"

extern const char runner_script[], runner_containerfile[];

/* The plan's command, with its placeholders filled. */
word_vec runner_command(const struct plan *plan, const struct setting *setting);
/* Refuses a model that the runner says it cannot serve. Other failures are left to the cells. */
int runner_check(struct sweep_host *host, struct error *err);
