/* The JSON report's `hardware_counters`, `energy` and `pressure`. */
#include <math.h>

#include "report/json_document.h"

static const struct reading *named(const struct document *document, enum quantity quantity,
				   const char *subject)
{
	return readings_named(&document->profile->readings, &document->profile->dictionary,
			      quantity, subject);
}

static cJSON *counters_of(const struct document *document)
{
	static const char *const names[] = { "cycles", "instructions", "cache_misses",
					     "branch_misses", "tlb_misses" };
	cJSON *object = JSON_OBJECT({ "status", status_of(document, SOURCE_COUNTERS) });

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		JSON_EXTEND(object,
			    { names[i], total_of(named(document, QUANTITY_COUNT, names[i])) });
	return JSON_EXTEND(object,
			   { "instructions_per_cycle",
			     json_real(profile_instructions_per_cycle(document->profile)) });
}

static cJSON *energy_of(const struct document *document, const struct reading *reading)
{
	return JSON_OBJECT({ "name", string(document, reading->subject) },
			   { "joules", json_real((double)reading->total / 1e6) },
			   { "mean_watts", json_real(reading_per_ns(reading) * 1e3) },
			   { "measured_ns", json_count(reading->measured_ns) });
}

static cJSON *stalls_of(const struct document *document, const char *resource)
{
	const struct reading *some = named(document, QUANTITY_SOME_STALLED_NS, resource);

	return JSON_OBJECT(
		{ "some_ns", total_of(some) },
		{ "full_ns", total_of(named(document, QUANTITY_FULL_STALLED_NS, resource)) },
		{ "some_share", json_real(reading_per_ns(some)) });
}

void json_write_readings(struct document *document)
{
	struct json_stream *stream = &document->stream;

	if (has_section(document, "hardware_counters", SOURCE_COUNTERS))
		json_put(stream, "hardware_counters", counters_of(document));
	json_open_object(stream, "energy");
	if (has_section(document, "cpu", SOURCE_RAPL))
		WRITE_READINGS(document, "cpu", QUANTITY_CPU_MICROJOULES,
			       energy_of(document, reading));
	if (has_section(document, "gpu", SOURCE_NVML))
		WRITE_READINGS(document, "gpu", QUANTITY_GPU_MICROJOULES,
			       energy_of(document, reading));
	json_close(stream);
	if (has_section(document, "pressure", SOURCE_PRESSURE))
		json_put(stream, "pressure",
			 JSON_OBJECT({ "of", json_text(profile_setting(document->profile,
								       "pressure_of")) },
				     { "cpu", stalls_of(document, "cpu") },
				     { "memory", stalls_of(document, "memory") },
				     { "io", stalls_of(document, "io") }));
}
