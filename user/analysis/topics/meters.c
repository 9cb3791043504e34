/* Hardware counters, energy and pressure stalls. */
#include "analysis/topics/describe.h"

static const struct reading *reading_of(const struct field *group, enum quantity quantity,
					const char *subject)
{
	return readings_named(&profile_of(group)->readings, &profile_of(group)->dictionary,
			      quantity, subject);
}

static void put_counters(struct field *group)
{
	static const char *const names[] = { "cycles", "instructions", "cache_misses",
					     "branch_misses", "tlb_misses" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct reading *count = reading_of(group, QUANTITY_COUNT, names[i]);

		put_count(group, names[i], IF_KNOWN(count, count->total));
	}
	put_real(group, "instructions_per_cycle",
		 reading_per_ns(reading_of(group, QUANTITY_COUNT, "instructions")) /
			 reading_per_ns(reading_of(group, QUANTITY_COUNT, "cycles")));
}

/* The list's key says whether it is the CPU's or a GPU's. */
static void fill_energy(struct field *row, const void *item)
{
	const struct reading *microjoules = item;

	for_views(put_text(row, "device", row->parent->key));
	put_string(row, "name", microjoules->subject);
	put_real(row, "joules", RATIO(microjoules->total, 1e6));
	put_real(row, "mean_watts", reading_per_ns(microjoules) * 1e3);
	put_ns(row, "measured_ns", microjoules->measured_ns);
}

static void put_stalls(struct field *pressure, const char *resource)
{
	struct field *group = put_group(pressure, resource);
	const struct reading *some = reading_of(group, QUANTITY_SOME_STALLED_NS, resource),
			     *full = reading_of(group, QUANTITY_FULL_STALLED_NS, resource);

	put_ns(group, "some_ns", IF_KNOWN(some, some->total));
	put_ns(group, "full_ns", IF_KNOWN(full, full->total));
	put_share(group, "some_share", reading_per_ns(some));
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *counters = put_measured(root, "hardware_counters", SOURCE_COUNTERS),
		     *energy = put_group(root, "energy"),
		     *pressure = put_measured(root, "pressure", SOURCE_PRESSURE);

	if (counters)
		put_counters(counters);
	measured_by(SOURCE_RAPL,
		    put_readings(energy, "cpu", QUANTITY_CPU_MICROJOULES, fill_energy));
	measured_by(SOURCE_NVML,
		    put_readings(energy, "gpu", QUANTITY_GPU_MICROJOULES, fill_energy));
	if (!pressure)
		return;
	put_text(pressure, "of", profile_setting(profile, "pressure_of"));
	put_stalls(pressure, "cpu");
	put_stalls(pressure, "memory");
	put_stalls(pressure, "io");
}

const struct topic meters_topic = {
	"Hardware",
	VIEWS({ .rows = "hardware_counters",
		.summary_rows = 1,
		.sentence = "Instructions a cycle: {instructions_per_cycle}" },
	      { "energy", "Energy, of all that ran", "energy.*.*", 2,
		COLUMNS({ "device", "Device" }, { "name", "Name" }, { "joules", "Joules" },
			{ "mean_watts", "Watts" }, { "measured_ns", "Seen for" }),
		"Energy of {device} {name}, for all that ran on it: {joules} J, at {mean_watts} W",
		.sort_key = "joules" }),
	.describe = describe,
};
