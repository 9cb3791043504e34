#pragma once

#include <sys/types.h>

#include "wait_reason.h"

/* Why a thread that is blocked now is so, by what /proc says. */
enum wait_reason blocked_reason(pid_t pid, pid_t tid, const struct gpu_majors *majors,
				struct awaited_file *awaited);
