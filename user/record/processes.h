/* Keeps the table of followed processes in step with their forks, execs, mappings and exits. */
#pragma once

#include "record/recorder_state.h"

/* Has its mappings reported from now on. */
void processes_watch(struct recorder *recorder, pid_t pid);

/* Adds a process that no followed one has forked, as /proc describes it. */
struct process *processes_add_running(struct recorder *recorder, pid_t pid, struct target target,
				      uint64_t time_ns);

/* Its rank in a distributed job plus one, from its environment, or 0. */
uint32_t processes_rank_of(pid_t pid);

/* Writes those that are there as recording starts into the capture. */
void processes_announce(struct recorder *recorder);

/* An event_visitor, for a struct recorder: applies the event, and passes it to the sources. */
void processes_follow(void *context, const struct event *event);

void processes_end_program(struct recorder *recorder, struct process *process, uint64_t time_ns);
