/* Findings about the parts of the critical path that are waits. */
#include <math.h>

#include "analysis/findings/findings.h"
#include "analysis/path/crowding.h"
#include "base/text.h"

#define MIN_CROWDED_SHARE 0.5
#define MIN_BUSY_HOST_SHARE 0.25 /* of the waits for a CPU */

static bool is_io(const struct piece *piece, const void *context)
{
	enum path_kind kind = piece->key.kind;

	if (piece->key.causes & (FOR_LOADER | FOR_BLOCKED_LOOP | FOR_COLLECTIVE))
		return false;
	return kind == PATH_DISK || kind == PATH_NETWORK || kind == PATH_PIPE;
}

static void find_io(finding_vec *findings, const struct profile *profile)
{
	static const struct {
		const char *name;
		const char *suggestion;
	} sources[PATH_KINDS] = {
		[PATH_DISK] = { "the disk" },
		[PATH_NETWORK] = { "the network",
				   "Ask for more in each request, make several at once, or keep a "
				   "copy nearby." },
		[PATH_PIPE] = { "a pipe",
				"The program at its other end is the limit. Record that one too, "
				"to see its lines." },
	};
	struct path_sum sum = path_sum(profile, is_io, NULL);
	struct finding finding = finding_on_path(profile, FINDING_IO_BOUND, &sum);
	enum path_kind most = PATH_DISK;

	for (enum path_kind kind = PATH_NETWORK; kind <= PATH_PIPE; kind++)
		most = sum.kind_ns[kind] > sum.kind_ns[most] ? kind : most;
	finding.suggestion = sources[most].suggestion;
	FINDING_EVIDENCE(&finding, { "disk_ns", sum.kind_ns[PATH_DISK] },
			 { "network_ns", sum.kind_ns[PATH_NETWORK] },
			 { "pipe_ns", sum.kind_ns[PATH_PIPE] }, { "data_loader_ns", 0 });
	findings_offer(findings, finding, "The work waits %s for %s",
		       figure_duration((uint64_t)sum.total_ns).text, sources[most].name);
}

static bool is_for_lock(const struct piece *piece, const void *cause)
{
	uint32_t causes = piece->key.causes;

	return causes & *(const enum path_cause *)cause &&
	       !(causes & (FOR_LOADER | FOR_COLLECTION));
}

/* The line is the holder's, as that is the one to change. */
static void find_locks(finding_vec *findings, const struct profile *profile, enum path_cause cause)
{
	struct path_sum sum = path_sum(profile, is_for_lock, &cause);
	struct finding finding = finding_on_path(profile, FINDING_SYNCHRONIZATION, &sum);
	bool is_gil = cause == FOR_GIL;

	if (is_gil)
		finding.suggestion = "Use processes in place of threads, move the loop into native "
				     "code that releases the GIL, or run a free-threaded Python.";
	FINDING_EVIDENCE(
		&finding, { is_gil ? "gil_ns" : "contention_ns", sum.total_ns },
		{ "waits",
		  (double)profile->waits.kinds[is_gil ? KIND_GIL : KIND_CONTENTION].count },
		{ "on_cpu_ns", (double)profile->tasks.state_ns[THREAD_RUNNING] });
	findings_offer(findings, finding, "The work waits %s for %s",
		       figure_duration((uint64_t)sum.total_ns).text,
		       is_gil ? "the GIL, which other threads hold"
			      : "locks that other threads hold");
}

static bool is_for_gpu(const struct piece *piece, const void *context)
{
	return piece->key.kind == PATH_GPU;
}

static void find_gpu_waits(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum(profile, is_for_gpu, NULL);
	struct finding finding = finding_on_path(profile, FINDING_SYNCHRONIZATION, &sum);

	/* A healthy job waits for a busy GPU too, and only the GPU's own times tell them apart. */
	finding.is_minor = true;
	finding.suggestion = "Record with --device-time to see whether the GPU is busy meanwhile. "
			     "If so, it is the limit. If not, wait less often: keep item() and "
			     "cpu() out of the loop, and copy from pinned memory without blocking.";
	FINDING_EVIDENCE(&finding, { "gpu_wait_ns", sum.total_ns });
	findings_offer(findings, finding, "The host waits %s for the GPU",
		       figure_duration((uint64_t)sum.total_ns).text);
}

/* A callback that waits for its own pool to compute is computing. */
static bool blocks_loop(const struct piece *piece, const void *context)
{
	return piece->key.causes & FOR_BLOCKED_LOOP && !(piece->key.causes & (FOR_TEAM)) &&
	       piece->key.kind != PATH_GPU &&
	       !(piece->key.is_asked_here && piece->key.kind <= PATH_RUNQUEUE);
}

static void find_blocked_loop(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum(profile, blocks_loop, NULL);
	struct finding finding = finding_on_path(profile, FINDING_BLOCKED_EVENT_LOOP, &sum);

	FINDING_EVIDENCE(&finding, { "blocked_ns", sum.total_ns }, { "line_ns", sum.line_ns });
	findings_offer(findings, finding,
		       "Calls that block hold up the event loop, and all of its tasks, for %s",
		       figure_duration((uint64_t)sum.total_ns).text);
}

static bool waits_behind(const struct piece *piece, const void *parties)
{
	return piece->key.kind == PATH_RUNQUEUE && *(const int *)parties >> piece->key.party & 1;
}

/* At most at_most_ns of the waits for a CPU that were behind those parties. */
static struct finding about_runqueue(const struct profile *profile, enum finding_type type,
				     int parties, double at_most_ns)
{
	struct path_sum sum = path_sum(profile, waits_behind, &parties);
	struct finding finding;

	sum.total_ns = MAX(MIN(sum.total_ns, at_most_ns), 0);
	finding = finding_on_path(profile, type, &sum);
	FINDING_EVIDENCE(&finding, { "runqueue_ns", (double)profile->path.kind_ns[PATH_RUNQUEUE] },
			 { "on_cpu_ns", (double)profile->path.kind_ns[PATH_CPU] },
			 { "preemptions", (double)profile->tasks.scheduling.preemptions });
	return finding;
}

/* `known` has a place for each recording, zeroed at first, so that each is counted only once. */
static struct crowding crowding_in(const struct profile *profile, struct crowding *known,
				   uint32_t origin)
{
	if (!known[origin].cpus)
		known[origin] = crowding_of(&profile->histories, origin, profile->duration_ns);
	return known[origin];
}

/* Telling why the threads waited takes a look at every thread, so only a large wait gets it. */
static void offer_if_crowded(finding_vec *findings, const struct profile *profile,
			     struct crowding *known, struct finding finding)
{
	double crowded_share;

	if (!(finding.share >= finding_rules[FINDING_CPU_STARVED].min_share))
		return;
	crowded_share = crowding_in(profile, known, profile->path.lead->process->origin).share;
	if (crowded_share < MIN_CROWDED_SHARE)
		return;
	/* With no other thread seen to run, only the waits themselves can show who had the CPU. */
	if (isnan(crowded_share) &&
	    path_sum(profile, waits_behind, &(int){ 1 << PARTY_TARGET }).total_ns <
		    MIN_CROWDED_SHARE * finding.gain_ns) {
		finding.is_minor = true;
		finding.stack = finding.frame = 0;
		finding.suggestion =
			"None of the job's threads was seen on a CPU meanwhile. Look for "
			"other work on its CPUs, or for a CPU limit.";
	}
	findings_offer(findings, finding, "The work waits %s for a CPU",
		       figure_duration((uint64_t)finding.gain_ns).text);
}

/* A cgroup limits only its host's processes, and if its path names a container, only that one's. */
static bool may_limit(const struct profile *profile, const struct reading *limit,
		      const struct process_summary *process)
{
	if (process->host != limit->origin->host)
		return false;
	vec_for_each(container, &profile->tasks.containers) {
		uint32_t id = (*container)->id;

		if (id &&
		    strstr(profile_string(profile, limit->subject), profile_string(profile, id)))
			return process->container == id;
	}
	return true;
}

/*
 * The kernel sums a cgroup's throttled time over its CPUs, which it holds back together, so a
 * thread loses about one CPU's part. That can be behind any party, as the limit may end while
 * another task has the CPU. A wait that ends on an idle CPU has no other cause, and counts in full.
 */
static double throttled_on_path_ns(const struct profile *profile, const struct reading *limit,
				   uint32_t cpus)
{
	double waits_ns = 0, on_idle_cpu_ns = 0, total_ns = (double)limit->total;

	vec_for_each(piece, &profile->path.pieces) {
		if (piece->key.kind != PATH_RUNQUEUE ||
		    !may_limit(profile, limit, piece->key.history->thread->process))
			continue;
		waits_ns += (double)piece->total_ns;
		if (piece->key.party == PARTY_NOBODY)
			on_idle_cpu_ns += (double)piece->total_ns;
	}
	return fmin(fmin(waits_ns, total_ns), fmax(on_idle_cpu_ns, total_ns / cpus));
}

/* The cgroup's limit that costs the path most, or NULL if none costs anything. */
static const struct reading *worst_limit(const struct profile *profile, struct crowding *known,
					 double *most_ns)
{
	const struct reading *worst = NULL;

	*most_ns = 0;
	table_for_each(const struct reading, limit, &profile->readings.by_key) {
		uint32_t origin = limit->origin - profile->origins.items;
		double lost_ns;

		if (limit->quantity != QUANTITY_THROTTLED_NS || !limit->total)
			continue;
		lost_ns = throttled_on_path_ns(profile, limit,
					       crowding_in(profile, known, origin).cpus);
		if (lost_ns > *most_ns) {
			worst = limit;
			*most_ns = lost_ns;
		}
	}
	return worst;
}

/* A throttled thread is runnable too. Neither that time nor explained_ns is counted twice. */
static void find_cpu_waits(finding_vec *findings, const struct profile *profile,
			   double explained_ns)
{
	struct crowding known[MAX_ORIGINS] = {};
	double throttled_ns;
	const struct reading *limit = worst_limit(profile, known, &throttled_ns);
	struct finding throttled = about_runqueue(profile, FINDING_THROTTLED, ~0, throttled_ns);
	double left_ns = (double)profile->path.kind_ns[PATH_RUNQUEUE] - throttled.gain_ns;
	struct finding host =
		about_runqueue(profile, FINDING_CPU_STARVED, 1 << PARTY_BYSTANDER, left_ns);
	int parties = 1 << PARTY_TARGET | 1 << PARTY_UNKNOWN;
	struct finding own = about_runqueue(profile, FINDING_CPU_STARVED, parties,
					    left_ns - explained_ns - host.gain_ns);

	/* On a busy host the job's threads also wait for each other, for want of the other CPUs. */
	if (host.gain_ns > MIN_BUSY_HOST_SHARE * left_ns)
		host = about_runqueue(profile, FINDING_CPU_STARVED, parties | 1 << PARTY_BYSTANDER,
				      left_ns - explained_ns);
	else
		offer_if_crowded(findings, profile, known, own);
	host.is_minor = true;
	host.stack = host.frame = 0;
	host.suggestion = "This is no fault of the program's. Move the other work away, or give "
			  "the program CPUs of its own.";
	findings_offer(findings, host, "Other programs keep the work from a CPU for %s",
		       figure_duration((uint64_t)host.gain_ns).text);
	if (!limit)
		return;
	finding_add_evidence(&throttled, "throttled_ns", (double)limit->total);
	findings_offer(findings, throttled, "The CPU limit of %s holds the work back for %s",
		       profile_string(profile, limit->name),
		       figure_duration((uint64_t)throttled.gain_ns).text);
}

void findings_look_at_waits(finding_vec *findings, const struct profile *profile)
{
	double crowded_ns = findings_look_at_loader(findings, profile);

	if (!findings_have_device_time(profile))
		find_gpu_waits(findings, profile);
	if (!profile_measured(profile, SOURCE_SCHED))
		return;
	find_io(findings, profile);
	find_locks(findings, profile, FOR_CONTENDED_LOCK);
	find_locks(findings, profile, FOR_GIL);
	find_blocked_loop(findings, profile);
	find_cpu_waits(findings, profile, crowded_ns);
}
