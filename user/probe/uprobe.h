/* A request to attach a program to instructions of a file, in one process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define EVERY_PROCESS INT32_MIN

struct probe_point {
	uint64_t offset; /* in the file */
	uint64_t cookie;
	uint64_t semaphore; /* the file offset of a USDT site's, which the kernel raises; or 0 */
	/*
	 * Not 0 if later requests may differ from this one by this point. Without uprobe_multi,
	 * such points get an event of their own, so that the others need not be defined again.
	 */
	uint64_t is_volatile;
};

struct uprobe_request {
	int program;
	int file;
	pid_t pid; /* or EVERY_PROCESS */
	const struct probe_point *points;
	size_t count;
};

/* Needs uprobe_multi. Returns a link's descriptor, or a negative errno. */
int uprobe_link_many(const struct uprobe_request *request);
