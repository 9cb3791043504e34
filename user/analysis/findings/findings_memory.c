/* Findings about how memory is used. Leaks are in findings_leaks.c. */
#include <math.h>

#include "analysis/findings/findings.h"
#include "analysis/stacks/places.h"
#include "base/text.h"

#define MIN_LARGE_BYTES (64 << 20)
#define MIN_UNUSED_BYTES (16 << 20)
#define MIN_COPIED_BYTES (32 << 20)
#define MIN_PAIR_NS 20 /* of malloc and free, for when the probes swamp the samples */
#define MIN_FRAGMENTATION 0.4

/*
 * Of the GPU's memory for its pool, and else of the host's. The resident pool's own peak is by
 * first touches, which count a shared page for each process. Shared memory that is kept untouched
 * is in no resident size, and is added.
 */
static double share_of_peak(const struct profile *profile, enum pool_kind pool, uint64_t bytes)
{
	uint64_t peak_bytes = pool == POOL_DEVICE || pool == POOL_DEVICE_TENSOR
				      ? 0
				      : profile->tasks.peak_resident_bytes;

	if (pool == POOL_RESIDENT && profile->memory.footprints.sharers.count)
		peak_bytes += profile->memory.footprints.sharers.items[0]
				      ->most_shared.shared_memory.untouched_bytes;
	if (pool != POOL_RESIDENT || !peak_bytes)
		peak_bytes = MAX(peak_bytes, profile->memory.pools[pool].totals.peak_bytes);
	return (double)bytes / (double)peak_bytes;
}

struct finding finding_at_site(const struct profile *profile, enum finding_type type,
			       enum pool_kind pool, uint32_t stack, uint64_t bytes)
{
	return (struct finding){ type,
				 profile_source(profile, pool_source(pool))->status,
				 share_of_peak(profile, pool, bytes),
				 .gain_bytes = (double)bytes,
				 operators_outermost(&profile->operators, &profile->dictionary,
						     stack),
				 stack,
				 place_frame(&profile->dictionary, stack),
				 .evidence = { { "bytes", (double)bytes } } };
}

/* The module of its outermost frame, or 0 if it does not reach that. */
static uint32_t executable_of(const struct dictionary *dictionary, uint32_t stack)
{
	while (dictionary_caller(dictionary, stack))
		stack = dictionary_caller(dictionary, stack);
	return dictionary_top(dictionary, stack)->module;
}

/* Whether the stack is of another program that a compilation waited for, such as the linker. */
static bool is_of_compilers_tool(const struct profile *profile, uint32_t stack)
{
	const struct dictionary *dictionary = &profile->dictionary;
	uint32_t executable = executable_of(dictionary, stack);

	vec_for_each(piece, &profile->path.pieces) {
		const struct piece_key *key = &piece->key;

		if (executable && key->asker && !key->is_asked_here &&
		    executable_of(dictionary, key->stack) == executable &&
		    executable_of(dictionary, key->asker) != executable &&
		    rules_stack_has(dictionary, key->asker, MARK_COMPILING))
			return true;
	}
	return false;
}

bool findings_is_startup_memory(const struct profile *profile, uint32_t stack)
{
	return rules_stack_has(&profile->dictionary, stack, PHASE_LOADING | MARK_COMPILING) ||
	       is_of_compilers_tool(profile, stack);
}

static bool is_in_allocator(const struct piece *piece, const void *marker)
{
	return piece->key.kind == PATH_CPU &&
	       marker_of_stack((struct marker *)marker, piece->key.stack);
}

/* The allocator's time on the path. The site's blocks count too, as far as its CPU time is there.
 */
static double churn_ns(const struct profile *profile, const struct pattern *pattern)
{
	scoped(marker) struct marker marker = { MARK_ALLOCATOR, &profile->dictionary };
	const uint64_t *kind_ns = profile->path.kind_ns;
	double blocks = pattern->allocations_per_s * (double)pattern->duration_ns / NS_PER_S;
	double path_share = (double)(kind_ns[PATH_CPU] + kind_ns[PATH_PROFILER]) /
			    (double)MAX(profile->cpu.sampled_ns, 1);

	return MAX(path_sum(profile, is_in_allocator, &marker).total_ns,
		   MIN(blocks * MIN_PAIR_NS * MIN(path_share, 1), (double)kind_ns[PATH_CPU]));
}

static void find_pattern(finding_vec *findings, const struct profile *profile,
			 const struct pattern *pattern)
{
	struct finding finding =
		finding_at_site(profile, FINDING_SPIKE, pattern->pool,
				pattern->site ? pattern->site->stack : 0, pattern->bytes);
	const char *pool = pool_name(pattern->pool);

	if (pattern->kind == PATTERN_SPIKE) {
		/* An epoch, or a few polls, cannot show what the usual level is. */
		finding.is_minor = pattern->pool == POOL_RESIDENT
					   ? profile->duration_ns < NS_PER_S
					   : profile->memory.pools[pattern->pool].was_stopped;
		finding_add_evidence(&finding, "time_ns", (double)pattern->time_ns);
		finding_add_evidence(&finding, "duration_ns", (double)pattern->duration_ns);
		findings_offer(findings, finding, "The %s pool rises by %s for only %s", pool,
			       figure_bytes(pattern->bytes).text,
			       figure_duration(pattern->duration_ns).text);
	} else if (pattern->kind == PATTERN_LARGE_ALLOCATION && pattern->bytes >= MIN_LARGE_BYTES &&
		   pattern->site && pattern->site->type != TYPE_WEIGHTS) {
		finding.type = FINDING_LARGE_ALLOCATION;
		findings_offer(findings, finding, "One block of the %s pool is %s", pool,
			       figure_bytes(pattern->bytes).text);
	} else if (pattern->kind == PATTERN_CHURN && profile_measured(profile, SOURCE_CPU)) {
		finding.type = FINDING_CHURN;
		finding.status = MAX(finding.status, STATUS_ESTIMATED);
		finding.gain_bytes = 0;
		finding.gain_ns = churn_ns(profile, pattern);
		finding.share = finding.gain_ns / findings_working_ns(profile);
		finding_add_evidence(&finding, "allocations_per_s",
				     round(pattern->allocations_per_s));
		finding_add_evidence(&finding, "allocator_ns", finding.gain_ns);
		/* The probes that count the blocks also slow the loop that makes them. */
		findings_offer(findings, finding,
			       "The allocator takes %s, and one place makes and frees at least %s "
			       "brief blocks of the %s pool a second",
			       figure_duration((uint64_t)finding.gain_ns).text,
			       figure_count((uint64_t)pattern->allocations_per_s).text, pool);
	}
}

static void find_unused(finding_vec *findings, const struct profile *profile)
{
	const struct record *worst = NULL;
	uint64_t most_bytes = MIN_UNUSED_BYTES - 1;
	struct finding finding;

	vec_for_each(record, &profile->memory.summaries[POOL_HEAP].usage) {
		uint64_t unused_bytes = usage_untouched_bytes(record);

		if (unused_bytes > most_bytes) {
			worst = record;
			most_bytes = unused_bytes;
		}
	}
	if (!worst)
		return;
	finding = finding_at_site(profile, FINDING_UNUSED_MEMORY, POOL_HEAP, worst->usage.stack,
				  most_bytes);
	finding_add_evidence(&finding, "size_bytes", (double)worst->usage.size_bytes);
	findings_offer(findings, finding, "%s of a block of %s is never touched",
		       figure_bytes(most_bytes).text, figure_bytes(worst->usage.size_bytes).text);
}

/* A loop frees its buffers between steps. That is no waste if the next step takes them again. */
static void find_fragmentation(finding_vec *findings, const struct profile *profile)
{
	const struct footprints *footprints = &profile->memory.footprints;
	const struct footprint *footprint = footprints->fragmented;
	double ratio = footprints_fragmentation(footprints);
	enum status status = footprints_fragmentation_status(footprints);
	uint64_t free_bytes;

	if (!(ratio >= MIN_FRAGMENTATION))
		return;
	free_bytes = footprint->surveyed.layout.heap_free_bytes;
	if (footprint->reused_bytes > free_bytes / 2)
		return;
	findings_offer(
		findings,
		(struct finding){
			FINDING_FRAGMENTATION, status,
			share_of_peak(profile, POOL_HEAP, free_bytes),
			.gain_bytes = (double)free_bytes,
			.evidence = { { "ratio", ratio }, { "free_bytes", (double)free_bytes } },
			table_find(&profile->tasks.processes_by_id, &footprint->process),
			.is_minor = status == STATUS_PARTIAL },
		"The allocator keeps %s resident that holds no block",
		figure_bytes(free_bytes).text);
}

/* At the line that has copied the most, among the forks that were alive together. */
static void find_copies(finding_vec *findings, const struct profile *profile)
{
	scoped(table) struct table by_frame = {};
	struct copying_sum {
		const struct copying_line *largest;
		uint64_t bytes, processes;
	} most = {};
	struct finding finding;

	vec_for_each(line, &profile->memory.copies.rows) {
		struct copying_sum *sum = table_get(&by_frame, &line->frame, struct copying_sum);

		if (line->is_at_peak)
			*sum = (struct copying_sum){ sum->largest ?: line, sum->bytes + line->bytes,
						     sum->processes + 1 };
		if (sum->bytes > most.bytes)
			most = *sum;
	}
	if (most.bytes < MIN_COPIED_BYTES)
		return;
	finding = finding_at_site(profile, FINDING_COPY_ON_WRITE, POOL_RESIDENT,
				  most.largest->stack, most.bytes);
	finding.process = table_find(&profile->tasks.processes_by_id, &most.largest->process);
	finding_add_evidence(&finding, "processes", (double)most.processes);
	findings_offer(findings, finding,
		       "One line writes to pages that were shared at a fork, and so copies %s in "
		       "%s process%s",
		       figure_bytes(most.bytes).text, figure_count(most.processes).text,
		       most.processes == 1 ? "" : "es");
}

/* Whether the kernel is making room, or bringing back what it has swapped out. */
static bool is_in_reclaim(const struct dictionary *dictionary, uint32_t stack)
{
	static const char *const words[] = { "try_to_free_", "try_to_compact_pages",
					     "handle_over_high", "do_swap_page" };

	for (; stack && dictionary_top(dictionary, stack)->kind == FRAME_KERNEL;
	     stack = dictionary_caller(dictionary, stack)) {
		const char *name =
			dictionary_string(dictionary, dictionary_top(dictionary, stack)->function);

		for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
			if (strstr(name, words[i]))
				return true;
		}
	}
	return false;
}

/* The targets' time in reclaim, and in waits for a disk, which may be for evicted pages. */
static double possible_stall_ns(const struct profile *profile, const struct origin *place)
{
	double total_ns = 0;

	vec_for_each(each, &profile->histories.all) {
		const struct history *history = *each;
		const struct origin *origin =
			&profile->origins.items[history->thread->process->origin];

		if (origin->host != place->host || origin->pressure_of != place->pressure_of)
			continue;
		total_ns += (double)history->thread->blocked_ns[WAIT_DISK];
		vec_for_each(sample, &history->samples) {
			if (is_in_reclaim(&profile->dictionary, sample->stack))
				total_ns += sample->weight_ns;
		}
		vec_for_each(wait, &history->intervals) {
			if (wait->reason != WAIT_DISK &&
			    is_in_reclaim(&profile->dictionary, wait->stack))
				total_ns +=
					(double)(wait->end_ns - interval_start_ns(history, wait));
		}
	}
	return total_ns;
}

/* The kernel counts stalls for a whole cgroup or host, which may have other programs too. */
static bool is_pressure_of_targets_alone(const struct profile *profile, const struct origin *origin)
{
	bool is_of_host = strcmp(profile_string(profile, origin->pressure_of), "host") == 0;

	return profile->tasks.selection == ALL_TARGETS &&
	       origin->target == (is_of_host ? FOLLOWS_HOST : FOLLOWS_CGROUP);
}

static struct finding about_stalls(const struct profile *profile, const struct reading *stalls)
{
	double min_share = finding_rules[FINDING_MEMORY_PRESSURE].min_share;
	/* The peak is of all hosts together, which says nothing of one host's want of memory. */
	uint64_t peak_bytes = profile->has_several_hosts ? 0 : profile->tasks.peak_resident_bytes;
	struct finding finding = { FINDING_MEMORY_PRESSURE, STATUS_ESTIMATED };

	finding.gain_ns = (double)stalls->total;
	if (!is_pressure_of_targets_alone(profile, stalls->origin)) {
		double own_ns = possible_stall_ns(profile, stalls->origin);

		finding.is_minor = own_ns < min_share * (double)stalls->measured_ns;
		if (finding.is_minor)
			finding.suggestion =
				"The recorded threads show little of this, so the stalls "
				"may be another program's. Record the job in a cgroup of "
				"its own, with --cgroup, to be sure.";
		else
			finding.gain_ns = fmin(finding.gain_ns, own_ns);
	}
	finding.share = finding.gain_ns / (double)stalls->measured_ns;
	FINDING_EVIDENCE(&finding, { "stalled_ns", (double)stalls->total },
			 { "peak_resident_bytes", peak_bytes ? (double)peak_bytes : NAN });
	return finding;
}

/* Each host or cgroup of a merge is judged by itself, and the worst is named. */
static void find_pressure(finding_vec *findings, const struct profile *profile)
{
	scoped(vec) reading_vec places = readings_named(&profile->readings, &profile->dictionary,
							QUANTITY_SOME_STALLED_NS, "memory");
	const struct reading *stalls = NULL;
	struct finding worst = {};

	vec_for_each(place, &places) {
		struct finding finding;

		if (!(reading_per_ns(*place) >= finding_rules[FINDING_MEMORY_PRESSURE].min_share))
			continue;
		finding = about_stalls(profile, *place);
		if (!stalls || (finding.is_minor == worst.is_minor ? finding.share > worst.share
								   : worst.is_minor)) {
			stalls = *place;
			worst = finding;
		}
	}
	if (!stalls)
		return;
	findings_offer(findings, worst, "Tasks%s%s stall for %s while memory is reclaimed (%s)",
		       profile->has_several_hosts ? " on " : "",
		       profile->has_several_hosts ? profile_string(profile, stalls->origin->host)
						  : "",
		       figure_duration(stalls->total).text,
		       profile_string(profile, stalls->origin->pressure_of));
}

void findings_look_at_memory(finding_vec *findings, const struct profile *profile)
{
	scoped(vec) pattern_vec of_work = {};
	const pattern_vec *patterns = &of_work;

	vec_for_each(pattern, &profile->memory.patterns) {
		if (!pattern->site || !findings_is_startup_memory(profile, pattern->site->stack))
			vec_push(&of_work, *pattern);
	}
	/* The pools overlap, so only the greatest of each kind, and a traced pool's before the
	 * pages'. */
	vec_for_each(pattern, patterns) {
		bool is_first = pattern == patterns->items || pattern[-1].kind != pattern->kind;
		bool has_next = pattern < vec_last(patterns) && pattern[1].kind == pattern->kind;

		if (is_first)
			find_pattern(findings, profile,
				     pattern + (pattern->pool == POOL_RESIDENT && has_next &&
						pattern[1].bytes > pattern->bytes / 2));
	}
	find_unused(findings, profile);
	find_fragmentation(findings, profile);
	find_copies(findings, profile);
	find_pressure(findings, profile);
}
