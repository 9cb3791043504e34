/*
 * Memory that cuMemCreate makes. It lasts while any handle or mapping refers to it, so a program
 * may release the handle as soon as it has mapped it.
 */
#pragma once

#include "sources/gpu/device.h"

/* Zeroed, it is empty. A block is known by a number, as its handle may be given out again. */
struct cuda_physical {
	struct table references; /* a count, by number */
	struct table handles;	 /* a number, by handle */
	struct table mappings;	 /* by address */
	uint64_t last_number;
};

/* A call that has succeeded, and the process's blocks. */
struct physical_call {
	struct cuda_physical *physical;
	struct source *source;
	const struct call_event *event;
};

void cuda_physical_create(struct physical_call call, uint64_t handle, struct device_block block);
void cuda_physical_release(struct physical_call call, uint64_t handle);
void cuda_physical_map(struct physical_call call, uint64_t handle, uint64_t address,
		       uint64_t size_bytes);
void cuda_physical_unmap(struct physical_call call, uint64_t address, uint64_t size_bytes);
/* The handle has been given for what is mapped at that address. */
void cuda_physical_retain(struct physical_call call, uint64_t handle, uint64_t address);
void cuda_physical_cleanup(struct cuda_physical *physical);
