/* Findings about the time that is spent waiting. */
#include <math.h>

#include "analysis/findings/findings.h"
#include "base/text.h"

struct search {
	const struct thread_summary *lead;
	struct marker loader;
	struct wait_sum input; /* the lead's longest wait for I/O */
	double loader_ns;
	double other_loader_ns;		     /* of that, what has no reason of I/O */
	struct wait_sum longest[WAIT_KINDS]; /* of any thread's waits for locks */
};

static bool is_io(enum wait_reason reason)
{
	return reason == WAIT_DISK || reason == WAIT_NETWORK || reason == WAIT_PIPE;
}

static void look_at_wait(void *context, const struct thread_summary *thread,
			 const struct wait_sum *site)
{
	struct search *search = context;
	bool is_for_loader = thread == search->lead && site->kind != KIND_GIL &&
			     marker_of_stack(&search->loader, site->stack);

	if (site->total_ns > search->longest[site->kind].total_ns)
		search->longest[site->kind] = *site;
	if (is_for_loader) {
		search->loader_ns += (double)site->total_ns;
		search->other_loader_ns += is_io(site->reason) ? 0 : (double)site->total_ns;
	}
	if (thread == search->lead && (is_for_loader || is_io(site->reason)) &&
	    site->total_ns > search->input.total_ns)
		search->input = *site;
}

static void find_io(finding_vec *findings, const struct profile *profile,
		    const struct search *search)
{
	const uint64_t *blocked_ns = search->lead->blocked_ns;
	double waited_ns =
		(double)(blocked_ns[WAIT_DISK] + blocked_ns[WAIT_NETWORK] + blocked_ns[WAIT_PIPE]) +
		search->other_loader_ns;
	bool is_loader = search->loader_ns > waited_ns / 2;
	enum wait_reason reason =
		blocked_ns[WAIT_DISK] >= MAX(blocked_ns[WAIT_NETWORK], blocked_ns[WAIT_PIPE])
			? WAIT_DISK
		: blocked_ns[WAIT_NETWORK] > blocked_ns[WAIT_PIPE] ? WAIT_NETWORK
								   : WAIT_PIPE;

	findings_offer(findings,
		       (struct finding){
			       FINDING_IO_BOUND,
			       search->other_loader_ns
				       ? profile_wait_sites_status(profile)
				       : profile_source(profile, SOURCE_SCHED)->status,
			       waited_ns / findings_working_ns(profile), waited_ns,
			       .stack = search->input.stack,
			       .frame = findings_frame_of(profile, search->input.stack),
			       is_loader ? "Feed it faster: raise the DataLoader's num_workers and "
					   "prefetch_factor, or decode the data once and keep it."
					 : NULL,
			       .evidence = { { "disk_ns", (double)blocked_ns[WAIT_DISK] },
					     { "network_ns", (double)blocked_ns[WAIT_NETWORK] },
					     { "pipe_ns", (double)blocked_ns[WAIT_PIPE] },
					     { "data_loader_ns", search->loader_ns } } },
		       "The thread that does the work waits %s for %s",
		       figure_duration((uint64_t)waited_ns).text,
		       is_loader		? "its data loader"
		       : reason == WAIT_DISK	? "the disk"
		       : reason == WAIT_NETWORK ? "the network"
						: "a pipe");
}

/* Of the time in which threads have work to do, whether they can do it or not. */
static void find_locks(finding_vec *findings, const struct profile *profile,
		       const struct search *search, enum wait_kind kind)
{
	const struct wait_sum *sum = &profile->waits.kinds[kind];
	double share = (double)sum->total_ns /
		       MAX((double)(sum->total_ns + profile->tasks.state_ns[THREAD_RUNNING]),
			   findings_working_ns(profile));
	uint32_t stack = search->longest[kind].stack;

	findings_offer(
		findings,
		(struct finding){
			FINDING_SYNCHRONIZATION, profile_wait_sites_status(profile), share,
			share * findings_working_ns(profile), .stack = stack,
			.frame = findings_frame_of(profile, stack),
			kind == KIND_GIL
				? "Use processes in place of threads, move the loop into native "
				  "code that releases the GIL, or run a free-threaded Python."
				: NULL,
			.evidence = { { kind == KIND_GIL ? "gil_ns" : "contention_ns",
					(double)sum->total_ns },
				      { "waits", (double)sum->count },
				      { "on_cpu_ns",
					(double)profile->tasks.state_ns[THREAD_RUNNING] } } },
		"Threads wait %s for %s", figure_duration(sum->total_ns).text,
		kind == KIND_GIL ? "the GIL" : "locks that others hold");
}

static void find_gpu_waits(finding_vec *findings, const struct profile *profile,
			   const struct search *search)
{
	const struct calls *calls = &profile->calls;
	const struct call_group *first =
		calls->groups[CALLS_SYNC].count ? calls->groups[CALLS_SYNC].items[0] : NULL;
	double waited_ns =
		(double)MAX(calls->totals[CALLS_SYNC].total_ns, search->lead->blocked_ns[WAIT_GPU]);
	uint32_t stack = first && first->sites.count ? first->sites.items[0].key : 0;

	findings_offer(findings,
		       (struct finding){
			       FINDING_SYNCHRONIZATION,
			       profile_source(profile, first ? SOURCE_CUDA : SOURCE_SCHED)->status,
			       waited_ns / findings_working_ns(profile), waited_ns, .stack = stack,
			       .frame = findings_frame_of(profile, stack),
			       "If the GPU is busy meanwhile, it is the limit. If not, "
			       "wait less often: keep item() and cpu() out of the loop, "
			       "and copy from pinned memory without blocking.",
			       .evidence = { { "gpu_wait_ns", waited_ns } } },
		       "The host waits %s for the GPU", figure_duration((uint64_t)waited_ns).text);
}

/* A throttled thread is runnable too, and that time is not counted twice. */
static void find_cpu_waits(finding_vec *findings, const struct profile *profile)
{
	const struct reading *limit = readings_greatest(&profile->readings, QUANTITY_THROTTLED_NS);
	double runnable_ns = (double)profile->tasks.state_ns[THREAD_RUNNABLE],
	       running_ns = (double)profile->tasks.state_ns[THREAD_RUNNING];
	double working_ns = findings_working_ns(profile),
	       whole_ns = MAX(runnable_ns + running_ns, working_ns);
	double throttled_ns = limit ? MIN((double)limit->total, runnable_ns) : 0,
	       starved_ns = runnable_ns - throttled_ns;
	enum status status = profile_source(profile, SOURCE_SCHED)->status;

	findings_offer(findings,
		       (struct finding){
			       FINDING_CPU_STARVED, status, starved_ns / whole_ns,
			       starved_ns / whole_ns * working_ns,
			       .evidence = { { "runqueue_ns", runnable_ns },
					     { "on_cpu_ns", running_ns },
					     { "preemptions",
					       (double)profile->tasks.scheduling.preemptions } } },
		       "Threads that are ready to run wait %s for a CPU",
		       figure_duration((uint64_t)starved_ns).text);
	if (limit)
		findings_offer(
			findings,
			(struct finding){ FINDING_THROTTLED, status, throttled_ns / whole_ns,
					  throttled_ns / whole_ns * working_ns,
					  .evidence = { { "throttled_ns", (double)limit->total },
							{ "runqueue_ns", runnable_ns },
							{ "on_cpu_ns", running_ns } } },
			"The CPU limit of %s holds threads back for %s",
			profile_string(profile, limit->subject),
			figure_duration(limit->total).text);
}

void findings_look_at_waits(finding_vec *findings, const struct profile *profile)
{
	struct search search = { findings_lead(profile),
				 { MARK_DATA_LOADER, &profile->dictionary } };

	if (!search.lead || !profile_measured(profile, SOURCE_SCHED) ||
	    isnan(findings_working_ns(profile)))
		return;
	waits_each(&profile->waits, look_at_wait, &search);
	marker_cleanup(&search.loader);
	find_io(findings, profile, &search);
	find_locks(findings, profile, &search, KIND_CONTENTION);
	find_locks(findings, profile, &search, KIND_GIL);
	find_gpu_waits(findings, profile, &search);
	find_cpu_waits(findings, profile);
}
