/*
 * Synthetic captures: a test says what a program did, and the real capture writer saves it. The
 * test then reads it with the real command, so it needs no root, and knows the exact answer.
 *
 *	struct synth *s = synth_begin(fx);
 *
 *	synth_run(s, 0, 300, "main;work");
 *	synth_block(s, 300, 1000, WAIT_DISK, "main;load;read@libc.so.6");
 *	assert_int_equal(number(synth_report(s, 1000), "waits.totals.blocked_ns"), 700 * MS);
 *
 * Times are milliseconds from the start, and may be given in any order. Totals are written at the
 * end of each second, as the recorder writes them.
 *
 * A stack is its frames from the outermost, joined by semicolons. A frame is one of:
 *
 *	work			a function of the program
 *	read@libc.so.6		a function of that module
 *	sort@libown.so:7	the same, with a line
 *	schedule@[kernel]	a function of the kernel
 *	step@/app/train.py:12	a line of Python
 *	take_gil@python		a function of the interpreter itself
 *	[incomplete]		a gap
 */
#pragma once

#include "capture/writer.h"
#include "support/reports.h"
#include "thread_state.h"
#include "wait_reason.h"

#define SYNTH_SAMPLE_MS 10
#define SYNTH_NEVER_FREED (-1)

struct synth {
	/* A test may change these before it saves. */
	const char *id; /* of the recording; by default the file's name */
	const char *host;
	const char *command;
	double start_ms;    /* after a fixed date */
	double rotation_ms; /* if not 0, a new file begins this often, as under the agent */
	bool has_exited;    /* the command ran to its end */
	int exit_code;
	bool is_cut_short; /* the capture has no END record */

	/* What the functions below record for. */
	uint64_t process;
	uint32_t tid;
	uint32_t thread_name;
	uint64_t layer; /* of its samples, like the next */
	uint32_t task;

	struct fixture *fx;
	struct capture_writer writer;
	vec(struct record) records;
	uint64_t last_process;
	uint64_t last_node;
};

/* The capture begins with the process "app", whose pid is 100, and with its main thread. */
struct synth *synth_begin(struct fixture *fx);
/* Writes the capture and frees s. With rotation, path is a new directory for 0.ops, 1.ops... */
void synth_save(struct synth *s, double end_ms, const char *path);
/* Saves it as opscope.ops, and returns its JSON report. */
const cJSON *synth_report(struct synth *s, double end_ms);
/* Runs `opscope ARGUMENTS -f json`, which must succeed, and parses what it prints. */
PRINTF(2) const cJSON *json_of(struct fixture *fx, const char *format, ...);

/* For the records that have no function here. The result is valid until the next is added. */
struct record *synth_add_record(struct synth *s, double time_ms, struct record record);
#define synth_add(s, time_ms, ...) synth_add_record(s, time_ms, (struct record){ __VA_ARGS__ })
uint32_t synth_string(struct synth *s, const char *text);
uint32_t synth_stack(struct synth *s, const char *frames);
uint64_t synth_ns(double time_ms);

/* The common sources begin as a recording has them when all goes well. reason may be NULL. */
void synth_source(struct synth *s, const char *name, enum status status, const char *reason);
void synth_cost(struct synth *s, double time_ms, const char *source, double overhead_ms,
		uint64_t lost_events);
void synth_property(struct synth *s, enum property_section section, const char *key,
		    const char *value);
/* The machine has one core, with these peaks. */
void synth_peaks(struct synth *s, double gflops_per_s, double gb_per_s);

/* Each makes its task the current one. The first returns its record, to set a rank or container. */
struct record *synth_process(struct synth *s, double start_ms, uint32_t pid, const char *name);
void synth_thread(struct synth *s, uint32_t tid, const char *name);
void synth_exit(struct synth *s, double time_ms);

/* The thread is on a CPU, and has a sample for each SYNTH_SAMPLE_MS, and one for any remainder. */
void synth_run(struct synth *s, double from_ms, double to_ms, const char *stack);
/* Returns the RECORD_STATE, to set a party. */
struct record *synth_wait_for_cpu(struct synth *s, double from_ms, double to_ms);
/* Returns the RECORD_WAIT, which the RECORD_STATE precedes, to set a lock or a waker. */
struct record *synth_block(struct synth *s, double from_ms, double to_ms, enum wait_reason reason,
			   const char *stack);

/* The same for a wait that this thread of that process ends. Processes are numbered from 1. */
struct record *synth_await(struct synth *s, double from_ms, double to_ms, enum wait_reason reason,
			   const char *stack, uint64_t process, uint32_t tid);

/* The current process's part in a process group. */
struct synth_member {
	uint64_t rank;
	uint64_t size;
	const char *group; /* by default "0", which is the default group's name */
	uint64_t sequence; /* of its last collective */
	uint64_t calls;
};

/*
 * The thread begins an allreduce of 1 KiB over gloo, and waits for it. That says nothing of the
 * thread's state. Returns the RECORD_COLLECTIVE, which the RECORD_COLLECTIVE_WAIT follows.
 */
struct record *synth_allreduce(struct synth *s, double from_ms, double to_ms,
			       struct synth_member *member);

void synth_resident(struct synth *s, double time_ms, uint64_t bytes);
/* One block, which lives from from_ms to to_ms, or is SYNTH_NEVER_FREED. */
void synth_allocate(struct synth *s, double from_ms, double to_ms, enum pool_kind pool,
		    uint64_t bytes, const char *stack);

/* An operator, with one shape and one caller. */
struct synth_node {
	const char *name;
	const struct synth_node *parent;
	enum op_kind kind;
	const char *shape;
	const char *label;
	enum op_work work;
	uint64_t flops; /* of each call, like the next two */
	uint64_t bytes;
	uint64_t tokens;
	uint64_t flags;
	uint64_t scale;
	uint64_t layer;
	uint32_t weights; /* that its calls use; a test may change it between them */
	uint64_t id;	  /* set by synth_node() */
};

/* Says that a frame of this function is a call of that operator, in every process. */
void synth_operator_function(struct synth *s, const char *function, const char *name);

/* Defines it in the current process, from the start of the capture. */
struct synth_node synth_node(struct synth *s, struct synth_node node);
#define SYNTH_NODE(s, ...) synth_node(s, (struct synth_node){ __VA_ARGS__ })
/* One call, of which callees_ms were spent in other operators. */
void synth_call(struct synth *s, double from_ms, double to_ms, const struct synth_node *node,
		double callees_ms);
/* Many calls that end by time_ms, which are in the totals alone. */
void synth_calls(struct synth *s, double time_ms, const struct synth_node *node, uint64_t calls,
		 double each_ms, double each_callees_ms);

/* Saves a training job that has something for every part of a report. tests/golden is of this. */
void synth_save_example(struct fixture *fx, const char *path);
