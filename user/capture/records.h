/*
 * What a capture holds. The numbers and the order of fields are the file format, which
 * docs/capture-format.md describes: add at the end, and never renumber.
 */
#pragma once

#include <stdint.h>

#include "pool_kind.h"

enum record_type {
	RECORD_STRING = 1,
	RECORD_FRAME,
	RECORD_STACK,
	RECORD_SESSION,
	RECORD_PROPERTY,
	RECORD_SOURCE,
	RECORD_COST,
	RECORD_TICK,
	RECORD_END,
	RECORD_PROCESS,
	RECORD_EXIT,
	RECORD_SAMPLE,
	RECORD_THREAD,
	RECORD_STATE,
	RECORD_RESIDENT,
	RECORD_ALLOC,
	RECORD_FREE,
	RECORD_POOL_TOTALS,
	RECORD_EPOCH_STOP,
	RECORD_POOL_END,
	RECORD_OP_TOTALS,
	RECORD_OP_BUCKET,
	RECORD_OP_CAVEAT,
	RECORD_SPAN,
	RECORD_EPOCH_START,
	RECORD_LAYOUT,
	RECORD_USAGE,
	RECORD_COLLECTION,
	RECORD_OP_FUNCTION,
	RECORD_OP_NODE,
	RECORD_NODE_TOTALS,
	RECORD_OP_SCALE,
	RECORD_RUNQUEUE,
	RECORD_WAIT_TOTALS,
	RECORD_WAIT,
	RECORD_CALLS,
	RECORD_GPU_SPAN,
	RECORD_READING,
	RECORD_RESUMED,
	RECORD_HELD,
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
	NODE_IS_PIECE = 1 << 3, /* its tokens are part of its caller's batch */
};

/* What a figure about the use of a block rests on. */
enum evidence {
	EVIDENCE_RESIDENCY = 1 << 0,
	EVIDENCE_FAULTS = 1 << 1,
	EVIDENCE_CPU_SAMPLES = 1 << 2,
	EVIDENCE_PMU = 1 << 3,
	EVIDENCE_OPERATORS = 1 << 4,
};

/* How the heap's pages were told from the rest. */
enum heap_survey {
	SURVEY_NONE,
	SURVEY_BLOCKS, /* every block has been traced */
	SURVEY_CHUNKS, /* glibc's own records were read */
};

/* What is asked of the kernel or of a GPU. After each, what its subject is. */
enum call_kind {
	CALLS_FILE,  /* a path or an address; the name is an operation, and the variant a file_type
		      */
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

/* Strings and stacks are dictionary ids. A total is the change since the last such record. */
struct record {
	enum record_type type;
	uint64_t time_ns; /* since recording began */
	uint64_t process; /* unlike a pid, never reused; 0 for none */
	union {
		uint64_t fields[RECORD_MAX_FIELDS];
		struct {
			uint64_t function, module, file, line, kind;
		} frame;
		struct {
			uint64_t caller, frame;
		} stack;
		struct {
			uint64_t id, start_unix_ns, command;
		} session;
		struct {
			uint64_t section, kind, key, value;
		} property;
		struct {
			uint64_t name, status, reason;
		} source;
		struct {
			uint64_t source, overhead_ns, lost_events;
		} cost;
		struct {
			uint64_t recorder_cpu_ns, recorder_peak_bytes; /* both so far */
		} tick;
		struct {
			uint64_t has_exit_code, exit_code;
		} end;
		struct {
			uint64_t pid, name, command, container; /* written again after each exec */
			uint64_t pod, rank;			/* in a distributed job, plus one */
		} identity;
		struct {
			uint64_t is_oom_kill;
		} exit;
		struct {
			uint64_t number; /* of the captures that its recording had before */
		} resumed;
		struct {
			uint64_t tid, stack, weight_ns;
		} sample;
		struct {
			uint64_t tid, name, switches;
			uint64_t state_ns[4]; /* by enum thread_state */
			uint64_t preemptions, migrations;
			uint64_t max_runqueue_ns; /* so far */
		} thread;
		struct {
			uint64_t tid, bucket, waits;
		} runqueue;
		struct {
			uint64_t tid, reason, total_ns, count;
			uint64_t placed_ns, placed_count; /* that RECORD_WAITs stand for */
		} wait_totals;
		struct {
			uint64_t tid, stack, reason, total_ns, count;
			uint64_t period; /* it stands for this many like it */
			uint64_t lock;	 /* a number for each futex, or 0 */
		} wait;
		struct {
			uint64_t kind, subject, name, variant;
			uint64_t stack; /* 0 for totals, which those with stacks are samples of */
			uint64_t calls, errors, total_ns, max_ns, bytes, flops;
			uint64_t unsized; /* calls whose bytes or FLOPs are unknown */
			uint64_t is_scaled;
		} calls;
		struct {
			uint64_t tid, kind, name, duration_ns; /* it ended at time_ns */
		} gpu_span;
		struct {
			uint64_t quantity, subject, value;
			uint64_t measured_ns; /* that it rose over, if it is a total */
		} reading;
		struct {
			uint64_t tid, state, duration_ns;	   /* it ended at time_ns */
			uint64_t reason, waker_process, waker_tid; /* if it was blocked */
		} state;
		struct {
			uint64_t bytes, peak_bytes;
			/* Of bytes, what another target counts, and another of its container. */
			uint64_t repeated_bytes, container_repeated_bytes;
		} resident;
		struct {
			/* A free repeats what its allocation said. RECORD_HELD sums those from
			 * before. */
			uint64_t tid, stack, size_bytes, age_ns, pool;
			uint64_t weight_bytes, count; /* if it is a sample, what it stands for */
		} block;
		struct {
			/* Of blocks whose stack was dropped. */
			uint64_t allocations, allocated_bytes, deallocations, freed_bytes;
			uint64_t unmatched_frees;
			uint64_t peak_bytes; /* of all the process's blocks, so far */
			uint64_t pool;
		} pool_totals;
		struct {
			uint64_t pool;
			uint64_t by_exec; /* of RECORD_POOL_END */
		} epoch;
		struct {
			uint64_t anonymous_bytes, file_bytes, shared_bytes, stack_bytes;
			uint64_t reserved_bytes, mapped_file_bytes, swapped_bytes;
			uint64_t survey, heap_live_bytes, heap_free_bytes;
		} layout;
		struct {
			uint64_t pool, stack, size_bytes, age_ns, evidence, touched_bytes;
			uint64_t accesses, idle_ns; /* since the last of them */
			uint64_t cpu_ns, read_bytes, written_bytes;
			uint64_t loads, l1_misses, last_level_misses, tlb_misses;
		} usage;
		struct {
			uint64_t tid, generation, duration_ns; /* it ended at time_ns */
		} collection;
		struct {
			uint64_t function,
				name; /* frames of this function are calls of this operator */
		} op_function;
		struct {
			uint64_t name, calls, timed_calls, total_ns, self_ns;
			uint64_t min_ns, max_ns; /* so far */
		} op_totals;
		struct {
			uint64_t name, bucket, calls;
		} op_bucket;
		struct {
			uint64_t name, reason; /* name 0 is every operator */
			uint64_t scale;	       /* if it is counted in windows from here on */
		} op_caveat;
		struct {
			uint64_t tid, name, duration_ns; /* it ended at time_ns */
			uint64_t node, self_ns; /* a counter has its value's bits for the latter */
			uint64_t delay_ns; /* that probes have cost the thread since its last */
		} span;
		struct {
			uint64_t id, parent, name, kind, shape, label, work, flops, bytes, tokens,
				flags;
			uint64_t scale; /* if it was counted only in windows */
		} node;
		struct {
			uint64_t id, calls, timed_calls, total_ns, self_ns, declared_flops,
				declared_bytes;
		} node_totals;
		struct {
			uint64_t id, whole,
				in_windows; /* so far; whole is 0 if windows cannot stand for it */
		} scale;
	};
};

typedef void record_visitor(void *context, struct record *record);
