#include "sweep/dials.h"

#include "base/proc.h"

/* A package's zone holds its cores', and memory's is apart. */
static double read_cpu_joules(struct dials *dials)
{
	vec_for_each(zone, &dials->zones) {
		uint64_t *last = &dials->zone_counts.items[zone - dials->zones.items], count;
		char text[32];

		if (proc_read(text, sizeof(text), "%s", zone->path) <= 0)
			return NAN;
		count = strtoull(text, NULL, 10);
		if (starts_with(zone->name, "package") || starts_with(zone->name, "dram"))
			dials->cpu_joules +=
				(double)(count + (count < *last ? zone->wraps_at : 0) - *last) /
				1e6;
		*last = count;
	}
	return dials->zones.count ? dials->cpu_joules : NAN;
}

static struct gpu_reading read_gpus(const struct dials *dials)
{
	size_t count = dials->nvml.devices.count;
	struct gpu_reading all =
		count ? (struct gpu_reading){} : (struct gpu_reading){ NAN, NAN, NAN };

	for (size_t i = 0; i < count; i++) {
		struct gpu_reading one = nvml_read(&dials->nvml, i);

		all = (struct gpu_reading){ all.millijoules + one.millijoules,
					    all.busy_percent + one.busy_percent / (double)count,
					    all.used_bytes + one.used_bytes };
	}
	return all;
}

static double seconds_of(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* Without a cgroup: a command's own account once it has ended, or that of a server's live
 * processes. */
static double read_cpu_ns(const struct box *box)
{
	scoped(vec) id_vec family = {};
	double total_ns = 0;

	if (box->site->cgroup)
		return site_figure(box->site, "cpu.stat", "usage_usec ") * NS_PER_US;
	if (box->end_ns)
		return (seconds_of(box->usage.ru_utime) + seconds_of(box->usage.ru_stime)) *
		       NS_PER_S;
	family = proc_list_family(box->pid);
	vec_for_each(pid, &family)
		total_ns += (double)proc_cpu_ns((pid_t)*pid);
	return total_ns;
}

static void read_dials(struct dials *dials, const struct box *box, double *values)
{
	static const char *const stalls[] = { "cpu.pressure", "memory.pressure", "io.pressure" };
	char text[256], *rest = text + strlen("cpu");

	values[DIAL_CPU_NS] = box ? read_cpu_ns(box) : NAN;
	values[DIAL_THROTTLED_NS] =
		site_figure(dials->site, "cpu.stat", "throttled_usec ") * NS_PER_US;
	for (size_t i = 0; i < ARRAY_SIZE(stalls); i++)
		values[DIAL_CPU_STALL_NS + i] =
			site_figure(dials->site, stalls[i], "total=") * NS_PER_US;
	values[DIAL_CPU_JOULES] = read_cpu_joules(dials);
	values[DIAL_GPU_JOULES] = read_gpus(dials).millijoules / 1e3;
	values[DIAL_HOST_TICKS] = values[DIAL_HOST_BUSY_TICKS] =
		proc_read(text, sizeof(text), "/proc/stat") > 0 ? 0 : NAN;
	for (int i = 0; i < 8 && isfinite(values[DIAL_HOST_TICKS]); i++) {
		double ticks = strtod(rest, &rest);

		values[DIAL_HOST_TICKS] += ticks;
		values[DIAL_HOST_BUSY_TICKS] +=
			i == 3 || i == 4 ? 0 : ticks; /* idle, and waiting for I/O */
	}
	values[DIAL_NS] = (double)now_ns();
}

void dials_open(struct dials *dials, struct site *site)
{
	struct error ignored;

	*dials = (struct dials){ site, .zones = rapl_zones() };
	while (dials->zone_counts.count < dials->zones.count)
		vec_push(&dials->zone_counts, 0);
	nvml_open(&dials->nvml, &ignored);
	dials_start(dials, NULL);
	site_wait(site, -1, now_ns() + site->plan->idle_ns);
	dials_stop(dials, NULL);
	memcpy(dials->idle, dials->risen, sizeof(dials->idle));
}

void dials_cleanup(struct dials *dials)
{
	for (int i = 0; i < HARDWARE_EVENTS; i++)
		event_counter_cleanup(&dials->counters[i]);
	nvml_cleanup(&dials->nvml);
	vec_free(&dials->zones);
	vec_free(&dials->zone_counts);
}

void dials_reset(struct dials *dials)
{
	memset(dials->risen, 0, sizeof(dials->risen));
	memset(dials->counted, 0, sizeof(dials->counted));
	dials->gpu_busy_sum = dials->gpu_looks = 0;
	dials->gpu_peak_bytes = NAN;
}

void dials_attach(struct dials *dials, const struct box *box)
{
	for (int i = 0; i < HARDWARE_EVENTS; i++) {
		event_counter_cleanup(&dials->counters[i]);
		dials->counters[i] = hardware_events[i].counter;
		if (box->site->plan->engine)
			event_counter_add_cpus(&dials->counters[i], box->site->cgroup);
		else
			event_counter_add_thread(&dials->counters[i], box->pid);
	}
}

void dials_start(struct dials *dials, const struct box *box)
{
	uint64_t ignored;

	for (int i = 0; i < HARDWARE_EVENTS; i++)
		event_counter_take_delta(&dials->counters[i], &ignored);
	read_dials(dials, box, dials->started);
}

void dials_look(struct dials *dials)
{
	struct gpu_reading gpus;

	if (now_ns() < dials->looked_ns + LOOK_NS)
		return;
	dials->looked_ns = now_ns();
	read_cpu_joules(dials);
	gpus = read_gpus(dials);
	dials->gpu_busy_sum += gpus.busy_percent / 100;
	dials->gpu_looks++;
	dials->gpu_peak_bytes = fmax(dials->gpu_peak_bytes, gpus.used_bytes);
}

void dials_stop(struct dials *dials, const struct box *box)
{
	double values[DIALS];
	uint64_t rise;

	read_dials(dials, box, values);
	for (int i = 0; i < DIALS; i++)
		dials->risen[i] +=
			values[i] >= dials->started[i] ? values[i] - dials->started[i] : NAN;
	for (int i = 0; i < HARDWARE_EVENTS; i++)
		dials->counted[i] +=
			dials->counters[i].parts.count &&
					event_counter_take_delta(&dials->counters[i], &rise)
				? (double)rise
				: NAN;
}

static double idle_watts(const struct dials *dials, enum dial dial)
{
	return dials->site->plan->idle_ns ? dials->idle[dial] / dials->idle[DIAL_NS] * NS_PER_S
					  : NAN;
}

void dials_report(const struct dials *dials, double requests, cJSON *result)
{
	const double *risen = dials->risen;
	double seconds = risen[DIAL_NS] / NS_PER_S;

	result_set(result, "cpu_ms_per_request", risen[DIAL_CPU_NS] / NS_PER_MS / requests);
	result_set(result, "throttled_ms_per_request",
		   risen[DIAL_THROTTLED_NS] / NS_PER_MS / requests);
	result_set(result, "cpu_pressure_share", risen[DIAL_CPU_STALL_NS] / risen[DIAL_NS]);
	result_set(result, "memory_pressure_share", risen[DIAL_MEMORY_STALL_NS] / risen[DIAL_NS]);
	result_set(result, "io_pressure_share", risen[DIAL_IO_STALL_NS] / risen[DIAL_NS]);
	result_set(result, "gpu_utilization", dials->gpu_busy_sum / dials->gpu_looks);
	result_set(result, "gpu_peak_memory_bytes", dials->gpu_peak_bytes);
	for (int i = 0; i < HARDWARE_EVENTS; i++) {
		scoped(memory) char *key = concat(hardware_events[i].name, "_per_request", NULL);

		result_set(result, key, round(dials->counted[i] / requests));
	}
	result_set(result, "idle_host_busy_share",
		   dials->idle[DIAL_HOST_BUSY_TICKS] / dials->idle[DIAL_HOST_TICKS]);
	result_set(result, "idle_cpu_watts", idle_watts(dials, DIAL_CPU_JOULES));
	result_set(result, "idle_gpu_watts", idle_watts(dials, DIAL_GPU_JOULES));
	result_set(result, "cpu_joules_per_request",
		   (risen[DIAL_CPU_JOULES] - idle_watts(dials, DIAL_CPU_JOULES) * seconds) /
			   requests);
	result_set(result, "gpu_joules_per_request",
		   (risen[DIAL_GPU_JOULES] - idle_watts(dials, DIAL_GPU_JOULES) * seconds) /
			   requests);
}
