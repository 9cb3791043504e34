/* Questions that tests ask of opscope's reports. Each fails the test if what it names is not there.
 */
#pragma once

#include "support/fixture.h"

const cJSON *parse(struct fixture *fx, const char *text);

/* Runs `opscope record -q --report r.json ARGUMENTS`, which must succeed, and parses r.json. */
PRINTF(2) const cJSON *record(struct fixture *fx, const char *format, ...);

/* Records just the loop of a workload of tests/workloads/ml, which then runs to its end. */
const cJSON *record_loop(struct fixture *fx, const char *options, const char *workload);
/* Stops what start_recording() started, and parses r.json. */
const cJSON *stop_recording(struct fixture *fx, struct child *recorder);

/* A path is keys and indexes joined by dots, as in "memory.heap.sites.0.stack". */
const cJSON *at(const cJSON *value, const char *path);
double number(const cJSON *value, const char *path);
const char *text(const cJSON *value, const char *path);

/* For a figure whose true value is known. It allows only for rounding, to a millionth. */
void assert_figure_at(const cJSON *value, const char *path, double truth, const char *file,
		      int line);
#define assert_figure(value, path, truth) assert_figure_at(value, path, truth, __FILE__, __LINE__)
#define assert_text(value, path, truth) assert_string_equal(text(value, path), truth)
#define assert_unknown(value, path) assert_true(cJSON_IsNull(at(value, path)))
#define assert_length(value, path, truth) \
	assert_int_equal(cJSON_GetArraySize(at(value, path)), truth)

/* The item of a list whose key has this text. find_row() gives NULL if there is none. */
const cJSON *find_row(const cJSON *value, const char *list, const char *key, const char *wanted);
const cJSON *row(const cJSON *value, const char *list, const char *key, const char *wanted);

#define op(report, wanted) row(report, "ops", "name", wanted)
#define source(report, wanted) row(report, "quality.sources", "name", wanted)

double list_total(const cJSON *value, const char *list, const char *field);
/* A field, summed over the rows of a list that have this function anywhere in their stacks. */
double stack_total(const cJSON *report, const char *list, const char *function, const char *field);
/* The same for the waits of one reason. */
double waited(const cJSON *report, const char *function, const char *reason, const char *field);
/* How many rows of a list have this text under this key. */
int count_rows(const cJSON *value, const char *list, const char *key, const char *wanted);
#define site_total(report, function, field) \
	stack_total(report, "memory.heap.sites", function, field)
/* Returns it. */
const cJSON *assert_first_finding(const cJSON *report, const char *type);
#define assert_no_finding(report, type) assert_null(find_row(report, "findings", "type", type))

/*
 * The CPU time that recording adds to a workload that calls print_cpu_time(), by the workload's own
 * clock. The report is left in r.json.
 */
double added_cpu_ns(struct fixture *fx, const char *options, const char *workload);

/*
 * The auto modes stay exact until a process has lost 0.1 s to probes. Calls that cost a multiple of
 * that, or a fraction, show that the probes came off late, or early.
 */
#define assert_within_allowance(cost_ns) assert_between(cost_ns, 40 * MS, 500 * MS)

/* Has the machine measured, if it has not been, so that recordings have a roofline. */
void need_peaks(struct fixture *fx);

double whole_stack_share(const cJSON *report);

/* Of the weight of opscope.ops's folded stacks, the share on those that match a glob. */
double stack_share(struct fixture *fx, const char *options, const char *glob);

/* The weight itself, in microseconds or bytes. */
double stack_weight(struct fixture *fx, const char *options, const char *glob);

/* Loads a trace in Perfetto's trace processor, which must find no fault. Returns rows as "a|b\n".
 */
const char *query_trace(struct fixture *fx, const char *path, const char *sql);

/* Compiles a file of tests/workloads as the Makefile does, with this compiler and these flags. */
void build(struct fixture *fx, const char *compiler, const char *source, const char *flags);

/* The figure that the last command printed as "name=figure". */
double printed(const struct fixture *fx, const char *name);
