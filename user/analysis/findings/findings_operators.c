/* Findings about operators, as far as they are on the critical path. */
#include <math.h>

#include "analysis/findings/findings.h"
#include "analysis/labels.h"
#include "analysis/stacks/places.h"
#include "base/text.h"

#define SHORT_CALL_NS (20 * NS_PER_US)
/*
 * Further below the roof of arithmetic, an operator is as likely held by its own code. That of
 * memory counts writes too, and a loop that does nothing but read can stay at a third of it.
 */
#define MIN_COMPUTE_EFFICIENCY 0.4
/* With a roof so far above that of f32, an operator already uses a narrow type. */
#define MIN_NARROW_GAIN 1.3
#define MANY_CALLS_PER_S 5000
#define MIN_KERNEL_SHARE 0.25 /* of the work */
#define MAX_GPU_WAIT_SHARE 0.1

/* Operators' totals are of every thread and rank, and of start-up too. */
struct presence {
	const struct profile *profile;
	struct table by_name;	/* a struct path_sum, for the operators that show in stacks */
	struct table innermost; /* a double: the part of that in which they call no other */
	double share;		/* of the others' time, what is on the path */
	double between_ns;	/* on a CPU in threads that call operators, but in none */
};

/* Returns whether the stack has any operator. */
static bool add_operators(struct presence *presence, const struct piece *piece, uint32_t stack)
{
	const struct profile *profile = presence->profile;
	bool has_any = false;

	for (; stack; stack = dictionary_caller(&profile->dictionary, stack)) {
		uint32_t name =
			operators_of_frame(&profile->operators, &profile->dictionary, stack);
		struct path_sum *sum =
			name ? table_get(&presence->by_name, &name, struct path_sum) : NULL;

		if (!sum)
			continue;
		if (!has_any)
			*table_get(&presence->innermost, &name, double) += (double)piece->total_ns;
		has_any = true;
		sum->total_ns += (double)piece->total_ns;
		sum->kind_ns[piece->key.kind] += (double)piece->total_ns;
		if (!sum->largest || piece->total_ns > sum->largest->total_ns)
			sum->largest = piece;
	}
	return has_any;
}

static double share_on_path(const struct profile *profile)
{
	double all_ns = 0, on_path_ns = 0;

	vec_for_each(history, &profile->histories.all) {
		double operators_ns = (double)(*history)->thread->operators_ns;

		all_ns += operators_ns;
		on_path_ns += operators_ns *
			      fmin((double)(*history)->path_ns / (double)(*history)->work_ns, 1);
	}
	return fmin(all_ns ? on_path_ns / all_ns : 1,
		    (double)profile->path.work_ns /
			    (profile->operators.self_ns - profile->operators.other_code_ns));
}

static struct presence presence_of(const struct profile *profile)
{
	scoped(marker) struct marker marker = {
		MARK_COMPILED | MARK_GRAPH_INTERPRETER | MARK_WORKER, &profile->dictionary
	};
	struct presence presence = { profile, .share = share_on_path(profile) };

	vec_for_each(piece, &profile->path.pieces) {
		const struct piece_key *key = &piece->key;

		if (key->kind > PATH_RUNQUEUE || !profile->operators.by_function.head ||
		    key->causes & (FOR_RECOMPILATION | FOR_LOADER) ||
		    add_operators(&presence, piece, key->stack) ||
		    (key->is_asked_here && add_operators(&presence, piece, key->asker)))
			continue;
		if (profile->outside.is_known && !key->causes &&
		    !marker_of_stack(&marker, key->stack) &&
		    (key->history->thread == profile->path.lead ||
		     key->history->thread->operators_ns))
			presence.between_ns += (double)piece->total_ns;
	}
	return presence;
}

static void presence_cleanup(struct presence *presence)
{
	table_clear(&presence->by_name);
	table_clear(&presence->innermost);
}

/* How much of the operator's time is on the path, from 0 to 1. */
static double presence_share(const struct presence *presence, const struct operator_time *row)
{
	const struct path_sum *sum = table_find(&presence->by_name, &row->name);

	if (!row->sampled_ns)
		return presence->share;
	if (!sum)
		return 0;
	/* Times from windows are estimates too, and cannot be more than the path has. */
	return fmin(fmin(sum->kind_ns[PATH_CPU] / (double)row->sampled_ns, 1),
		    sum->total_ns / row->sums.total_ns);
}

/* That much of the work, at the line from which the path calls the operator most. */
static struct finding about_operator(const struct presence *presence, enum finding_type type,
				     const struct operator_time *row, double total_ns)
{
	const struct profile *profile = presence->profile;
	const struct path_sum *sum = table_find(&presence->by_name, &row->name);
	const struct operator_caller *caller = row->callers.count ? row->callers.items : NULL;
	struct finding finding =
		finding_on_path(profile, type,
				&(struct path_sum){ fmin(total_ns, (double)profile->path.work_ns),
						    .largest = sum ? sum->largest : NULL });

	finding.status = MAX(finding.status, row->status);
	finding.operator_name = row->name;
	finding.stack = 0;
	if (caller)
		finding.frame = caller->own_line ?: caller->line;
	else if (row->boxed_line)
		finding.frame = row->boxed_line;
	return finding;
}

static void find_bound(finding_vec *findings, const struct presence *presence, enum bound bound)
{
	const struct profile *profile = presence->profile;
	const struct roofline *roofline = &profile->roofline;
	const struct roofline_point *first = NULL;
	bool is_compute = bound == BOUND_COMPUTE;
	double total_ns = 0, first_ns = 0, flops = 0, bytes = 0;
	enum status status = STATUS_ESTIMATED;
	struct finding finding;

	vec_for_each(point, &roofline->points) {
		const struct call_sums *sums = point->sums;
		double share = presence_share(presence, point->row);

		if (point->bound != bound ||
		    (is_compute ? point->efficiency < MIN_COMPUTE_EFFICIENCY
				: point->level != PEAK_MEMORY) ||
		    sums->total_ns < sums->calls * SHORT_CALL_NS)
			continue;
		if (sums->total_ns * share > first_ns) {
			first = point;
			first_ns = sums->total_ns * share;
		}
		total_ns += sums->total_ns * share;
		flops += isnan(sums->flops) ? 0 : sums->flops * share;
		bytes += sums->bytes * share;
		status = MAX(status, point->row->status);
	}
	if (!first || (!is_compute && roofline->fits_in_cache))
		return;
	finding =
		about_operator(presence, is_compute ? FINDING_COMPUTE_BOUND : FINDING_MEMORY_BOUND,
			       first->row, total_ns);
	finding.status = MAX(finding.status, status);
	if (is_compute && first->roof_gflops > roofline->gflops * MIN_NARROW_GAIN)
		finding.suggestion = "Do less arithmetic, or do it on more hardware: use a smaller "
				     "input or model, more cores, or a GPU.";
	else if (is_compute && profile_host_figure(profile, "has_bf16") > 0)
		finding.suggestion =
			"Do less arithmetic, or do it on more hardware: use bf16, which "
			"this CPU has, or int8, a smaller input or model, more cores, "
			"or a GPU.";
	FINDING_EVIDENCE(&finding, { "total_ns", total_ns }, { "gflops_per_s", flops / total_ns },
			 { "gb_per_s", bytes / total_ns }, { "flops_per_byte", flops / bytes },
			 { "peak_gflops_per_s", first->roof_gflops },
			 { "peak_gb_per_s", roofline->gb });
	findings_offer(
		findings, finding,
		"%s and others like it are held by %s, at %.3g %s where this machine does %.3g%s",
		profile_string(profile, first->row->name),
		is_compute ? "arithmetic" : "memory bandwidth",
		(is_compute ? flops : bytes) / total_ns, is_compute ? "GFLOP/s" : "GB/s",
		is_compute ? first->roof_gflops : roofline->gb,
		is_compute ? "" : " in reads and writes together");
}

struct line_of_operator {
	const struct profile *profile;
	struct uneven_operator uneven;
};

static bool is_slow_call(const struct piece *piece, const void *context)
{
	const struct line_of_operator *line = context;
	const struct dictionary *dictionary = &line->profile->dictionary;

	for (uint32_t stack = piece->frame == line->uneven.slow_line ? piece->key.stack : 0; stack;
	     stack = dictionary_caller(dictionary, stack)) {
		if (operators_of_frame(&line->profile->operators, dictionary, stack) ==
		    line->uneven.name)
			return true;
	}
	return false;
}

static void find_uneven_calls(finding_vec *findings, const struct profile *profile)
{
	struct uneven_operator uneven =
		uneven_calls_find(&profile->uneven_calls, &profile->dictionary);
	scoped(memory) char *other = NULL;
	struct finding finding;
	struct path_sum sum;

	if (!uneven.name)
		return;
	sum = path_sum(profile, is_slow_call, &(struct line_of_operator){ profile, uneven });
	other = label_frame(profile, &profile->dictionary.frames.items[uneven.quick_line], true);
	finding = finding_on_path(profile, FINDING_HOT_OPERATOR, &sum);
	finding.operator_name = uneven.name;
	finding.suggestion = "The sizes are the same, so look at the values and the layout. "
			     "Subnormal numbers do this (torch.set_flush_denormal), and so do "
			     "strides that are not contiguous.";
	FINDING_EVIDENCE(&finding, { "self_ns", sum.total_ns }, { "call_ns", uneven.slow_ns },
			 { "other_call_ns", uneven.quick_ns });
	findings_offer(findings, finding, "%s of %s takes %.0f times as long here as at %s",
		       profile_string(profile, uneven.name), profile_string(profile, uneven.shape),
		       uneven.slow_ns / uneven.quick_ns, other);
}

static void find_hot_operator(finding_vec *findings, const struct presence *presence)
{
	const struct profile *profile = presence->profile;
	const struct operator_time *hottest = NULL;
	struct finding finding;
	double most_ns = 0;

	vec_for_each(row, &profile->operators.rows) {
		double self_ns = (*row)->self_ns * presence_share(presence, *row);

		/* A scope's time between its operators is told better by the lines that spend it.
		 */
		if ((*row)->timed_calls && self_ns > most_ns &&
		    !((*row)->kind != OP_OPERATOR && profile->outside.is_known)) {
			hottest = *row;
			most_ns = self_ns;
		}
	}
	if (!hottest)
		return;
	finding = about_operator(presence, FINDING_HOT_OPERATOR, hottest, most_ns);
	/* A healthy graph has a largest operator too, and without its work no roof can tell. */
	finding.is_minor = hottest->parts[PART_GRAPH_NODE].count && isnan(hottest->sums.bytes);
	FINDING_EVIDENCE(&finding, { "self_ns", most_ns }, { "calls", round(hottest->sums.calls) });
	findings_offer(findings, finding, "%s takes %s by itself, and is called %s time%s",
		       profile_string(profile, hottest->name),
		       figure_duration((uint64_t)most_ns).text,
		       figure_count((uint64_t)llround(hottest->sums.calls)).text,
		       llround(hottest->sums.calls) == 1 ? "" : "s");
}

/* Samples say it best. Short operators are timed only in windows, which cannot always be scaled. */
static double self_on_path_ns(const struct presence *presence, const struct operator_time *row)
{
	const double *sampled_ns = table_find(&presence->innermost, &row->name);

	return sampled_ns ? *sampled_ns : row->self_ns * presence_share(presence, row);
}

/* Views, and others that only touch metadata, are in samples but have no probe and so no row. */
static double unprobed_on_path_ns(const struct presence *presence)
{
	double left_ns = 0;

	table_for_each(const double, sampled_ns, &presence->innermost)
		left_ns += *sampled_ns;
	vec_for_each(row, &presence->profile->operators.rows) {
		const double *sampled_ns = table_find(&presence->innermost, &(*row)->name);

		left_ns -= sampled_ns ? *sampled_ns : 0;
	}
	return fmax(left_ns, 0);
}

/* Dispatch can be all of a call of half the limit. Of a longer one, ever more must be work. */
static double overhead_share(const struct operator_time *row)
{
	return fmin(2 * (1 - row->self_ns / (row->sums.calls * SHORT_CALL_NS)), 1);
}

static bool is_short(const struct operator_time *row)
{
	return row && row->kind == OP_OPERATOR && row->timed_calls &&
	       row->self_ns < row->sums.calls * SHORT_CALL_NS;
}

/*
 * Dispatch is spread over hundreds of functions. One that short operators call, and that has much
 * of the samples, is their kernel. Returns the part of its time that overhead_share() has counted.
 */
static double kernel_in_overhead_ns(const struct profile *profile)
{
	const struct operators *operators = &profile->operators;
	const struct dictionary *dictionary = &profile->dictionary;
	scoped(table) struct table by_function = {};
	double most_ns = 0, share = 0;

	vec_for_each(piece, &profile->path.pieces) {
		uint32_t stack = piece->key.kind == PATH_CPU ? piece->key.stack : 0;
		uint32_t name = operators_outermost(operators, dictionary, stack);
		const struct operator_time *row = table_find(&operators->by_name, &name);
		double *total_ns;

		if (!name || !is_short(row) || operators_of_frame(operators, dictionary, stack))
			continue;
		total_ns = table_get(&by_function, &dictionary_top(dictionary, stack)->function,
				     double);
		*total_ns += (double)piece->total_ns;
		if (*total_ns > most_ns) {
			most_ns = *total_ns;
			share = overhead_share(row);
		}
	}
	return most_ns >= MIN_KERNEL_SHARE * findings_working_ns(profile) ? most_ns * share : 0;
}

static double count_ranks(const struct profile *profile)
{
	scoped(table) struct table ranks = {};

	vec_for_each(process, &profile->tasks.processes) {
		if ((*process)->rank)
			table_get(&ranks, &(*process)->rank, bool);
	}
	return (double)MAX(table_count(&ranks), 1);
}

/* The work for which CUDA's probes were on. They rest only once the launches have begun. */
static double probed_work_ns(const struct profile *profile)
{
	double coverage = profile_coverage(profile, SOURCE_CUDA),
	       working_ns = findings_working_ns(profile);
	double left_ns = working_ns - (1 - coverage) * (double)profile->duration_ns;

	return (left_ns > 0 ? left_ns : working_ns * coverage) * count_ranks(profile);
}

/* A slow launch waits for a full queue. */
static double probed_gpu_wait_ns(const struct calls *calls)
{
	const struct call_sum *launches = &calls->totals[CALLS_LAUNCH];

	return (double)(calls->totals[CALLS_SYNC].total_ns + calls->totals[CALLS_COPY].total_ns) +
	       fmax((double)launches->total_ns - (double)launches->calls * SHORT_CALL_NS, 0);
}

/* Probes that rest miss the long waits, which the path has from samples. */
static double gpu_wait_share(const struct profile *profile)
{
	return fmax(probed_gpu_wait_ns(&profile->calls) / probed_work_ns(profile),
		    (double)profile->path.kind_ns[PATH_GPU] / findings_working_ns(profile));
}

static void find_operator_overhead(finding_vec *findings, const struct presence *presence)
{
	const struct profile *profile = presence->profile;
	const struct operator_time *commonest = NULL;
	double short_ns = unprobed_on_path_ns(presence), calls = 0, per_s;
	struct finding finding;

	vec_for_each(each, &profile->operators.rows) {
		const struct operator_time *row = *each;

		if (!is_short(row))
			continue;
		short_ns += self_on_path_ns(presence, row) * overhead_share(row);
		calls += row->sums.calls * presence_share(presence, row);
		commonest = commonest && commonest->sums.calls >= row->sums.calls ? commonest : row;
	}
	per_s = calls / findings_working_ns(profile) * NS_PER_S;
	if (!commonest || per_s < MANY_CALLS_PER_S)
		return;
	/* A host that is ahead of the GPU would only wait longer if it queued its work faster. */
	if ((profile->operators.is_on_device || findings_have_device_time(profile)) &&
	    gpu_wait_share(profile) >= MAX_GPU_WAIT_SHARE)
		return;
	short_ns = fmax(short_ns - kernel_in_overhead_ns(profile), 0);
	finding = about_operator(presence, FINDING_LAUNCH_OVERHEAD, commonest,
				 presence->between_ns + short_ns);
	finding.status = MAX(profile->path.status, profile->operators.status);
	FINDING_EVIDENCE(
		&finding, { "short_calls", round(calls) }, { "short_calls_ns", short_ns },
		{ "between_operators_ns", profile->outside.is_known ? presence->between_ns : NAN });
	findings_offer(findings, finding,
		       "%s short operators a second spend more in dispatch and Python than in work",
		       figure_count((uint64_t)per_s).text);
}

static bool is_plain_computing(const struct piece *piece, const void *context)
{
	return piece->key.kind == PATH_CPU && !(piece->key.causes & ~FOR_TEAM);
}

/* A host that launches all the time and hardly waits is what the GPU is waiting for. */
static void find_kernel_overhead(finding_vec *findings, const struct profile *profile)
{
	const struct calls *calls = &profile->calls;
	const struct call_sum *launches = &calls->totals[CALLS_LAUNCH];
	double all_ranks_ns = probed_work_ns(profile);
	double per_s = (double)(launches->calls - launches->errors) / all_ranks_ns * NS_PER_S;
	const struct call_group *first =
		calls->groups[CALLS_LAUNCH].count ? calls->groups[CALLS_LAUNCH].items[0] : NULL;
	struct finding finding;
	struct path_sum sum;

	if (!first || per_s < MANY_CALLS_PER_S || !(gpu_wait_share(profile) < MAX_GPU_WAIT_SHARE))
		return;
	sum = path_sum(profile, is_plain_computing, NULL);
	finding = finding_on_path(profile, FINDING_LAUNCH_OVERHEAD, &sum);
	finding.status = MAX(finding.status, profile_source(profile, SOURCE_CUDA)->status);
	finding.stack = first->sites.count ? first->sites.items[0].key : 0;
	finding.frame = place_frame(&profile->dictionary, finding.stack);
	finding.suggestion = FEWER_KERNELS;
	FINDING_EVIDENCE(&finding, { "launches", (double)launches->calls },
			 { "launch_host_ns", (double)launches->total_ns },
			 { "gpu_wait_ns", probed_gpu_wait_ns(calls) });
	findings_offer(findings, finding,
		       "%s kernels a second are launched, and the host hardly waits for the GPU",
		       figure_count((uint64_t)per_s).text);
}

void findings_look_at_operators(finding_vec *findings, const struct profile *profile)
{
	scoped(presence) struct presence presence = presence_of(profile);
	size_t before = findings->count;

	/* Each of these explains an operator's time better than the next, so none is named twice.
	 */
	find_uneven_calls(findings, profile);
	if (findings->count == before) {
		find_bound(findings, &presence, BOUND_COMPUTE);
		find_bound(findings, &presence, BOUND_MEMORY);
	}
	if (findings->count == before)
		find_hot_operator(findings, &presence);
	if (!findings_have(findings, FINDING_LAUNCH_OVERHEAD))
		find_operator_overhead(findings, &presence);
	if (!findings_have_device_time(profile) &&
	    !findings_have(findings, FINDING_LAUNCH_OVERHEAD))
		find_kernel_overhead(findings, profile);
}
