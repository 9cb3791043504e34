/* The sums of a capture's records. analysis/topics/ turns them into what reports show. */
#pragma once

#include "analysis/coverage.h"
#include "analysis/devices/calls.h"
#include "analysis/devices/device_tensors.h"
#include "analysis/devices/device_time.h"
#include "analysis/devices/readings.h"
#include "analysis/memory/memory.h"
#include "analysis/operators/call_samples.h"
#include "analysis/operators/gauges.h"
#include "analysis/operators/layers.h"
#include "analysis/operators/operator_samples.h"
#include "analysis/operators/roofline.h"
#include "analysis/operators/steps.h"
#include "analysis/operators/uneven_calls.h"
#include "analysis/path/path.h"
#include "analysis/quality.h"
#include "analysis/ranks/collectives.h"
#include "analysis/recordings/origin.h"
#include "analysis/stacks/cpu.h"
#include "analysis/stacks/folding.h"
#include "analysis/timeline.h"
#include "analysis/topics/topic.h"
#include "analysis/waits/waits.h"
#include "capture/reader.h"

struct profile_options {
	bool wants_timeline;
	bool skips_path; /* and so has no findings about time */
	bool keeps_all_frames;
	const struct suppressions *suppressions; /* or NULL */
	const char *step;			 /* instead of the one that it was recorded with */
	bool is_step_end;			 /* it is --step-end's */
	uint32_t pid;				 /* or 0 for every process */
	const char *container; /* the start of its id, or NULL for every process */
	uint64_t from_ns;
	uint64_t to_ns; /* or 0 for the end */
};

struct property {
	enum property_section section;
	enum property_kind kind;
	uint32_t key;
	uint32_t value;
};

/* Its strings and stacks are ids in its dictionary. */
struct profile {
	struct profile_options options;
	struct dictionary dictionary;
	struct folding folding;
	bool has_stack[RECORD_TYPES]; /* spares most records a search of their fields */

	uint32_t id;
	uint32_t command;
	uint64_t start_unix_ns;
	uint64_t duration_ns;
	bool has_end;
	bool has_command_failed;
	bool is_damaged;
	bool has_skipped_capture; /* a damaged one of a directory; is_damaged is then set too */
	vec(struct property) properties;

	struct quality quality;
	struct coverage coverage;
	uint64_t events;
	uint64_t recorder_cpu_ns;
	uint64_t recorder_peak_bytes; /* 0 if the recorder never reported on itself */

	struct tasks tasks;
	struct waits waits;
	struct histories histories;
	struct path path;
	struct collectives collectives;
	struct calls calls;
	struct device_time device_time;
	struct device_tensors device_tensors;
	struct readings readings;
	struct cpu_profile cpu;
	struct operators operators;
	struct outside outside;
	struct call_samples call_samples;
	struct layers layers;
	struct uneven_calls uneven_calls;
	struct steps steps;
	struct gauges gauges;
	struct memory memory;
	struct timeline timeline;
	struct roofline roofline;
	struct topic_states topic_states;
	vec(struct origin) origins; /* by their starts */
	uint32_t origin;	    /* whose records are being added */
	bool has_several_hosts;	    /* set by profile_finish() */
	bool has_begun;		    /* the range */
};

/* name is for messages. Clean up even if it fails. */
int profile_load(struct profile *profile, FILE *capture, const char *name,
		 struct profile_options options, struct error *err);
void profile_cleanup(struct profile *profile);

/* The same in steps, for records that are at hand. The profile takes the dictionary over. */
void profile_begin(struct profile *profile, struct dictionary dictionary,
		   struct profile_options options);
void profile_add(void *context, struct record *record);
struct origin *profile_add_origin(struct profile *profile);
/* Others go on after it, and what its processes hold is no longer known. */
void profile_end_origin(struct profile *profile);
int profile_finish(struct profile *profile, const char *name, struct error *err);

/* A source that the capture does not mention is unavailable. */
static inline const struct source_quality *profile_source(const struct profile *profile,
							  enum source_id source)
{
	return quality_of(&profile->quality, source);
}

static inline bool profile_measured(const struct profile *profile, enum source_id source)
{
	return profile_source(profile, source)->status < STATUS_UNAVAILABLE;
}

/* The share of the recording in which the source was on. Its rates and shares are over that. */
static inline double profile_coverage(const struct profile *profile, enum source_id source)
{
	return coverage_share(&profile->coverage, source, profile->duration_ns);
}

static inline bool profile_has_pool(const struct profile *profile, enum pool_kind kind)
{
	return profile_measured(profile, pool_source(kind));
}

/* For resident memory the polled level, which takes in more than the pages with stacks. */
static inline const struct series *profile_level(const struct profile *profile, enum pool_kind kind)
{
	return kind == POOL_RESIDENT ? &profile->tasks.resident
				     : &profile->memory.pools[kind].level;
}

/* Whether opscope launched the target. Of merged recordings, the earliest decides. */
static inline bool profile_is_of_command(const struct profile *profile)
{
	return profile->origins.items->target == FOLLOWS_COMMAND;
}

static inline bool profile_is_complete(const struct profile *profile)
{
	return profile->has_end && !profile->is_damaged;
}

static inline const char *profile_string(const struct profile *profile, uint32_t id)
{
	return dictionary_string(&profile->dictionary, id);
}

/* An option that it was recorded with, as text. Empty if there is no such one. */
const char *profile_setting(const struct profile *profile, const char *key);

/* A figure of the host's, or NAN. */
double profile_host_figure(const struct profile *profile, const char *key);
/* Empty if the capture does not say. */
const char *profile_host_text(const struct profile *profile, const char *key);

/* The command, or else what was attached to. */
const char *profile_title(const struct profile *profile);

/* How much opscope slowed the worst thread, as a share of its own time; or NAN. */
double profile_slowdown(const struct profile *profile);

/* Of the time in which the processes that collected garbage were watched. */
double profile_gc_share(const struct profile *profile);

enum status profile_steps_status(const struct profile *profile);
/* Of what the kernel keeps no total of, such as the reasons for waits. */
enum status profile_waits_status(const struct profile *profile);
enum status profile_wait_sites_status(const struct profile *profile);
enum status profile_device_sites_status(const struct profile *profile);
