/* Which of a process's streams are being captured into graphs, so that their work does not run. */
#pragma once

#include "base/table.h"
#include "base/util.h"

/* Zeroed, none is. Both tables give the stream that began the capture. */
struct cuda_capture {
	struct table streams;
	struct table events; /* last recorded in one of those */
};

/* A stream's handle, made unique: each thread has a default stream of its own. */
uint64_t cuda_stream_key(uint64_t handle, uint32_t tid);

void cuda_capture_begin(struct cuda_capture *capture, uint64_t stream);
void cuda_capture_end(struct cuda_capture *capture, uint64_t stream);
/* A stream joins a capture by waiting for an event that was recorded in it. */
void cuda_capture_record(struct cuda_capture *capture, uint64_t event, uint64_t stream);
void cuda_capture_wait(struct cuda_capture *capture, uint64_t event, uint64_t stream);
bool cuda_capture_has(const struct cuda_capture *capture, uint64_t stream);
void cuda_capture_cleanup(struct cuda_capture *capture);
