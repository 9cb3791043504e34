/* Makes sense of one process's calls of CUDA: names its kernels, and works out bytes and FLOPs. */
#pragma once

#include "sources/gpu/call_totals.h"
#include "sources/gpu/cuda_capture.h"
#include "sources/gpu/cuda_physical.h"

/* Zeroed, it knows nothing. */
struct cuda_decoder {
	struct table kernels;	  /* a name, by handle or stub */
	struct table layouts;	  /* cuBLASLt's, by address */
	struct table captured_ns; /* by thread: when a graph last captured one of its launches */
	struct cuda_capture capture;
	struct cuda_physical physical;
	bool has_read_handles;
};

void cuda_decoder_add(struct cuda_decoder *decoder, struct source *source,
		      struct call_totals *totals, struct process *process,
		      const struct cuda_event *event);
void cuda_decoder_cleanup(struct cuda_decoder *decoder);
