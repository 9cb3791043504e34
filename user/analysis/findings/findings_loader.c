/* A data loader slows a job in two ways: the job waits for batches, or its workers take the CPUs.
 */
#include "analysis/findings/findings.h"
#include "analysis/stacks/places.h"
#include "base/text.h"

/* With this much of the loader's cost in waits for a CPU, more workers would only take turns. */
#define MIN_CROWDED_SHARE 0.25

static bool is_for_loader(const struct piece *piece, const void *context)
{
	return piece->key.causes & FOR_LOADER && !(piece->key.causes & FOR_COLLECTIVE);
}

static bool is_crowded_out(const struct piece *piece, const void *context)
{
	return piece->key.kind == PATH_RUNQUEUE && piece->key.party == PARTY_TARGET &&
	       !is_for_loader(piece, NULL);
}

/* The path's waits behind the job's own threads, as far as those were the loader's workers. */
static double crowded_out_ns(const struct profile *profile)
{
	double all_ns = 0, workers_ns = 0;

	vec_for_each(each, &profile->histories.all) {
		const struct history *history = *each;
		uint64_t ran_ns = history->work_ns + history->spinning_ns;
		double beside_ns = (double)(ran_ns - MIN(history->path_ns, ran_ns));

		all_ns += history->thread == profile->path.lead ? 0 : beside_ns;
		workers_ns += history->marks & MARK_LOADER_WORKER ? beside_ns : 0;
	}
	return workers_ns ? path_sum(profile, is_crowded_out, NULL).total_ns * workers_ns / all_ns
			  : 0;
}

/* The line with the most of the workers' CPU time, on the path or not. */
static void point_at_workers(struct finding *finding, const struct profile *profile)
{
	scoped(marker) struct marker marker = { MARK_LOADER_WORKER, &profile->dictionary };
	scoped(table) struct table by_line = {};
	uint64_t most_ns = 0;

	vec_for_each(history, &profile->histories.all) {
		if (!((*history)->marks & MARK_LOADER_WORKER))
			continue;
		vec_for_each(sample, &(*history)->samples) {
			uint32_t frame = marker_of_stack(&marker, sample->stack)
						 ? place_frame(&profile->dictionary, sample->stack)
						 : 0;

			if (!frame || (*table_get(&by_line, &frame, uint64_t) +=
				       sample->weight_ns) <= most_ns)
				continue;
			most_ns = *table_get(&by_line, &frame, uint64_t);
			finding->frame = frame;
			finding->process = (*history)->thread->process;
		}
	}
	finding->stack = 0;
}

static const char *advise(const struct path_sum *waits, double crowded_ns)
{
	if (crowded_ns + waits->kind_ns[PATH_RUNQUEUE] >
	    MIN_CROWDED_SHARE * (crowded_ns + waits->total_ns))
		return "Make this line cheaper, or do its work once and keep the result. The CPUs "
		       "are all busy, so more workers would not help.";
	/* The thread does the loading itself, and does not wait for a worker that is not recorded.
	 */
	if (waits->largest && !waits->largest->key.asker &&
	    waits->kind_ns[PATH_PIPE] + waits->kind_ns[PATH_LOCK] + waits->kind_ns[PATH_OTHER] <
		    waits->total_ns / 2)
		return "Load in other processes, by giving the DataLoader some num_workers, or do "
		       "this line's work once and keep the result.";
	return "Raise the DataLoader's num_workers, or make this line quicker.";
}

double findings_look_at_loader(finding_vec *findings, const struct profile *profile)
{
	struct path_sum waits = path_sum(profile, is_for_loader, NULL), whole = waits;
	double crowded_ns = crowded_out_ns(profile);
	size_t before = findings->count;
	struct finding finding;

	whole.total_ns += crowded_ns;
	finding = finding_on_path(profile, FINDING_IO_BOUND, &whole);
	finding.suggestion = advise(&waits, crowded_ns);
	if (crowded_ns > waits.total_ns)
		point_at_workers(&finding, profile);
	FINDING_EVIDENCE(&finding, { "disk_ns", waits.kind_ns[PATH_DISK] },
			 { "network_ns", waits.kind_ns[PATH_NETWORK] },
			 { "pipe_ns", waits.kind_ns[PATH_PIPE] },
			 { "data_loader_ns", waits.total_ns }, { "runqueue_ns", crowded_ns });
	if (crowded_ns < MIN_CROWDED_SHARE * whole.total_ns)
		findings_offer(findings, finding, "The work waits %s for its data loader",
			       figure_duration((uint64_t)waits.total_ns).text);
	else
		findings_offer(findings, finding,
			       "The work waits %s for its data loader, and %s for CPUs that the "
			       "loader's workers hold",
			       figure_duration((uint64_t)waits.total_ns).text,
			       figure_duration((uint64_t)crowded_ns).text);
	return findings->count > before ? crowded_ns : 0;
}
