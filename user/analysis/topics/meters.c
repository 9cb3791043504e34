/* Hardware counters, energy and pressure stalls. */
#include "analysis/topics/describe.h"

static reading_vec readings_of(const struct field *group, enum quantity quantity,
			       const char *subject)
{
	return readings_named(&profile_of(group)->readings, &profile_of(group)->dictionary,
			      quantity, subject);
}

static size_t count_hosts_with_counters(const struct profile *profile)
{
	scoped(table) struct table hosts = {};

	table_for_each(const struct reading, reading, &profile->readings.by_key) {
		if (reading->quantity == QUANTITY_COUNT)
			table_get(&hosts, &reading->origin->host, bool);
	}
	return table_count(&hosts);
}

/* The sum over hosts. Its count is 0, for unknown, if one that counts other events lacks this. */
static struct reading sum_of_event(const struct field *group, const char *event)
{
	scoped(vec) reading_vec by_host = readings_of(group, QUANTITY_COUNT, event);
	struct reading sum = {};

	if (by_host.count < count_hosts_with_counters(profile_of(group)))
		return sum;
	vec_for_each(reading, &by_host) {
		sum.count++;
		sum.total += (*reading)->total;
		sum.measured_ns += (*reading)->measured_ns;
	}
	return sum;
}

static void put_counters(struct field *group)
{
	static const char *const names[] = { "cycles", "instructions", "cache_misses",
					     "branch_misses", "tlb_misses" };
	struct reading instructions = sum_of_event(group, "instructions"),
		       cycles = sum_of_event(group, "cycles");

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct reading sum = sum_of_event(group, names[i]);

		put_count(group, names[i], IF_KNOWN(sum.count, sum.total));
	}
	put_real(group, "instructions_per_cycle",
		 reading_per_ns(&instructions) / reading_per_ns(&cycles));
}

/* The list's key says whether it is the CPU's or a GPU's. */
static void fill_energy(struct field *row, const void *item)
{
	const struct reading *microjoules = item;

	for_views(put_text(row, "device", row->parent->key));
	put_string(row, "name", microjoules->name);
	put_real(row, "joules", RATIO(microjoules->total, 1e6));
	put_real(row, "mean_watts", reading_per_ns(microjoules) * 1e3);
	put_ns(row, "measured_ns", microjoules->measured_ns);
}

/* Of merged recordings, it is that of the host or cgroup that stalled for the greatest share. */
static void put_stalls(struct field *pressure, const char *resource)
{
	struct field *group = put_group(pressure, resource);
	scoped(vec) reading_vec places = readings_of(group, QUANTITY_SOME_STALLED_NS, resource);
	const struct reading *some = NULL, *full = NULL;

	vec_for_each(place, &places) {
		if (!some || reading_per_ns(*place) > reading_per_ns(some))
			some = *place;
	}
	if (some)
		full = readings_beside(&profile_of(group)->readings, some,
				       QUANTITY_FULL_STALLED_NS);
	put_ns(group, "some_ns", IF_KNOWN(some, some->total));
	put_ns(group, "full_ns", IF_KNOWN(full, full->total));
	put_share(group, "some_share", reading_per_ns(some));
	put_string(group, "host", some ? some->origin->host : 0);
	put_string(group, "of", some ? some->origin->pressure_of : 0);
}

/* 0 unless every recording read the same. */
static uint32_t common_pressure_of(const struct profile *profile)
{
	vec_for_each(origin, &profile->origins) {
		if (origin->pressure_of != profile->origins.items->pressure_of)
			return 0;
	}
	return profile->origins.items->pressure_of;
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
	/* JSON keeps the group, with its two null lists. */
	if (!profile_measured(profile, SOURCE_RAPL) && !profile_measured(profile, SOURCE_NVML)) {
		energy->status = STATUS_UNAVAILABLE;
		energy->text = "no meter of a CPU or a GPU was read";
	}
	if (!pressure)
		return;
	put_string(pressure, "of", common_pressure_of(profile));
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
