/*
 * What a capture holds. The numbers and the order of fields are the file format, which
 * docs/capture-format.md describes: add at the end, and never renumber.
 */
#pragma once

#include <stdint.h>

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
	RECORD_HEAP_TOTALS,
	RECORD_HEAP_STOP,
	RECORD_HEAP_END,
	RECORD_OP_TOTALS,
	RECORD_OP_BUCKET,
	RECORD_OP_CAVEAT,
	RECORD_SPAN,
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

#define RECORD_MAX_FIELDS 10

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
		} identity;
		struct {
			uint64_t tid, stack, weight_ns;
		} sample;
		struct {
			uint64_t tid, name, switches;
			uint64_t state_ns[4]; /* by enum thread_state */
		} thread;
		struct {
			uint64_t tid, state, duration_ns; /* it ended at time_ns */
		} state;
		struct {
			uint64_t bytes, peak_bytes;
		} resident;
		struct {
			uint64_t tid, stack, size_bytes; /* a free repeats its allocation's stack */
		} block;
		struct {
			/* Of blocks whose stack was dropped. */
			uint64_t allocations, allocated_bytes, deallocations, freed_bytes;
			uint64_t unmatched_frees;
			uint64_t peak_bytes; /* of all the process's blocks, so far */
		} heap_totals;
		struct {
			uint64_t name, calls, timed_calls, total_ns, self_ns;
			uint64_t min_ns, max_ns; /* so far */
		} op_totals;
		struct {
			uint64_t name, bucket, calls;
		} op_bucket;
		struct {
			uint64_t name, reason; /* name 0 is every operator */
		} op_caveat;
		struct {
			uint64_t tid, name, duration_ns; /* it ended at time_ns */
		} span;
	};
};
