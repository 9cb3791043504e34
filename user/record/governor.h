/*
 * Holds the sources to the budget. It keeps three kinds of account (see budget.h): the recording's,
 * which all the targets' CPU time pays into; each process's, which limits the delay of its worst
 * thread; and that of the busiest CPU, where hooks delay other programs too.
 */
#pragma once

#include "record/turns.h"

struct recorder;

struct governor {
	struct account recording;
	struct account busiest_cpu;
	struct table processes;	       /* a struct process_ledger, by process id */
	tally_vec tallies[SOURCE_IDS]; /* as last read */
	struct turns turns;
	uint64_t reviewed_ns;
	uint64_t due_ns;  /* of a review before the next tick, or UINT64_MAX */
	uint64_t held_ns; /* these two as last read */
	uint64_t switches_cost_ns;

	/* Since the last review. */
	struct statement probes; /* of all processes, with those that have ended */
	double probes_ns;	 /* what those cost, paid for or not */
	uint64_t sampled_ns;

	/* Since the last flush, and without the probes of processes. */
	double delay_ns;
	double work_ns;
	double worst_cpu_ns;
};

void governor_start(struct recorder *recorder, uint64_t time_ns);
/* Learns from a sample how much the targets work, and which threads bear the probes. */
void governor_consume(struct recorder *recorder, const struct event *event);
/* Settles the accounts, and cuts what is over the budget. Call it each tick, and at due_ns. */
void governor_review(struct recorder *recorder, uint64_t time_ns);
/* Call it before the sources forget a process that has exited. */
void governor_end_process(struct recorder *recorder, struct process *process, uint64_t time_ns);
/* Writes the slowdown and the rests so far. */
void governor_flush(struct recorder *recorder, uint64_t time_ns);
void governor_cleanup(struct governor *governor);
