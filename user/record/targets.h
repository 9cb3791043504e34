/* Finds the processes that were asked for and are running already. BPF follows them from there. */
#pragma once

#include "record/recorder_state.h"

/* For any target but a command. Fails if -p's processes have all ended. */
int targets_adopt(struct recorder *recorder, struct error *err);

/* Follows the child that will exec the command. */
int targets_adopt_launcher(struct recorder *recorder, pid_t pid, struct error *err);

/* Takes in those that have joined a v1 cgroup, which BPF cannot tell. */
void targets_refresh(struct recorder *recorder);

/* Asks the kernel, which knows even if an exit event was lost. */
bool targets_have_ended(const struct recorder *recorder);
