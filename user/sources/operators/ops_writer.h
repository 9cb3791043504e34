/* Describes the kernel's nodes of operator calls in the capture, and copies their totals there. */
#pragma once

#include "sources/operators/ops_plan.h"
#include "sources/operators/ops_use.h"

struct ops_writer {
	struct source *source;
	const struct ops_planner *planner;
	int node_map;
	int histogram_map;
	__u64 *node_count;  /* the kernel's */
	struct table nodes; /* by the kernel's key, like the next */
	struct table histograms;
	struct ops_use use;
	uint32_t last_id;
	uint64_t salt;	    /* of the hashes of weights */
	struct table ended; /* its keys are the processes whose nodes the next flush removes */
};

/* scale is the id by which a windowed node is to be scaled. */
void ops_writer_add_node(struct ops_writer *writer, const struct process *process,
			 struct runtime_facts *facts, const struct node_event *event,
			 uint32_t scale);
void ops_writer_add_span(struct ops_writer *writer, const struct span_event *event);
void ops_writer_flush(struct ops_writer *writer, uint64_t time_ns);

/* The caller frees it. It has what each group has done since the last call. */
group_use_vec ops_writer_take_use(struct ops_writer *writer, uint32_t process);

/* Says of each operator that has been seen in those groups that its probes have come off. */
void ops_writer_mark_moved(struct ops_writer *writer, uint32_t process, const id_vec *groups,
			   uint32_t scale);

/* name is a string, and 0 stands for all of the process's operators. */
void ops_writer_caveat(struct ops_writer *writer, uint32_t process, uint32_t name,
		       struct caveat caveat);
void ops_writer_cleanup(struct ops_writer *writer);
