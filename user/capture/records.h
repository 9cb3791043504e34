/*
 * `struct record`, as capture/records.def lists its members, and the enums whose numbers its fields
 * hold. Those numbers are part of the file format: add at the end, and never renumber.
 */
#pragma once

#include <stdint.h>

#include "pool_kind.h"

enum record_type {
	RECORD_STRING = 1, /* its body is the text, so it has no fields */
#define RECORD(name, ...) RECORD_##name,
#define RECORD_LIKE RECORD
#include "capture/records.def"
	RECORD_TYPES,
};

/* From best to worst. */
enum status {
	STATUS_EXACT,
	STATUS_ESTIMATED,
	STATUS_PARTIAL,
	STATUS_UNAVAILABLE,
	STATUS_OFF,
};

enum property_section {
	PROPERTY_HOST,
	PROPERTY_CONFIG,
};

enum property_kind {
	PROPERTY_TEXT,
	PROPERTY_NUMBER, /* the value is its decimal text */
	PROPERTY_LIST_ITEM,
};

enum op_kind {
	OP_OPERATOR,
	OP_FUNCTION,
	OP_SCOPE,
	OP_AUTOGRAD,
	OP_INSTANT,
	OP_COUNTER,
	OP_KINDS,
};

/* What is known of the work that a call does itself. */
enum op_work {
	WORK_UNKNOWN,
	WORK_FORMULA, /* its FLOPs and bytes, which take in those of the operators that it calls */
	WORK_MOVES,   /* its bytes, and that it computes nothing */
	WORK_DELEGATES,		/* that any computing is done by the operators that it calls */
	WORK_UNREADABLE,	/* it has a formula, and its inputs could not be read */
	WORK_DEPENDS_ON_VALUES, /* such as a mask's, which its inputs' sizes do not tell */
	WORK_NOT_DENSE,		/* an input is not an array in memory that its sizes describe */
	WORK_FLOPS_ONLY,	/* as WORK_FORMULA, but its bytes are unknown */
	WORK_UNSUPPORTED,	/* we do not know where this build of the runtime keeps sizes */
};

enum node_flag {
	NODE_IS_ON_DEVICE = 1 << 0, /* so its time is only the host's */
	NODE_IS_IN_WINDOW = 1 << 1,
	NODE_IS_BETWEEN_WINDOWS = 1 << 2,
	NODE_IS_PIECE = 1 << 3,	 /* its tokens are part of its caller's batch */
	NODE_IS_LOOKUP = 1 << 4, /* its tokens are the ids that it looks up in an embedding */
	NODE_HAS_ONE_POSITION = 1 << 5, /* a lookup or a piece with one token for each sequence */
	NODE_IS_OF_GRAPH = 1 << 6,	/* each run of a session's graph calls it */
	NODE_MAY_PASS_ON =
		1 << 7, /* a callee of the same name is the same call, by another route */
};

enum collective_flag {
	COLLECTIVE_NEEDS_ALL = 1 << 0, /* it ends on no rank before every rank has entered it */
	COLLECTIVE_IS_POINT_TO_POINT = 1 << 1,
	COLLECTIVE_IS_QUEUED = 1 << 2, /* on a device, and the host does not wait for its end */
};

/* What a figure about the use of a block rests on. */
enum evidence {
	EVIDENCE_RESIDENCY = 1 << 0,
	EVIDENCE_FAULTS = 1 << 1,
	EVIDENCE_CPU_SAMPLES = 1 << 2,
	EVIDENCE_PMU = 1 << 3,
	EVIDENCE_OPERATORS = 1 << 4,
	EVIDENCE_IO = 1 << 5,
};

/* How the heap's pages were told from the rest. */
enum heap_survey {
	SURVEY_NONE,
	SURVEY_BLOCKS, /* every block has been traced */
	SURVEY_CHUNKS, /* glibc's own records were read */
};

/* What is asked of the kernel or of a GPU. After each, what its subject is. */
enum call_kind {
	CALLS_FILE,  /* a path or an address; name is an operation, and variant a file_type */
	CALLS_IOCTL, /* a device, like the next three */
	CALLS_FENCE_WAIT,
	CALLS_JOB,
	CALLS_JOB_QUEUED,
	CALLS_LAUNCH, /* a kernel; the variant is 1 if it was only captured into a graph */
	CALLS_COPY,   /* a direction; the variant is the number of bits in its size */
	CALLS_SYNC,
	CALLS_MEMORY,
	CALLS_BLAS, /* a shape */
	CALLS_COLLECTIVE,
	CALL_KINDS,
};

/* What is read from a counter. Those before QUANTITY_LEVELS are totals. */
enum quantity {
	QUANTITY_COUNT,	       /* of the hardware event that is its subject */
	QUANTITY_THROTTLED_NS, /* of a cgroup, like the next */
	QUANTITY_THROTTLED_PERIODS,
	QUANTITY_SOME_STALLED_NS, /* "cpu", "memory" or "io", like the next */
	QUANTITY_FULL_STALLED_NS,
	QUANTITY_CPU_MICROJOULES, /* a RAPL zone */
	QUANTITY_GPU_MICROJOULES, /* a device */
	QUANTITY_ENGINE_BUSY_NS,  /* a DRM engine */
	QUANTITY_LEVELS = 32,
	QUANTITY_GPU_BUSY_PERCENT = QUANTITY_LEVELS, /* a device, like the next */
	QUANTITY_GPU_USED_BYTES,
};

#define RECORD_MAX_FIELDS 20

struct record {
	enum record_type type;
	uint64_t time_ns; /* since recording began */
	uint64_t process; /* unlike a pid, never reused; 0 for none */
	union {
		uint64_t fields[RECORD_MAX_FIELDS];
#define RECORD(name, number, member, lifetime, range, meaning, ...) \
	struct {                                                    \
		__VA_ARGS__                                         \
	} member;
#define RECORD_LIKE(...)
#define FIELD(kind, name, meaning) uint64_t name;
#define KEY FIELD
#define FOUR(kind, name, meaning) uint64_t name[4];
#include "capture/records.def"
	};
};

/* For a record of one thread. schema.c asserts that each of those begins with the tid. */
static inline uint64_t record_tid(const struct record *record)
{
	return record->fields[0];
}

typedef void record_visitor(void *context, struct record *record);
