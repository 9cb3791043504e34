/* What the device_tensor pool has beside its blocks: the allocator's totals, layers and failures.
 */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "capture/records.h"

/* The first ones, as a program may try again and again. */
#define MAX_DEVICE_FAILURES 16

struct device_failure {
	struct record record; /* a RECORD_DEVICE_FULL */
	vec(typeof(((struct record *)0)->device_holder)) holders;
};

/* The blocks that one module made itself. */
struct module_bytes {
	uint64_t layer;
	uint64_t live_bytes;
	uint64_t peak_bytes;
	uint64_t allocated_bytes;
	uint64_t process;
};

struct device_tensors {
	struct table
		levels; /* a RECORD_DEVICE_LEVELS with the peaks so far, by process and device */
	struct table modules; /* by layer */
	vec(struct device_failure) failures;
	uint64_t failure_count;
};

void device_tensors_add(struct device_tensors *tensors, const struct record *record);
void device_tensors_cleanup(struct device_tensors *tensors);
