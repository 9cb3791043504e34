/* A cell while it is being measured, and how it can end. */
#pragma once

#include "sweep/load.h"
#include "sweep/meters.h"
#include "sweep/packets.h"

#define PROFILED_RUN "its profiled run failed: "

struct cell_run {
	struct meters *meters;
	struct sweep_host *host;
	const struct plan *plan;
	struct setting setting;
	word_vec command;
	struct sandbox sandbox;
	struct packet_timing timing;
	int log;
	cJSON *result;
	sample_vec latencies_ms;
	struct generation generation;
	double duration_ns;   /* that those took together */
	uint64_t deadline_ns; /* or 0 */
};

bool cell_is_ok(const struct cell_run *run);
/* Each gives the result its status and detail. */
void cell_fail(struct cell_run *run, const char *status, const char *why);
void cell_fail_by_exit(struct cell_run *run);
/*
 * Between these two, a failure leaves the cell's status alone, and becomes its `profile_status` and
 * its detail, after the preface. Pass the second what the first returned.
 */
cJSON *cell_begin_untimed(struct cell_run *run);
void cell_end_untimed(struct cell_run *run, cJSON *timed, const char *preface);
/* Call it at least every METERS_POLL_NS while the workload runs. */
void cell_poll(struct cell_run *run);
void cell_note_peak(struct cell_run *run);
/* Ends the last run, and readies the next. */
int cell_open_sandbox(struct cell_run *run, char *const *command, struct error *err);

int cell_time_server(struct cell_run *run, const char *capture, struct error *err);
/* Sends the same requests, untimed, to the server in the sandbox. */
void cell_exercise_server(struct cell_run *run);
