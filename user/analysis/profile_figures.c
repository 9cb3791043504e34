/* The figures and statuses that follow from several parts of a finished profile. */
#include <math.h>

#include "analysis/profile.h"

static const char *property_of(const struct profile *profile, enum property_section section,
			       const char *key)
{
	vec_for_each(property, &profile->properties) {
		if (property->section == section &&
		    strcmp(profile_string(profile, property->key), key) == 0)
			return profile_string(profile, property->value);
	}
	return "";
}

const char *profile_setting(const struct profile *profile, const char *key)
{
	return property_of(profile, PROPERTY_CONFIG, key);
}

const char *profile_host_text(const struct profile *profile, const char *key)
{
	return property_of(profile, PROPERTY_HOST, key);
}

double profile_host_figure(const struct profile *profile, const char *key)
{
	return strtod(property_of(profile, PROPERTY_HOST, key), NULL) ?: NAN;
}

const char *profile_title(const struct profile *profile)
{
	return profile->command ? profile_string(profile, profile->command)
				: profile_setting(profile, "target");
}

/* Where no CPU is spare, the path also waits behind the recorder's own threads. */
double profile_slowdown(const struct profile *profile)
{
	const struct path *path = &profile->path;
	double behind_ns = 0;

	vec_for_each(piece, &path->pieces)
		behind_ns += piece->key.party == PARTY_RECORDER ? (double)piece->total_ns : 0;
	return coverage_slowdown(&profile->coverage, profile->duration_ns) +
	       behind_ns / fmax((double)(path->total_ns - path->kind_ns[PATH_IDLE] -
					 path->kind_ns[PATH_PROFILER]),
				1);
}

double profile_gc_share(const struct profile *profile)
{
	uint64_t recorded_ns = 0;

	table_for_each(const bool, key, &profile->memory.collecting) {
		const struct process_summary *process = table_find(
			&profile->tasks.processes_by_id, (const uint64_t *)table_key(key));

		if (process)
			recorded_ns +=
				(process->end_ns ?: profile->duration_ns) - process->start_ns;
	}
	return (double)profile->memory.collections.pause_ns /
	       fmax((double)recorded_ns * profile_coverage(profile, SOURCE_GC), 1);
}

/* Steps come from single calls, which the ring can lose where the totals do not. */
enum status profile_steps_status(const struct profile *profile)
{
	const struct operator_time *marker =
		table_find(&profile->operators.by_name, &profile->steps.marker.name);

	if (profile_source(profile, SOURCE_OPS)->lost_events || profile->steps.marker.is_cut ||
	    (marker && marker->counted_calls > marker->timed_calls + 1 &&
	     marker->kind < OP_INSTANT))
		return STATUS_PARTIAL;
	return profile->steps.wanted ? STATUS_EXACT : STATUS_ESTIMATED;
}

enum status profile_waits_status(const struct profile *profile)
{
	return MAX(profile_source(profile, SOURCE_SCHED)->status,
		   profile_coverage(profile, SOURCE_SCHED) < 1 ? STATUS_PARTIAL : STATUS_EXACT);
}

enum status profile_wait_sites_status(const struct profile *profile)
{
	if (profile_source(profile, SOURCE_SCHED)->lost_events)
		return STATUS_PARTIAL;
	return MAX(profile_waits_status(profile),
		   profile->waits.is_sampled ? STATUS_ESTIMATED : STATUS_EXACT);
}

enum status profile_device_sites_status(const struct profile *profile)
{
	const struct device_time *time = &profile->device_time;
	enum status status = time->has_drawn_stacks ? STATUS_ESTIMATED : STATUS_EXACT;

	return MAX(profile_source(profile, SOURCE_DEVICE_TIME)->status,
		   time->unattributed_ns || time->events > MAX_DEVICE_EVENTS ? STATUS_PARTIAL
									     : status);
}
