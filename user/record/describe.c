#include "record/describe.h"

#include <sys/utsname.h>

#include "arch/machine.h"
#include "base/secrets.h"
#include "base/text.h"
#include "host/peaks.h"
#include "version.h"

struct property_group {
	struct capture_writer *capture;
	enum property_section id;
};

__attribute__((format(printf, 4, 5))) static void put(const struct property_group *group,
						      enum property_kind kind, const char *key,
						      const char *format, ...)
{
	scoped(memory) char *value = STRING_OF_ARGUMENTS(format);

	capture_write(
		group->capture,
		&(struct record){ .type = RECORD_PROPERTY,
				  .property = { .section = group->id,
						.kind = kind,
						.key = capture_string(group->capture, key),
						.value = capture_string(group->capture, value) } });
}

static void put_peaks(struct recorder *recorder, const struct peaks *peaks)
{
	struct property_group host = { &recorder->services.capture, PROPERTY_HOST };

	for (enum peak_kind kind = 0; kind < PEAK_KINDS; kind++) {
		scoped(memory) char *of_core = concat("core_", peak_property(kind), NULL);

		if (peaks->core.of[kind])
			put(&host, PROPERTY_NUMBER, of_core, "%.4g", peaks->core.of[kind]);
		if (peaks->all.of[kind])
			put(&host, PROPERTY_NUMBER, peak_property(kind), "%.4g",
			    peaks->all.of[kind]);
	}
	recorder->has_written_peaks = true;
}

void describe_peaks(struct recorder *recorder)
{
	struct property_group host = { &recorder->services.capture, PROPERTY_HOST };
	struct peaks peaks = peaks_recall();
	struct error err;

	if (recorder->has_written_peaks)
		return;
	if (peaks_measure(&peaks, &err) && !peaks.measurements)
		put(&host, PROPERTY_TEXT, "peaks_reason", "%s", err.text);
	else
		put_peaks(recorder, &peaks);
}

/* That one core can use. sysconf() gives a whole socket's, which on AMD's is eight times as much.
 */
static uint64_t largest_cache_bytes(void)
{
	uint64_t most_kib = 0, kib;

	for (int i = 0;
	     (kib = proc_number("", "/sys/devices/system/cpu/cpu0/cache/index%d/size", i)); i++)
		most_kib = MAX(most_kib, kib);
	return most_kib << 10;
}

void describe_host(struct recorder *recorder)
{
	const struct calibration *calibration = &recorder->context.calibration;
	struct property_group host = { &recorder->services.capture, PROPERTY_HOST };
	struct utsname names;
	struct peaks peaks = peaks_recall();
	scoped(memory) char *model = proc_cpu_model();
	uint64_t cache_bytes = largest_cache_bytes();

	uname(&names);
	put(&host, PROPERTY_TEXT, "hostname", "%s", names.nodename);
	put(&host, PROPERTY_TEXT, "kernel", "%s", names.release);
	put(&host, PROPERTY_TEXT, "architecture", "%s", names.machine);
	if (model)
		put(&host, PROPERTY_TEXT, "cpu_model", "%s", model);
	put(&host, PROPERTY_NUMBER, "cpus", "%ld", sysconf(_SC_NPROCESSORS_ONLN));
	put(&host, PROPERTY_NUMBER, "memory_bytes", "%ld", sysconf(_SC_PHYS_PAGES) * getpagesize());
	if (cache_bytes)
		put(&host, PROPERTY_NUMBER, "cache_bytes", "%lu", cache_bytes);
	if (sysconf(_SC_LEVEL2_CACHE_SIZE) > 0)
		put(&host, PROPERTY_NUMBER, "l2_cache_bytes", "%ld",
		    sysconf(_SC_LEVEL2_CACHE_SIZE));
	put(&host, PROPERTY_NUMBER, "has_bf16", "%d", machine_has_bf16());
	put(&host, PROPERTY_TEXT, "opscope_version", OPSCOPE_VERSION);
	/* Until they are settled, describe_peaks() may better them. An agent never calls it. */
	if (peaks.measurements >=
	    (recorder->services.capture.rotation_state ? 1 : PEAKS_WANTED_MEASUREMENTS))
		put_peaks(recorder, &peaks);
	if (calibration->probes.emulated_ns) {
		put(&host, PROPERTY_NUMBER, "emulated_probe_ns", "%u",
		    calibration->probes.emulated_ns);
		put(&host, PROPERTY_NUMBER, "stepped_probe_ns", "%u",
		    calibration->probes.stepped_ns);
	}
}

void describe_config(struct recorder *recorder)
{
	struct property_group group = { &recorder->services.capture, PROPERTY_CONFIG };
	const struct config *config = recorder->context.config;

	if (config->container)
		put(&group, PROPERTY_TEXT, "target", "container %s", config->container);
	else if (config->cgroup)
		put(&group, PROPERTY_TEXT, "target", "cgroup %s", config->cgroup);
	else
		put(&group, PROPERTY_TEXT, "target",
		    config->command	 ? "command"
		    : config->pids.count ? "processes"
					 : "the whole host");
	if (config->rate_hz)
		put(&group, PROPERTY_TEXT, "frequency", "%u", config->rate_hz);
	else
		put(&group, PROPERTY_TEXT, "frequency", "auto");
	put(&group, PROPERTY_TEXT, "heap", "%s", mode_name(config->heap));
	put(&group, PROPERTY_TEXT, "tensors", "%s", mode_name(config->tensors));
	put(&group, PROPERTY_NUMBER, "large_bytes", "%lu", config->large_bytes);
	put(&group, PROPERTY_TEXT, "custom", "%s", mode_name(config->custom));
	if (config->step)
		put(&group, PROPERTY_TEXT, config->is_step_end ? "step_end" : "step", "%s",
		    config->step);
	put(&group, PROPERTY_TEXT, "ops", "%s", mode_name(config->ops));
	put(&group, PROPERTY_TEXT, "gpu", "%s", mode_name(config->gpu));
	put(&group, PROPERTY_TEXT, "hooks", "%s", mode_name(config->hooks));
	if (config->times_device)
		put(&group, PROPERTY_TEXT, "device_time", "on");
	put(&group, PROPERTY_TEXT, "scheduler", config->by_kprobes ? "kprobes" : "tracepoints");
	put(&group, PROPERTY_NUMBER, "budget_percent", "%g", config->budget_percent);
	put(&group, PROPERTY_NUMBER, "delay_ns", "%lu", config->delay_ns);
	if (config->duration_ns)
		put(&group, PROPERTY_NUMBER, "duration_ns", "%lu", config->duration_ns);
	vec_for_each(selector, &config->selectors)
		put(&group, PROPERTY_LIST_ITEM, "probes", "%s", selector->text);
}

static uint32_t target_command(struct recorder *recorder)
{
	const struct config *config = recorder->context.config;
	char **command = config->command ?: config->agent_command;
	scoped(vec) vec(char) words = {};
	scoped(memory) char *line = NULL;
	scoped(memory) char *masked = NULL;

	if (!command) {
		const struct process *first =
			config->pids.count
				? table_find(&recorder->context.processes, &config->pids.items[0])
				: NULL;

		return first ? first->command : 0;
	}
	for (char **word = command; *word; word++)
		vec_append(&words, *word, strlen(*word) + 1);
	line = text_command_line(words.items, words.count);
	masked = secrets_mask_line(line);
	return capture_string(&recorder->services.capture, masked);
}

void describe_session(struct recorder *recorder)
{
	struct capture_writer *capture = &recorder->services.capture;
	uint64_t start_unix_ns = clock_read_ns(CLOCK_REALTIME) - (now_ns() - capture->origin_ns);
	char id[37];

	proc_read(id, sizeof(id), "/proc/sys/kernel/random/uuid");
	recorder_write(recorder, RECORD_SESSION, 0, 0,
		       .session = { .id = capture_string(capture, id),
				    .start_unix_ns = start_unix_ns,
				    .command = target_command(recorder) });
}
