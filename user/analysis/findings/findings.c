#include <math.h>

#include "analysis/findings/findings.h"
#include "analysis/stacks/places.h"

/* The shares from which a finding is medium, high and critical. */
static const double severity_shares[] = { 0.15, 0.35, 0.7 };

/* A shorter run is mostly its own start. */
#define MIN_WORKING_NS (100.0 * NS_PER_MS)

const char *const severity_names[] = { "low", "medium", "high", "critical", NULL };

const struct finding_rule finding_rules[FINDING_TYPES] = {
	[FINDING_COMPUTE_BOUND] = { "compute_bound", 0.3, SEVERITY_LOW, SEVERITY_HIGH, "roofline",
				    "Do less arithmetic, or do it on more hardware: use bf16 or "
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
	[FINDING_CHURN] = { "churn", 0, SEVERITY_LOW, SEVERITY_HIGH, "sites",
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
};

void findings_offer(finding_vec *findings, struct finding finding, const char *summary, ...)
{
	const struct finding_rule *rule = &finding_rules[finding.type];
	va_list arguments;

	if (!(finding.share >= rule->min_share) || isinf(finding.share) ||
	    finding.status >= STATUS_UNAVAILABLE)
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

const struct thread_summary *findings_lead(const struct profile *profile)
{
	const struct step_marker *marker = &profile->steps.marker;
	const struct thread_summary *stepper =
		profile->steps.shown ? table_find(&profile->tasks.threads_by_id,
						  (&(uint64_t[]){ marker->process, marker->tid }))
				     : NULL;

	return stepper ?: (profile->tasks.threads.count ? profile->tasks.threads.items[0] : NULL);
}

double findings_working_ns(const struct profile *profile)
{
	const struct thread_summary *lead = findings_lead(profile);
	double working_ns = (double)profile->duration_ns;

	if (lead && profile_measured(profile, SOURCE_SCHED))
		working_ns = (double)lead->state_ns[THREAD_RUNNING] +
			     (double)lead->state_ns[THREAD_RUNNABLE] +
			     (double)lead->state_ns[THREAD_BLOCKED];
	working_ns = MAX(working_ns - (double)profile->outside.kind_ns[OUTSIDE_LOADING],
			 working_ns / 10);
	return working_ns >= MIN_WORKING_NS ? working_ns : NAN;
}

uint32_t findings_frame_of(const struct profile *profile, uint32_t stack)
{
	const struct dictionary *dictionary = &profile->dictionary;
	uint32_t place =
		place_python_line(dictionary, stack)
			?: place_past_allocator(dictionary, place_past_libc(dictionary, stack));

	return dictionary_top(dictionary, place)->kind == FRAME_GAP
		       ? 0
		       : dictionary->stacks.items[place].frame;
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

	findings_look_at_work(&findings, profile);
	findings_look_at_waits(&findings, profile);
	findings_look_at_memory(&findings, profile);
	vec_sort(&findings, compare_findings);
	return findings;
}

void findings_cleanup(finding_vec *findings)
{
	vec_for_each(finding, findings)
		free(finding->summary);
	vec_free(findings);
}
