/*
 * Which of a forked process's page faults copied a page that it had shared with its parent. Such a
 * fault adds nothing to its resident size, and leaves it a page of its own where the parent has
 * one.
 */
#pragma once

#include "sources/source.h"

/* How many of the faults that the sample stands for were copies, if the sampled one was. */
uint64_t copies_in_sample(const struct source_context *context, struct process *process,
			  const struct stack_event *sample);
