/* What cuda-cupti.c offers in place of CUDA's calls. Each stream runs its work in order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GPU_STREAMS 4 /* the last is on the second device */

/* As cuInit does, it loads the library that CUDA_INJECTION64_PATH names. */
void gpu_start(void);
/* The name must last. */
void gpu_launch(const char *name, int stream, uint64_t duration_ns);
void gpu_fail_to_launch(void);
/* To the device. One from pageable memory returns once it has run. */
void gpu_copy(uint64_t bytes, bool is_pageable, uint64_t duration_ns);
void gpu_copy_to_peer(uint64_t bytes, uint64_t duration_ns);
void gpu_set(uint64_t bytes, uint64_t duration_ns);
void gpu_wait(void);

/* There is one graph, which takes the launches between these two. */
void gpu_begin_capture(void);
void gpu_end_capture(void);
void gpu_replay(void);

/* CUPTI loses the records of the next launches, and counts them. */
void gpu_drop(int launches);
/* Another profiler subscribes, or without subscribing takes the buffers over, as Kineto does. */
void gpu_start_profiler(bool subscribes);
/* Whether CUPTI has a subscriber, plus 2 if it is recording kernels. */
int gpu_state(void);
