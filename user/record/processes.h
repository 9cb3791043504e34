/* Keeps the table of followed processes in step with their forks, execs, mappings and exits. */
#pragma once

#include "record/recorder.h"

/* Follows running processes and their descendants. Fails if one of pids cannot be followed. */
int processes_adopt(struct recorder *recorder, const id_vec *pids, struct error *err);

/* Follows the child that will exec the command. */
int processes_adopt_launcher(struct recorder *recorder, pid_t pid, struct error *err);

/* Writes those that are there as recording starts into the capture. */
void processes_announce(struct recorder *recorder);

/* An event_visitor, for a struct recorder: applies the event, and passes it to the sources. */
void processes_follow(void *context, const struct event *event);

void processes_end_program(struct recorder *recorder, struct process *process, uint64_t time_ns);

/* Asks the kernel, which knows even if an exit event was lost. */
bool processes_have_ended(const struct recorder *recorder);
