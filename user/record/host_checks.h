/* Finds out what this host can measure, by loading each source as a recording would. */
#pragma once

#include "base/vec.h"

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED,
	VERDICT_FAILED,
	VERDICT_UNKNOWN,
};

struct check {
	const char *name;
	enum verdict verdict;
	char *detail; /* with the remedy, unless it is ok */
};

struct host_checks {
	vec(struct check) checks;
	bool can_record;
	bool has_failed_to_calibrate;
	bool is_hopeless; /* root could not record either */
};

/* If it calibrates, it measures the machine's peaks anew, and forgets the old ones. */
void host_checks_run(struct host_checks *host, bool calibrates);
void host_checks_cleanup(struct host_checks *host);
