#include "sweep/meters.h"

#include "base/proc.h"

/* A package's zone includes the zones of its cores, but not that of memory. */
static double read_cpu_joules(struct meters *meters)
{
	vec_for_each(zone, &meters->zones) {
		uint64_t count;
		char text[32];

		if (proc_read(text, sizeof(text), "%s", zone->path) <= 0)
			return NAN;
		count = strtoull(text, NULL, 10);
		if (starts_with(zone->name, "package") || starts_with(zone->name, "dram"))
			meters->cpu_joules +=
				(double)(count + (count < zone->last_count ? zone->wraps_at : 0) -
					 zone->last_count) /
				1e6;
		zone->last_count = count;
	}
	return meters->zones.count ? meters->cpu_joules : NAN;
}

static struct gpu_reading read_gpus(const struct meters *meters)
{
	size_t count = meters->nvml.devices.count;
	struct gpu_reading all =
		count ? (struct gpu_reading){} : (struct gpu_reading){ NAN, NAN, NAN };

	for (size_t i = 0; i < count; i++) {
		struct gpu_reading one = nvml_read(&meters->nvml, i);

		all = (struct gpu_reading){ all.millijoules + one.millijoules,
					    all.busy_percent + one.busy_percent / (double)count,
					    all.used_bytes + one.used_bytes };
	}
	return all;
}

/* Without a cgroup, an ended command has its rusage, and a server its live processes' clocks. */
static double read_cpu_ns(const struct sandbox *sandbox)
{
	scoped(vec) id_vec family = {};
	double total_ns = 0;

	if (sandbox->host->cgroup)
		return sweep_host_figure(sandbox->host, "cpu.stat", "usage_usec ") * NS_PER_US;
	if (sandbox->end_ns)
		return proc_usage_cpu_ns(&sandbox->usage);
	family = proc_list_family(sandbox->pid);
	vec_for_each(pid, &family)
		total_ns += (double)proc_cpu_ns((pid_t)*pid);
	return total_ns;
}

static void read_meters(struct meters *meters, const struct sandbox *sandbox, double *values)
{
	static const char *const stalls[] = { "cpu.pressure", "memory.pressure", "io.pressure" };
	struct host_times times = proc_host_times();

	values[METER_CPU_NS] = sandbox ? read_cpu_ns(sandbox) : NAN;
	values[METER_THROTTLED_NS] =
		sweep_host_figure(meters->host, "cpu.stat", "throttled_usec ") * NS_PER_US;
	for (size_t i = 0; i < ARRAY_SIZE(stalls); i++)
		values[METER_CPU_STALL_NS + i] =
			sweep_host_figure(meters->host, stalls[i], "total=") * NS_PER_US;
	values[METER_CPU_JOULES] = read_cpu_joules(meters);
	values[METER_GPU_JOULES] = read_gpus(meters).millijoules / 1e3;
	values[METER_HOST_NS] = times.all_ns;
	values[METER_HOST_BUSY_NS] = times.all_ns - times.idle_ns;
	values[METER_NS] = (double)now_ns();
}

void meters_open(struct meters *meters, struct sweep_host *host)
{
	struct error ignored;

	*meters = (struct meters){ host, .zones = rapl_zones() };
	nvml_open(&meters->nvml, &ignored);
	nvml_keep_visible(&meters->nvml, getenv("CUDA_VISIBLE_DEVICES"));
	meters_start(meters, NULL);
	sweep_host_wait(host, -1, now_ns() + host->plan->idle_ns);
	meters_stop(meters, NULL);
	memcpy(meters->idle, meters->risen, sizeof(meters->idle));
}

void meters_cleanup(struct meters *meters)
{
	for (int i = 0; i < HARDWARE_EVENTS; i++)
		event_counter_cleanup(&meters->counters[i]);
	nvml_cleanup(&meters->nvml);
	vec_free(&meters->zones);
}

void meters_reset(struct meters *meters)
{
	memset(meters->risen, 0, sizeof(meters->risen));
	memset(meters->counted, 0, sizeof(meters->counted));
	meters->gpu_busy_sum = meters->gpu_polls = 0;
	meters->gpu_peak_bytes = NAN;
}

void meters_attach(struct meters *meters, const struct sandbox *sandbox)
{
	for (int i = 0; i < HARDWARE_EVENTS; i++) {
		event_counter_cleanup(&meters->counters[i]);
		meters->counters[i] = hardware_events[i].counter;
		if (sandbox->host->plan->engine)
			event_counter_add_cpus(&meters->counters[i], sandbox->host->cgroup);
		else
			event_counter_add_thread(&meters->counters[i], sandbox->pid);
	}
}

void meters_start(struct meters *meters, const struct sandbox *sandbox)
{
	uint64_t ignored;

	for (int i = 0; i < HARDWARE_EVENTS; i++)
		event_counter_take_delta(&meters->counters[i], &ignored);
	read_meters(meters, sandbox, meters->started);
}

void meters_poll(struct meters *meters)
{
	struct gpu_reading gpus;

	if (now_ns() < meters->polled_ns + METERS_POLL_NS)
		return;
	meters->polled_ns = now_ns();
	read_cpu_joules(meters);
	gpus = read_gpus(meters);
	meters->gpu_busy_sum += gpus.busy_percent / 100;
	meters->gpu_polls++;
	meters->gpu_peak_bytes = fmax(meters->gpu_peak_bytes, gpus.used_bytes);
}

void meters_stop(struct meters *meters, const struct sandbox *sandbox)
{
	double values[METERS];
	uint64_t rise;

	read_meters(meters, sandbox, values);
	for (int i = 0; i < METERS; i++)
		meters->risen[i] +=
			values[i] >= meters->started[i] ? values[i] - meters->started[i] : NAN;
	for (int i = 0; i < HARDWARE_EVENTS; i++)
		meters->counted[i] +=
			meters->counters[i].parts.count &&
					event_counter_take_delta(&meters->counters[i], &rise)
				? (double)rise
				: NAN;
}

static double idle_watts(const struct meters *meters, enum meter meter)
{
	return meters->host->plan->idle_ns ? meters->idle[meter] / meters->idle[METER_NS] * NS_PER_S
					   : NAN;
}

void meters_report(const struct meters *meters, double requests, cJSON *result)
{
	const double *risen = meters->risen;
	double seconds = risen[METER_NS] / NS_PER_S;

	result_set(result, "cpu_ms_per_request", risen[METER_CPU_NS] / NS_PER_MS / requests);
	result_set(result, "throttled_ms_per_request",
		   risen[METER_THROTTLED_NS] / NS_PER_MS / requests);
	result_set(result, "cpu_pressure_share", risen[METER_CPU_STALL_NS] / risen[METER_NS]);
	result_set(result, "memory_pressure_share", risen[METER_MEMORY_STALL_NS] / risen[METER_NS]);
	result_set(result, "io_pressure_share", risen[METER_IO_STALL_NS] / risen[METER_NS]);
	result_set(result, "gpu_utilization", meters->gpu_busy_sum / meters->gpu_polls);
	result_set(result, "gpu_peak_memory_bytes", meters->gpu_peak_bytes);
	for (int i = 0; i < HARDWARE_EVENTS; i++) {
		scoped(memory) char *key = concat(hardware_events[i].name, "_per_request", NULL);

		result_set(result, key, round(meters->counted[i] / requests));
	}
	result_set(result, "idle_host_busy_share",
		   meters->idle[METER_HOST_BUSY_NS] / meters->idle[METER_HOST_NS]);
	result_set(result, "idle_cpu_watts", idle_watts(meters, METER_CPU_JOULES));
	result_set(result, "idle_gpu_watts", idle_watts(meters, METER_GPU_JOULES));
	result_set(result, "cpu_joules_per_request",
		   (risen[METER_CPU_JOULES] - idle_watts(meters, METER_CPU_JOULES) * seconds) /
			   requests);
	result_set(result, "gpu_joules_per_request",
		   (risen[METER_GPU_JOULES] - idle_watts(meters, METER_GPU_JOULES) * seconds) /
			   requests);
}
