/* Why a thread that is blocked now is so, by the system call that it is in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "wait_reason.h"

struct blocked_call {
	int64_t number; /* negative outside of a system call, as in a page fault */
	uint64_t first; /* of its arguments */
	uint64_t second;
	uint64_t sp;
	uint64_t pc;
};

/* By what /proc says. */
struct blocked_call blocked_call_of(pid_t pid, pid_t tid);
enum wait_reason blocked_reason(pid_t pid, pid_t tid, const struct blocked_call *call,
				const struct gpu_majors *majors, struct awaited_file *awaited);
