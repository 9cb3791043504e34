/* Folds the interpreter's own frames out of the stacks that have Python frames to show instead. */
#pragma once

#include "capture/dictionary.h"

uint32_t plumbing_fold(struct stack_memo *memo, struct dictionary *dictionary, uint32_t stack);
