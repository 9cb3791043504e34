/* Folds away the frames that say nothing about the program. --all-frames keeps them. */
#pragma once

#include "capture/dictionary.h"

/* Stands for the kernel's frames that run opscope's probes and BPF programs. */
#define FRAME_PROFILER "[profiler]"

/* Zeroed, it remembers no stack. */
struct folding {
	struct stack_memo interpreter;
	struct stack_memo profiler;
};

/* Also drops an interpreter's own frames from a stack that has its script's frames to show. */
uint32_t folding_apply(struct folding *folding, struct dictionary *dictionary, uint32_t stack);
void folding_cleanup(struct folding *folding);
