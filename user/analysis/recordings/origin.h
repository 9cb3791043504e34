/*
 * An origin is one of the recordings that a profile is made of. Its records get the profile's times
 * and ids, and lose what they count from before the first capture that is read.
 */
#pragma once

#include "analysis/recordings/range.h"

#define MAX_ORIGINS 200
/* In a trace, each origin's pids and tids are raised by this, which is above any of Linux's. */
#define ORIGIN_PID_STEP 10000000

/* What a recording followed. */
enum origin_target {
	FOLLOWS_PROCESSES,
	FOLLOWS_COMMAND,
	FOLLOWS_CGROUP, /* or a container */
	FOLLOWS_HOST,
};

struct origin {
	uint64_t offset_ns; /* from the profile's start to that of the file being read */
	bool is_continued;  /* that file follows another of the same recording */
	enum origin_target target;
	/* Strings. */
	uint32_t id;
	uint32_t host;
	uint32_t cpu_model;
	uint32_t pressure_of; /* the cgroup whose stalls were read, or "host" */
	/* In the profile's time. */
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t aligned_end_ns;  /* end_ns by the clock of the histories, once ranks are matched */
	uint64_t recorder_cpu_ns; /* as of its last RECORD_TICK */
	struct range range;

	bool is_resumed;	/* its first capture follows a rotation */
	struct table baselines; /* a lasting record as that capture began, by struct record_key */
	struct table clipped_waits; /* time cut from RECORD_WAITs, by process and reason */
};

/* Visits what the origin's range keeps of the record. The index is the origin's in the profile. */
void origin_pass(struct origin *origin, uint64_t index, void *context, struct record *record);
/* From the capture's property "target", whose values are a fixed part of the format. */
enum origin_target origin_parse_target(const char *value);
void origin_cleanup(struct origin *origin);
