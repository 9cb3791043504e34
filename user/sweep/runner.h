/* The server for --model, and the recipe for its image. Both are in runner/. */
#pragma once

#define RUNNER_IMAGE "opscope-runner"

extern const char runner_script[], runner_containerfile[];
