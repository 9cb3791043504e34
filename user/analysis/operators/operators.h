/* Operators' calls, durations and work, summed by name over every process. */
#pragma once

#include "analysis/operators/call_tree.h"
#include "analysis/quality.h"

/* Of an operator, or a part of its calls. Estimates make them fractions. */
struct call_sums {
	double calls;
	double total_ns; /* a call within one of the same name is in that one's */
	double flops;	 /* NAN if unknown, like bytes */
	double bytes;
	bool is_on_device;

	bool has_flops;
	bool lacks_bytes;
	enum op_work obstacle; /* of a call whose formula could not be applied, or else 0 */
	bool inherits;
	bool has_estimates;   /* in its work, or its self time */
	bool has_pooled_time; /* from samples, in its total time too */
	double unknown_ns;    /* in itself and its callees, with no formula for the work */
};

enum part_kind {
	PART_SHAPE,
	PART_GRAPH_NODE, /* with its label, and its shape */
	PART_AUTOGRAD,	 /* the calls within the autograd node of that label */
	PART_LAYER,
	PART_KINDS,
};

struct operator_part {
	struct call_sums sums;
	uint32_t shape;
	uint32_t label;
	uint64_t layer; /* an id */
};

/* CPU samples within the operator. */
struct operator_caller {
	uint32_t line;	   /* a frame: the innermost of Python's */
	uint32_t own_line; /* the innermost of the program's own, or 0 */
	uint64_t sampled_ns;
};

struct operator_time {
	uint32_t name;
	enum op_kind kind;
	enum status status;
	operator_caveat caveat; /* the last that the recorder gave it */
	uint32_t reason;	/* why it is not exact */
	struct call_sums sums;
	uint64_t counted_calls;
	/* The durations below are of these, and unknown if there are none. */
	uint64_t timed_calls;
	double self_ns;
	uint64_t min_ns;
	uint64_t mean_ns;
	uint64_t p50_ns;
	uint64_t p99_ns;
	uint64_t max_ns;
	vec(const struct operator_part *) parts[PART_KINDS]; /* by time, like callers */
	vec(struct operator_caller) callers;

	uint64_t sampled_ns; /* in stacks that show it */
	uint32_t boxed_line; /* the frame that has the most time of its boxed calls, which no stack
				names */

	double timed_ns;
	double nested_ns; /* of that, within operators whose work takes in its own */
	uint64_t *buckets;
	id_vec scales; /* of the windows that it was moved to */
};

struct operators {
	vec(struct operator_time *) rows;     /* by self time */
	vec(struct operator_time *) instants; /* by count */
	double self_ns;
	double sampled_ns;    /* the part of self_ns that is from samples */
	double sample_factor; /* makes elapsed time of the CPU time that samples give */
	double other_code_ns; /* the part of that which is no operator's */
	double calls;
	/* Of the operators that have a formula, which took work_ns. Nested work counts once. */
	double flops;
	double bytes; /* NAN if some of them have FLOPs alone */
	double work_ns;
	bool is_on_device;
	enum status status;

	struct call_tree tree;
	struct table by_name;
	struct table parts;
	struct table by_layer;	  /* struct call_sums, by id, in which nested work counts once */
	struct table by_function; /* the name of the operator that each function is */
	operator_caveat caveat_of_all;
	bool is_shared_out; /* a time range has prorated some totals */
	bool has_unscaled;  /* some calls were not counted, and cannot be estimated */
};

void operators_add(struct operators *operators, const struct record *record);
void operators_finish(struct operators *operators, struct dictionary *dictionary);

/* After that, these add what samples show, and operators_settle_samples() ends them. */

/* Time for a row that no probe has timed. */
struct operator_time *operators_add_sampled(struct operators *operators, uint32_t name,
					    uint32_t reason, double sampled_ns);
/* Time that other threads spent on a node's calls. */
void operators_add_pooled(struct operators *operators, const struct call_node *node,
			  double sampled_ns);
/* Time within a scope that computed, in no operator. With much of it, the scope's work is unknown.
 */
void operators_add_unknown_work(const struct operators *operators, struct operator_time *row,
				double sampled_ns);
void operators_settle_samples(struct operators *operators);

/* The name of the operator in the stack's innermost frame, or of its outermost operator, or 0. */
uint32_t operators_of_frame(const struct operators *operators, const struct dictionary *dictionary,
			    uint32_t stack);
uint32_t operators_outermost(const struct operators *operators, const struct dictionary *dictionary,
			     uint32_t stack);

/* The status of a figure that comes from this many single calls: exact if that is all of them. */
enum status operators_status_of_calls(const struct operators *operators, uint32_t name,
				      uint64_t calls);
void operators_cleanup(struct operators *operators);

/* Why its FLOPs or its bytes are unknown, or NULL if both are known. */
const char *operators_work_reason(const struct operators *operators, const struct call_sums *sums);

/* For sums of by_layer: adds one to another, and then makes NAN of the work that is not known. */
void call_sums_add(struct call_sums *sums, const struct call_sums *added);
void operators_settle_work(const struct operators *operators, struct call_sums *sums);

/* Billions a second. NAN if unknown, as it is on a device, whose time is not the host's. */
double call_sums_rate(const struct call_sums *sums, double amount);
