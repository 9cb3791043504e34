#include <math.h>

#include "analysis/findings/findings.h"

/* The shares from which a finding is medium, high and critical. */
static const double severity_shares[] = { 0.15, 0.35, 0.7 };

/* A shorter run is mostly its own start. */
#define MIN_WORKING_NS (100.0 * NS_PER_MS)
/* Less than this is not worth anyone's time, whatever its share. */
#define MIN_GAIN_NS (50.0 * NS_PER_MS)
#define MIN_GAIN_BYTES (1 << 20)

const char *const severity_names[] = { "low", "medium", "high", "critical", NULL };

const struct finding_rule finding_rules[FINDING_TYPES] = {
	[FINDING_COMPUTE_BOUND] = { "compute_bound", 0.3, SEVERITY_LOW, SEVERITY_HIGH, "roofline",
				    "Do less arithmetic, or do it on more hardware: use "
				    "int8, a smaller input or model, more cores, or a GPU." },
	[FINDING_MEMORY_BOUND] = { "memory_bound", 0.3, SEVERITY_LOW, SEVERITY_HIGH, "roofline",
				   "Read fewer bytes for each result: quantise the weights, batch "
				   "requests so that one read serves several, or fuse operators." },
	[FINDING_IO_BOUND] = { "io_bound", 0.2, SEVERITY_LOW, SEVERITY_CRITICAL, "waits",
			       "Overlap the I/O with work: read ahead in another thread, use fewer "
			       "and larger calls, or keep the data on a faster disk or in "
			       "memory." },
	[FINDING_LAUNCH_OVERHEAD] = { "launch_overhead", 0.35, SEVERITY_LOW, SEVERITY_CRITICAL,
				      "ops",
				      "Give each call more to do: batch the inputs, or fuse the "
				      "operators with torch.compile or by exporting the model." },
	[FINDING_SYNCHRONIZATION] = { "synchronization", 0.15, SEVERITY_LOW, SEVERITY_CRITICAL,
				      "waits",
				      "Hold the lock for less time, or split what it guards so "
				      "that threads seldom want the same one." },
	[FINDING_HOT_OPERATOR] = { "hot_operator", 0.3, SEVERITY_LOW, SEVERITY_MEDIUM, "ops",
				   "Call it less often or on less data, keep its result, or "
				   "replace it with a faster one." },
	[FINDING_LOAD_IMBALANCE] = { "load_imbalance", 0.2, SEVERITY_LOW, SEVERITY_HIGH, "threads",
				     "Share the work out evenly, or use fewer threads. "
				     "OMP_WAIT_POLICY=passive gives the CPU back meanwhile." },
	[FINDING_CPU_STARVED] = { "cpu_starved", 0.2, SEVERITY_LOW, SEVERITY_CRITICAL, "threads",
				  "Run no more threads than there are CPUs (OMP_NUM_THREADS), "
				  "widen the affinity, or move other work away." },
	[FINDING_THROTTLED] = { "throttled", 0.05, SEVERITY_LOW, SEVERITY_CRITICAL, "threads",
				"Raise the cgroup's CPU limit (cpu.max, or --cpus), or run no more "
				"threads than it allows." },
	[FINDING_LEAK] = { "leak", 0, SEVERITY_MEDIUM, SEVERITY_CRITICAL, "leaks",
			   "Release what this line keeps, or bound the cache. If it keeps tensors, "
			   "detach() them or take item(), so that their graphs can go." },
	[FINDING_CHURN] = { "churn", 0.05, SEVERITY_LOW, SEVERITY_HIGH, "sites",
			    "Allocate once outside the loop and reuse the block, or use an "
			    "allocator with thread caches, such as jemalloc." },
	[FINDING_SPIKE] = { "spike", 0.2, SEVERITY_LOW, SEVERITY_HIGH, "sites",
			    "Do that part in pieces or in place, or free the old copy before "
			    "making the new. A memory limit must fit the peak." },
	[FINDING_LARGE_ALLOCATION] = { "large_allocation", 0.3, SEVERITY_LOW, SEVERITY_LOW, "sites",
				       "Check that all of it is needed at once. If not, stream it, "
				       "map it from a file, or use a narrower type." },
	[FINDING_FRAGMENTATION] = { "fragmentation", 0.25, SEVERITY_LOW, SEVERITY_HIGH, "sites",
				    "Allocate what is kept apart from what is brief, call "
				    "malloc_trim, set MALLOC_ARENA_MAX=2, or use jemalloc." },
	[FINDING_GC_PRESSURE] = { "gc_pressure", 0.1, SEVERITY_LOW, SEVERITY_CRITICAL, "functions",
				  "Make fewer containers and cycles, call gc.freeze() once the "
				  "program has loaded, or raise gc.set_threshold()." },
	[FINDING_UNUSED_MEMORY] = { "unused_memory", 0.2, SEVERITY_LOW, SEVERITY_MEDIUM, "sites",
				    "Allocate what is used. Untouched pages take no RAM yet, but "
				    "count against address-space limits and overcommit." },
	[FINDING_MEMORY_PRESSURE] = { "memory_pressure", 0.05, SEVERITY_MEDIUM, SEVERITY_CRITICAL,
				      "sites",
				      "Raise the memory limit (memory.high, memory.max), or shrink "
				      "the working set with a smaller batch or model." },
	[FINDING_STRAGGLER] = { "straggler", 0.1, SEVERITY_MEDIUM, SEVERITY_CRITICAL, "rank_waits",
				"Take this line's work off the rank: do it once before the loop, "
				"or in the background, or make it as quick as on the other "
				"ranks." },
	[FINDING_HOT_LINE] = { "hot_line", 0.25, SEVERITY_LOW, SEVERITY_MEDIUM, "path",
			       "Do less on this line: work on whole arrays and not item by item, "
			       "keep its result, or do it once before the loop." },
	[FINDING_BLOCKED_EVENT_LOOP] = { "blocked_event_loop", 0.1, SEVERITY_MEDIUM,
					 SEVERITY_CRITICAL, "path",
					 "Await an asynchronous form of this call, or hand it to "
					 "asyncio.to_thread()." },
	[FINDING_RECOMPILATION] = { "recompilation", 0.15, SEVERITY_LOW, SEVERITY_CRITICAL, "path",
				    "Keep the shapes and static arguments the same, as by padding "
				    "to a "
				    "few sizes, and make the compiled function once, outside the "
				    "loop." },
	[FINDING_HANG] = { "hang", 0, SEVERITY_CRITICAL, SEVERITY_CRITICAL, "waits",
			   "Find what should end this wait: take locks in one order, have every "
			   "rank make the same collective calls, and check that the producer is "
			   "alive. `opscope dump` shows every thread." },
	[FINDING_COPY_ON_WRITE] = { "copy_on_write", 0.15, SEVERITY_LOW, SEVERITY_HIGH,
				    "copy_on_write",
				    "Keep what the workers only read on pages that nothing writes. "
				    "Python writes to each "
				    "object that it uses, so hold the data in NumPy or Arrow "
				    "arrays, and call gc.freeze() "
				    "before the fork." },
	[FINDING_GPU_IDLE] = { "gpu_idle", 0.2, SEVERITY_LOW, SEVERITY_CRITICAL, "gpu_devices",
			       "Do this line's work while the GPU runs: in a loader's workers, in "
			       "another thread, or on the GPU itself." },
	[FINDING_GPU_BOUND] = { "gpu_bound", 0.5, SEVERITY_LOW, SEVERITY_LOW, "gpu_work",
				"Only less work on the GPU will help: use bf16, fused kernels or a "
				"smaller model." },
	[FINDING_PAGEABLE_COPY] = { "pageable_copy", 0.1, SEVERITY_LOW, SEVERITY_CRITICAL,
				    "gpu_work",
				    "Copy through pinned memory, with pin_memory=True and "
				    "non_blocking=True, or keep the data on the GPU." },
	[FINDING_EXPOSED_COMMUNICATION] = { "exposed_communication", 0.15, SEVERITY_LOW,
					    SEVERITY_CRITICAL, "gpu_work",
					    "Start the collective earlier and wait for it later, "
					    "or send less. If other ranks spend less time in it, "
					    "this one is waiting for them." },
	[FINDING_OUT_OF_MEMORY] = { "out_of_memory", 0, SEVERITY_HIGH, SEVERITY_CRITICAL,
				    "out_of_memory",
				    "Use a smaller batch, checkpoint activations, or let go of "
				    "tensors sooner. If far more is reserved than is in tensors, "
				    "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True." },
};

void findings_offer(finding_vec *findings, struct finding finding, const char *summary, ...)
{
	const struct finding_rule *rule = &finding_rules[finding.type];
	va_list arguments;

	if (!(finding.share >= rule->min_share) || isinf(finding.share) ||
	    finding.status >= STATUS_UNAVAILABLE ||
	    (finding.gain_ns < MIN_GAIN_NS && finding.gain_bytes < MIN_GAIN_BYTES))
		return;
	finding.share = MIN(finding.share, 1);
	while (finding.severity < SEVERITY_CRITICAL &&
	       finding.share >= severity_shares[finding.severity])
		finding.severity++;
	finding.severity = finding.is_minor ? SEVERITY_LOW
					    : MIN(MAX(finding.severity, rule->least), rule->most);
	finding.suggestion = finding.suggestion ?: rule->suggestion;
	va_start(arguments, summary);
	finding.summary = string_vprintf(summary, arguments);
	va_end(arguments);
	vec_push(findings, finding);
}

double findings_working_ns(const struct profile *profile)
{
	return (double)profile->path.work_ns >= MIN_WORKING_NS ? (double)profile->path.work_ns
							       : NAN;
}

struct finding finding_on_path(const struct profile *profile, enum finding_type type,
			       const struct path_sum *sum)
{
	struct finding finding = { type, profile->path.status,
				   sum->total_ns / findings_working_ns(profile), sum->total_ns };
	const struct piece *piece = sum->largest;

	if (piece) {
		finding.stack = piece->key.stack ?: piece->key.asker;
		finding.frame = piece->frame;
		finding.process = piece->key.history->thread->process;
	}
	return finding;
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return FIRST_OF(COMPARE(b->severity, a->severity), COMPARE(b->share, a->share),
			COMPARE(a->type, b->type), strcmp(a->summary, b->summary));
}

finding_vec findings_of(const struct profile *profile)
{
	finding_vec findings = {};

	if (isfinite(findings_working_ns(profile))) {
		findings_look_at_gpu(&findings, profile);
		findings_look_at_operators(&findings, profile);
		findings_look_at_waits(&findings, profile);
		findings_look_at_ranks(&findings, profile);
		findings_look_at_lines(&findings, profile);
	}
	findings_look_for_hang(&findings, profile);
	findings_look_for_leaks(&findings, profile);
	findings_look_at_memory(&findings, profile);
	findings_look_for_full_gpu(&findings, profile);
	vec_sort(&findings, compare_findings);
	return findings;
}

void finding_add_evidence(struct finding *finding, const char *key, double value)
{
	struct evidence_item *item = finding->evidence;

	while (item->key)
		item++;
	*item = (struct evidence_item){ key, value };
}

bool findings_have(const finding_vec *findings, enum finding_type type)
{
	vec_for_each(finding, findings) {
		if (finding->type == type)
			return true;
	}
	return false;
}

void findings_cleanup(finding_vec *findings)
{
	vec_for_each(finding, findings)
		free(finding->summary);
	vec_free(findings);
}
