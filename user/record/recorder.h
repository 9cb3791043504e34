/* The sources, joined to the rings that feed them and to the capture that they write. */
#pragma once

#include "record/drain.h"
#include "record/hold.h"
#include "sources/source.h"

typedef vec(struct source *) source_vec;

struct recorder {
	struct source_context context;
	source_vec sources; /* those that loaded; the first follows processes */
	source_vec failed_sources;
	struct sideband sideband;
	struct drain drain;
	struct hold hold;
	struct table allowances; /* the governor's, by process id */
	uint32_t last_id;	 /* of those that the recorder gives to processes */
	uint32_t launcher;	 /* the process that will exec the command, until it has */
	uint64_t written_held_ns;
	bool is_active;
	bool has_lost_keeper;
};

/* Calls a hook of every source that has it. */
#define recorder_tell(recorder, hook, ...)                          \
	vec_for_each(told_, &(recorder)->sources) {                 \
		if ((*told_)->ops->hook)                            \
			(*told_)->ops->hook(*told_, ##__VA_ARGS__); \
	}

/* Of the sources that can be left out, or NULL past the last. */
const char *recorder_source_name(size_t index);

/* Forks, so call it before there are threads. Clean up even if it fails. */
int recorder_open(struct recorder *recorder, struct config *config, int capture_fd,
		  struct rotation_state *rotation_state, struct error *err);

/* Starts every source together. The capture's clock starts here. */
void recorder_start(struct recorder *recorder);

/* Takes in the events that have arrived, and probes new code. */
void recorder_poll(struct recorder *recorder);
void recorder_tick(struct recorder *recorder);

/* Returns 0, or the negative errno of a write that has failed. */
int recorder_flush(struct recorder *recorder, uint64_t time_ns);

/* Stops every source, and writes all that is left but the end. Returns when they stopped. */
uint64_t recorder_stop(struct recorder *recorder);

/* Leaves context.keeper removing probes, for the caller to wait on. */
void recorder_cleanup(struct recorder *recorder);

/* Where caveats about following processes go. */
static inline struct source *recorder_tasks(const struct recorder *recorder)
{
	return recorder->sources.items[0];
}
