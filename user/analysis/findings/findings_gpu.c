/* Findings that rest on a GPU's own times, and on its running out of memory. */
#include "analysis/findings/findings.h"
#include "analysis/stacks/places.h"
#include "base/text.h"

static struct finding on_path(const struct profile *profile, enum finding_type type,
			      const struct path_sum *sum)
{
	struct finding finding = finding_on_path(profile, type, sum);

	finding.status = MAX(finding.status, profile_source(profile, SOURCE_DEVICE_TIME)->status);
	return finding;
}

static void find_idle(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum_of_cause(profile, FOR_IDLE_GPU);
	struct finding finding = on_path(profile, FINDING_GPU_IDLE, &sum);

	FINDING_EVIDENCE(&finding, { "idle_ns", sum.total_ns }, { "line_ns", sum.line_ns },
			 { "gpu_ns", (double)profile->path.kind_ns[PATH_GPU] });
	findings_offer(findings, finding, "The GPU is idle for %s while it waits for the host",
		       figure_duration((uint64_t)sum.total_ns).text);
}

static void find_launch_bound(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum_of_cause(profile, FOR_LAUNCHES);
	struct finding finding = on_path(profile, FINDING_LAUNCH_OVERHEAD, &sum);

	finding.suggestion = FEWER_KERNELS;
	FINDING_EVIDENCE(&finding, { "idle_ns", sum.total_ns },
			 { "device_ns", (double)profile->device_time.total_ns });
	findings_offer(findings, finding,
		       "Kernels end sooner than the host can launch them, so the GPU is idle "
		       "between them for %s",
		       figure_duration((uint64_t)sum.total_ns).text);
}

/* The line to change is the wait's, and not the one that the host went on to. */
static void find_needless_waits(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum_of_cause(profile, FOR_DRAINED_GPU);
	struct finding finding = on_path(profile, FINDING_SYNCHRONIZATION, &sum);
	const struct device_sum *worst = NULL;

	vec_for_each(wait, &profile->device_time.waits)
		worst = worst && worst->drained_ns >= wait->drained_ns ? worst : wait;
	if (!worst)
		return;
	finding.stack = worst->key;
	finding.frame = place_frame(&profile->dictionary, worst->key);
	finding.suggestion = "Let the host run ahead of the GPU: keep item(), cpu() and prints of "
			     "tensors out of the loop, or read each result a step later.";
	FINDING_EVIDENCE(&finding, { "idle_ns", sum.total_ns }, { "gpu_wait_ns", worst->total_ns },
			 { "waits", (double)worst->count });
	findings_offer(findings, finding,
		       "The host waits until the GPU has nothing queued, which then leaves the GPU "
		       "idle for %s",
		       figure_duration((uint64_t)sum.total_ns).text);
}

static void find_pageable_copies(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum_of_cause(profile, FOR_PAGEABLE_COPY);
	struct finding finding = on_path(profile, FINDING_PAGEABLE_COPY, &sum);

	FINDING_EVIDENCE(&finding, { "copy_ns", sum.total_ns });
	findings_offer(
		findings, finding,
		"Copies to or from pageable memory hold up the host for %s, while no kernel runs",
		figure_duration((uint64_t)sum.total_ns).text);
}

static void find_exposed_communication(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum_of_cause(profile, FOR_EXPOSED_COMMUNICATION);
	struct finding finding = on_path(profile, FINDING_EXPOSED_COMMUNICATION, &sum);

	FINDING_EVIDENCE(&finding, { "exposed_ns", sum.total_ns },
			 { "communication_ns", (double)profile->device_time.communication_ns });
	findings_offer(findings, finding,
		       "The GPU only communicates for %s, with no other work beside it",
		       figure_duration((uint64_t)sum.total_ns).text);
}

static bool is_computing(const struct piece *piece, const void *context)
{
	return piece->key.kind == PATH_GPU && piece->key.causes & FOR_GPU_WORK &&
	       !(piece->key.causes & (FOR_PAGEABLE_COPY | FOR_EXPOSED_COMMUNICATION));
}

static void find_gpu_bound(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum(profile, is_computing, NULL);
	struct finding finding = on_path(profile, FINDING_GPU_BOUND, &sum);

	finding.operator_name =
		operators_outermost(&profile->operators, &profile->dictionary, finding.stack);
	FINDING_EVIDENCE(&finding, { "gpu_ns", sum.total_ns }, { "line_ns", sum.line_ns });
	findings_offer(findings, finding, "The GPU's own work sets the pace for %s",
		       figure_duration((uint64_t)sum.total_ns).text);
}

bool findings_have_device_time(const struct profile *profile)
{
	return device_time_is_joined(&profile->device_time) &&
	       !profile_source(profile, SOURCE_DEVICE_TIME)->lost_events;
}

void findings_look_at_gpu(finding_vec *findings, const struct profile *profile)
{
	if (!findings_have_device_time(profile))
		return;
	find_idle(findings, profile);
	find_launch_bound(findings, profile);
	find_needless_waits(findings, profile);
	find_pageable_copies(findings, profile);
	find_exposed_communication(findings, profile);
	find_gpu_bound(findings, profile);
}

void findings_look_for_full_gpu(finding_vec *findings, const struct profile *profile)
{
	const struct device_tensors *tensors = &profile->device_tensors;
	const struct device_failure *first =
		tensors->failures.count ? tensors->failures.items : NULL;
	const typeof(first->record.device_full) *full;
	const typeof(first->holders.items[0]) *most;
	struct finding finding;

	if (!first)
		return;
	full = &first->record.device_full;
	most = first->holders.count ? first->holders.items : NULL;
	finding = finding_at_site(profile, FINDING_OUT_OF_MEMORY, POOL_DEVICE_TENSOR,
				  most && most->bytes > full->wanted_bytes ? most->stack
									   : full->stack,
				  MAX(most ? most->bytes : 0, full->wanted_bytes));
	finding.share =
		finding.gain_bytes / ((double)full->allocated_bytes + (double)full->wanted_bytes);
	finding.process = table_find(&profile->tasks.processes_by_id, &first->record.process);
	FINDING_EVIDENCE(&finding, { "wanted_bytes", (double)full->wanted_bytes },
			 { "allocated_bytes", (double)full->allocated_bytes },
			 { "reserved_bytes", (double)full->reserved_bytes },
			 { "failures", (double)tensors->failure_count });
	findings_offer(findings, finding,
		       "GPU %lu had no room for %s more, with %s in tensors and %s reserved",
		       full->device, figure_bytes(full->wanted_bytes).text,
		       figure_bytes(full->allocated_bytes).text,
		       figure_bytes(full->reserved_bytes).text);
}
