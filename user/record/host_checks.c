#include "record/host_checks.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "host/peaks.h"
#include "record/recorder.h"
#include "sources/waits/sched_hooks.h"

static bool add(struct host_checks *host, const char *name, enum verdict verdict,
		const char *detail)
{
	vec_push(&host->checks, { name, verdict, xstrdup(detail) });
	return verdict == VERDICT_OK;
}

static bool add_result(struct host_checks *host, const char *name, int result, const char *purpose,
		       const struct error *err)
{
	return add(host, name, result ? VERDICT_FAILED : VERDICT_OK, result ? err->text : purpose);
}

static void check_probes(struct host_checks *host, const struct source_context *context)
{
	const struct calibration *calibration = &context->calibration;
	scoped(memory) char *costs =
		string_printf("a hit costs %s, or %s where the kernel has to single-step",
			      figure_duration(calibration->probes.emulated_ns).text,
			      figure_duration(calibration->probes.stepped_ns).text);

	add_result(host, "uprobes", *calibration->uprobe_failure.text, costs,
		   &calibration->uprobe_failure);
	if (context->features.has_uprobe_multi)
		add(host, "uprobe_multi", VERDICT_OK, "probes go on and off quickly");
	else
		add(host, "uprobe_multi", VERDICT_LIMITED,
		    "probes go through tracefs, which counts the same calls, but takes longer to "
		    "start and to end; it is quicker with " UPROBE_MULTI_KERNELS);
}

/* What an older kernel costs. Distributions backport, so a version is only what is sure to do. */
static void check_kernel_age(struct host_checks *host, struct recorder *recorder)
{
	if (recorder->context.features.has_map_allocator)
		add(host, "map_memory", VERDICT_OK, "the kernel's tables grow as they fill");
	else
		add(host, "map_memory", VERDICT_LIMITED,
		    "tables are allocated whole, which takes about 120 MiB more of kernel memory "
		    "(450 with an exact pool); they grow where BPF has its own allocator, as in "
		    "6.1");
	if (sched_hooks_has_old_uring(&recorder->services.kernel_types))
		add(host, "io_uring", VERDICT_LIMITED,
		    "waits in io_uring have the reason \"other\"; telling disk from network takes "
		    "tracepoints that name each request, as 6.0 has");
}

/* Those that work come first. */
static void list_sources(struct host_checks *host, const struct source_services *services)
{
	for (enum source_id id = 0; id < SOURCE_IDS; id++) {
		if (!services->sources[id]->failure)
			add(host, source_id_name(id), VERDICT_OK,
			    services->sources[id]->ops->purpose);
	}
	for (enum source_id id = 0; id < SOURCE_IDS; id++) {
		const struct source *source = services->sources[id];

		if (source->failure)
			add(host, source_id_name(id),
			    source->ops->is_optional ? VERDICT_LIMITED : VERDICT_FAILED,
			    source->failure);
	}
}

static void check_sources(struct host_checks *host)
{
	scoped(fd) int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct recorder recorder = {};
	struct config config = {};
	struct error err;
	int result = features_check_helpers(&err);

	if (result) {
		add_result(host, "recording", result, NULL, &err);
		return;
	}
	result = recorder_open(&recorder, &config, nowhere, NULL, &err);
	host->can_record =
		add_result(host, "recording", result, "BPF programs and perf events work", &err);
	if (!result) {
		check_probes(host, &recorder.context);
		check_kernel_age(host, &recorder);
		list_sources(host, &recorder.services);
	}
	recorder_cleanup(&recorder);
	keeper_cleanup(&recorder.services.keeper);
}

static int calibrate(struct peaks *peaks, struct error *err)
{
	int result = 0;

	if (geteuid() != 0)
		return error_set(
			err, -EPERM,
			"only root can keep the peaks; run `sudo opscope doctor --calibrate`");
	while (!result && peaks->measurements < PEAKS_WANTED_MEASUREMENTS)
		result = peaks_measure(peaks, err);
	return peaks->measurements && result != -EROFS ? 0 : result;
}

static void check_peaks(struct host_checks *host, bool calibrates)
{
	struct peaks peaks = calibrates ? (struct peaks){} : peaks_recall();
	scoped(memory) char *figures = NULL;
	struct error err;

	if (calibrates && calibrate(&peaks, &err)) {
		host->has_failed_to_calibrate = true;
		add(host, "peaks", VERDICT_FAILED, err.text);
	} else if (peaks.measurements) {
		figures =
			string_printf("%.4g GFLOP/s and %.3g GB/s on one CPU, %.4g and %.3g on all",
				      peaks.core.of[PEAK_F32], peaks.core.of[PEAK_MEMORY],
				      peaks.all.of[PEAK_F32], peaks.all.of[PEAK_MEMORY]);
		add(host, "peaks", VERDICT_OK, figures);
	} else {
		add(host, "peaks", VERDICT_UNKNOWN,
		    "not measured yet; record operators on a quiet machine, or add --calibrate");
	}
}

void host_checks_run(struct host_checks *host, bool calibrates)
{
	struct utsname names;
	struct error err;
	bool has_btf, has_privilege;

	uname(&names);
	add(host, "kernel", VERDICT_OK, names.release);
	has_btf = add_result(host, "btf", features_check_btf(&err),
			     "the kernel describes its types", &err);
	has_privilege = add_result(host, "privilege", features_check_privilege(&err),
				   "root, with BPF allowed", &err);
	if (has_btf && has_privilege)
		check_sources(host);
	else if (has_btf)
		add(host, "recording", VERDICT_UNKNOWN,
		    "trying each source needs privilege; run `sudo opscope doctor`");
	check_peaks(host, calibrates);
	host->is_hopeless = !has_btf || (geteuid() == 0 && !host->can_record);
}

void host_checks_cleanup(struct host_checks *host)
{
	vec_for_each(check, &host->checks)
		free(check->detail);
	vec_free(&host->checks);
}
