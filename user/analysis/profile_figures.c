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

double profile_sampling_accuracy(const struct profile *profile)
{
	double cpu_ns = (double)profile->tasks.state_ns[THREAD_RUNNING],
	       sampled_ns = (double)profile->cpu.sampled_ns;

	if (!profile_measured(profile, SOURCE_CPU) || !profile_measured(profile, SOURCE_SCHED) ||
	    !cpu_ns)
		return NAN;
	return MIN(sampled_ns / cpu_ns, 1);
}

double profile_rate_hz(const struct profile *profile)
{
	const struct cpu_profile *cpu = &profile->cpu;

	return cpu->sampled_ns ? (double)cpu->samples * NS_PER_S / (double)cpu->sampled_ns : NAN;
}

double profile_instructions_per_cycle(const struct profile *profile)
{
	return reading_per_ns(readings_named(&profile->readings, &profile->dictionary,
					     QUANTITY_COUNT, "instructions")) /
	       reading_per_ns(readings_named(&profile->readings, &profile->dictionary,
					     QUANTITY_COUNT, "cycles"));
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
	return (double)profile->memory.collections.pause_ns / (double)MAX(recorded_ns, 1);
}

const char *profile_fragmentation_excuse(const struct profile *profile)
{
	const struct footprints *footprints = &profile->memory.footprints;

	if (footprints_fragmentation_status(footprints) == STATUS_PARTIAL)
		return "the process worked on after the last whole survey of its heap";
	if (footprints->fragmented)
		return isnan(footprints_fragmentation(footprints))
			       ? "the allocator held less than 4 MiB"
			       : "";
	if (!footprints->rows.count)
		return "no process lived until its memory was looked at";
	return "the heap could not be surveyed from outside; launch the program with --heap exact";
}

/* With a GPU, llama_decode returns once it has queued the work. */
const char *profile_tokens_excuse(const struct profile *profile)
{
	double computing_ns = 0;

	vec_for_each(row, &profile->operators.rows) {
		const char *name = profile_string(profile, (*row)->name);

		if (strcmp(name, "ggml_graph_compute") == 0 || starts_with(name, "cblas_"))
			computing_ns +=
				(*row)->status == STATUS_PARTIAL ? INFINITY : (*row)->sums.total_ns;
	}
	return computing_ns * 4 < (double)profile->gauges.prompt.total_ns +
					  (double)profile->gauges.generation.total_ns
		       ? "little of the work was seen on the CPU, so a call's time may not be its "
			 "batch's"
		       : "";
}

enum status profile_tokens_status(const struct profile *profile)
{
	return gauges_tokens_status(&profile->gauges, &profile->operators);
}

/* Steps come from single calls, which the ring can lose where the totals do not. */
enum status profile_steps_status(const struct profile *profile)
{
	const struct operator_time *marker =
		table_find(&profile->operators.by_name, &profile->steps.marker.name);

	if (profile_source(profile, SOURCE_OPS)->lost_events ||
	    table_find(&profile->steps.moved, &profile->steps.marker.name) ||
	    (marker && marker->counted_calls > marker->timed_calls + 1 &&
	     marker->kind < OP_INSTANT))
		return STATUS_PARTIAL;
	return profile->steps.wanted ? STATUS_EXACT : STATUS_ESTIMATED;
}

enum status profile_wait_sites_status(const struct profile *profile)
{
	const struct source_quality *sched = profile_source(profile, SOURCE_SCHED);

	if (sched->lost_events)
		return STATUS_PARTIAL;
	return MAX(sched->status, profile->waits.is_sampled ? STATUS_ESTIMATED : STATUS_EXACT);
}

/* They come from single changes of state, of which a thread may send only so many. */
enum status profile_wakers_status(const struct profile *profile)
{
	const struct source_quality *sched = profile_source(profile, SOURCE_SCHED);

	return MAX(sched->status, quality_lacks_wakers(sched) ? STATUS_PARTIAL : STATUS_EXACT);
}
