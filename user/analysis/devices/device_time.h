/*
 * What GPUs did, by --device-time. Once the capture is read, device_sites.c joins each kernel to
 * the call that launched it, and device_idle.c finds when the host and the GPU waited for each
 * other. docs/gpu.md has the rules.
 */
#pragma once

#include "analysis/operators/call_tree.h"
#include "analysis/path/history.h"
#include "analysis/stacks/cpu.h"
#include "device_ring.h"

/* Past this many calls, activities and spans, of 80 bytes at most, only kernels' totals are kept.
 */
#define MAX_DEVICE_EVENTS 30000000
/* Set in a graph's node id, where it stands in for a correlation id. */
#define IS_GRAPH_NODE (1ULL << 63)

struct profile;

/* One call of an operator. */
struct operator_span {
	uint64_t start_ns;
	uint64_t end_ns;
	const struct call_node *node;
	struct operator_span *caller;
	uint64_t device_ns; /* with that of its callees */
	uint32_t runs;	    /* of its work: more than 1 if a graph has captured it */
	uint32_t tid;
};

/* One call of CUDA, or the moment at which a graph captured a node. */
struct gpu_call {
	uint64_t correlation;
	uint64_t start_ns;
	uint64_t end_ns;
	struct operator_span *span; /* the innermost that it was in, or NULL */
	uint64_t layer;
	uint32_t stack;	 /* or 0 */
	uint32_t period; /* how many calls that stands for */
	uint32_t tid;
	uint32_t runs; /* activities that it gave rise to */
	uint8_t work;
	uint8_t flags;
	bool blocks; /* it returns only once the GPU has done something */
};

/* The calls whose stacks stand for those of a kind that have none. */
struct stack_sample {
	vec(struct sampled_call {
		double weight_until;
		const struct gpu_call *call;
	}) calls;
	uint64_t draws;
};

/* A kernel, the copies in one direction, or the sets. */
struct gpu_kernel {
	enum gpu_work work;
	uint32_t name;
	bool is_communication;
	uint64_t runs;
	uint64_t device_ns;
	uint64_t max_ns;
	uint64_t bytes;
	uint64_t pageable_ns;
	struct stack_sample sample;
};

/* A stream or a device, from the start of its first activity to the end of its last. */
struct gpu_track {
	uint64_t process;
	uint32_t device;
	uint32_t stream;
	uint32_t row; /* on the timeline, like the next two */
	uint32_t title;
	uint64_t drawn_ns;
	uint64_t end_ns;
	uint64_t busy_ns;
	uint64_t idle_ns;
	uint64_t host_wait_ns;	/* of that, before the next activity had been launched */
	uint64_t kernel_gap_ns; /* and after */
	typeof(((struct record *)0)->gpu_device) facts; /* of a device; zeros if unknown */
};

struct gpu_activity {
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t correlation;
	uint64_t graph_node;
	struct gpu_kernel *kernel;
	struct gpu_track *stream;
	struct gpu_call *call; /* that launched it or its graph, or NULL */
	struct gpu_call *site; /* that, or its capture */
	uint32_t stack;
	uint8_t flags;
};

/* Where several run at once, the time is that of the first of these. */
enum running_kind {
	RUNNING_KERNEL,
	RUNNING_COPY,
	RUNNING_COMMUNICATION,
	RUNNING_KINDS,
};

/* One process's use of its GPUs. */
struct gpu_user {
	uint64_t process;
	vec(struct gpu_call) calls;	     /* by correlation, once finished */
	vec(struct gpu_activity) activities; /* by start, likewise */
	vec(struct operator_span) spans;
	vec(struct gpu_call) stacks; /* which come apart from their calls */
	struct table originals;	     /* of graphs, by id */
	span_vec running[RUNNING_KINDS];
	span_vec starved; /* all of its GPUs were waiting for the host */
};

/* The device time of an operator, a layer or a line; or the host's waits at a stack. */
struct device_sum {
	uint32_t key; /* a name, a frame or a stack */
	const struct layer *layer;
	uint64_t count;
	double total_ns;
	bool is_estimated;
	/* Of an operator's calls that were seen one by one, and of those that have a formula. */
	uint64_t spans;
	double span_ns;
	double rated_ns;
	double flops;
	double bytes;
	double drained_ns; /* for which the GPU was idle after those waits */
};

typedef vec(struct device_sum) device_sum_vec;

struct device_time {
	bool is_wanted; /* the capture was recorded with --device-time */
	uint64_t events;
	uint64_t total_ns;	  /* of all activities, overlaps and all */
	uint64_t unattributed_ns; /* of those with no stack */
	bool has_drawn_stacks;	  /* some have the stack of a like call */
	uint64_t communication_ns;
	uint64_t exposed_communication_ns; /* while nothing else ran */

	/* Each is by time, but for the tracks. */
	vec(const struct gpu_kernel *) kernels;
	vec(const struct gpu_track *) streams;
	vec(const struct gpu_track *) devices;
	device_sum_vec operators;
	device_sum_vec layers;
	device_sum_vec lines;
	device_sum_vec waits;
	weighted_stack_vec stacks; /* each ends with its kernel */

	struct table users; /* by process */
	struct table kernels_by_name;
	struct table streams_by_id;
	struct table devices_by_id;
};

void device_time_add(struct device_time *time, const struct call_tree *tree,
		     const struct dictionary *dictionary, const struct record *record);
/* The profile's tasks, operators and layers must be finished, and its path not yet found. */
void device_time_finish(struct device_time *time, struct profile *profile);
void device_time_cleanup(struct device_time *time);

/* Whether the capture was small enough for all but the kernels' totals to be known. */
static inline bool device_time_is_joined(const struct device_time *time)
{
	return time->total_ns && time->events <= MAX_DEVICE_EVENTS;
}

const struct gpu_kernel *device_time_kernel(const struct device_time *time, enum gpu_work work,
					    uint32_t name);
/* NULL if it ran nothing on a GPU. */
const struct device_sum *device_time_of_operator(const struct device_time *time, uint32_t name);
struct gpu_track *device_time_device(struct device_time *time, uint64_t process, uint32_t device);

/* What runs at that time, or NULL. *until_ns is lowered to when that changes. */
const struct span *gpu_running_at(const struct gpu_user *user, uint64_t time_ns,
				  uint64_t *until_ns);

/* For the files of this folder. */
void device_sites_find(struct device_time *time, struct profile *profile);
void device_idle_find(struct device_time *time, struct profile *profile);
/* Moves a table's values to a list, by time. */
device_sum_vec device_sums_list(struct table *sums);
void stack_sample_add(struct stack_sample *sample, const struct gpu_call *call,
		      uint64_t duration_ns);
/* The call itself, unless sampling passed it over. Then it is one of the sample, by their time. */
const struct gpu_call *stack_sample_draw(struct stack_sample *sample, const struct gpu_call *call);
