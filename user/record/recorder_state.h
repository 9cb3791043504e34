/* The state that the recorder's parts share. recorder.h drives them. */
#pragma once

#include "record/drain.h"
#include "record/governor.h"
#include "record/hold.h"
#include "sources/services.h"

struct recorder {
	struct source_context context;
	struct source_services services;
	vec(struct source *) sources; /* those that loaded, in calling order */
	struct sideband sideband;
	struct drain drain;
	struct hold hold;
	struct governor governor;
	uint32_t last_id;  /* of those that the recorder gives to processes */
	uint32_t launcher; /* the process that will exec the command, until it has */
	uint64_t wake_ns;  /* when some source's wake hook is next due */
	uint64_t keeper_cpu_ns;
	uint64_t reread_mappings_ns;
	bool is_active;
	bool has_lost_keeper;
	bool has_written_peaks;
};

/* Calls a hook of every source that has it. */
#define recorder_tell(recorder, hook, ...)                          \
	vec_for_each(told_, &(recorder)->sources) {                 \
		if ((*told_)->ops->hook)                            \
			(*told_)->ops->hook(*told_, ##__VA_ARGS__); \
	}

/* The recorder's own records, caveats and costs go through the source that follows processes. */
static inline struct source *recorder_process_source(const struct recorder *recorder)
{
	return recorder->services.sources[SOURCE_PROCESSES];
}

#define recorder_write(recorder, ...) source_write(recorder_process_source(recorder), __VA_ARGS__)
