/* Findings about the time that is spent computing. */
#include <math.h>

#include "analysis/findings/findings.h"
#include "base/text.h"

#define SHORT_CALL_NS (20 * NS_PER_US)
#define MANY_CALLS_PER_S 5000
#define MAX_GPU_WAIT_SHARE 0.1
#define MIN_SAMPLES 30

static uint32_t frame_of_operator(const struct operator_time *row)
{
	return row->callers.count ? row->callers.items[0].own_line ?: row->callers.items[0].line
				  : 0;
}

/* The operators of several processes can take longer together than any thread lives. */
static double computing_ns(const struct profile *profile)
{
	return MAX(findings_working_ns(profile), profile->operators.self_ns);
}

static void find_bound(finding_vec *findings, const struct profile *profile, enum bound bound)
{
	const struct roofline *roofline = &profile->roofline;
	const struct roofline_point *first = NULL;
	bool is_compute = bound == BOUND_COMPUTE;
	double total_ns = 0, flops = 0, bytes = 0, rate,
	       peak = is_compute ? roofline->gflops : roofline->gb;
	enum status status = STATUS_ESTIMATED;

	vec_for_each(point, &roofline->points) {
		if (point->bound != bound ||
		    point->sums->total_ns < point->sums->calls * SHORT_CALL_NS)
			continue;
		first = first ?: point;
		total_ns += point->sums->total_ns;
		flops += isnan(point->sums->flops) ? 0 : point->sums->flops;
		bytes += point->sums->bytes;
		status = MAX(status, point->row->status);
	}
	if (!first)
		return;
	rate = (is_compute ? flops : bytes) / total_ns;
	findings_offer(
		findings,
		(struct finding){ is_compute ? FINDING_COMPUTE_BOUND : FINDING_MEMORY_BOUND, status,
				  total_ns / computing_ns(profile), total_ns,
				  .operator_name = first->row->name,
				  .frame = frame_of_operator(first->row),
				  .evidence = { { "total_ns", total_ns },
						{ "gflops_per_s", flops / total_ns },
						{ "gb_per_s", bytes / total_ns },
						{ "flops_per_byte", flops / bytes },
						{ "peak_gflops_per_s", roofline->gflops },
						{ "peak_gb_per_s", roofline->gb } } },
		"%s and others like it are held by %s, at %.3g %s where this machine does %.3g",
		profile_string(profile, first->row->name),
		is_compute ? "arithmetic" : "memory bandwidth", rate,
		is_compute ? "GFLOP/s" : "GB/s", peak);
}

/* What is between operators is known from samples, and what is around them from their own times. */
static void find_operator_overhead(finding_vec *findings, const struct profile *profile)
{
	const struct outside *outside = &profile->outside;
	double between_ns =
		(double)(outside->kind_ns[OUTSIDE_OTHER] + outside->kind_ns[OUTSIDE_AUTOGRAD]);
	double short_ns = 0, calls = 0, working_ns = findings_working_ns(profile);
	const struct operator_time *commonest = NULL;

	vec_for_each(each, &profile->operators.rows) {
		const struct operator_time *row = *each;

		if (row->kind != OP_OPERATOR || !row->timed_calls ||
		    row->self_ns >= row->sums.calls * SHORT_CALL_NS)
			continue;
		short_ns += row->self_ns;
		calls += row->sums.calls;
		commonest = commonest && commonest->sums.calls >= row->sums.calls ? commonest : row;
	}
	if (commonest && calls / working_ns * NS_PER_S >= MANY_CALLS_PER_S)
		findings_offer(
			findings,
			(struct finding){
				FINDING_LAUNCH_OVERHEAD,
				MAX(profile->operators.status, STATUS_ESTIMATED),
				(between_ns + short_ns) /
					MAX(working_ns, between_ns + profile->operators.self_ns),
				between_ns + short_ns, .operator_name = commonest->name,
				.frame = frame_of_operator(commonest),
				.evidence = { { "short_calls", round(calls) },
					      { "short_calls_ns", short_ns },
					      { "between_operators_ns",
						outside->is_known ? between_ns : NAN } } },
			"%s short operators a second spend more in dispatch and Python than "
			"in work",
			figure_count((uint64_t)(calls / working_ns * NS_PER_S)).text);
}

/* A host that launches all the time and hardly waits is what the GPU is waiting for. */
static void find_kernel_overhead(finding_vec *findings, const struct profile *profile)
{
	const struct call_sum *launches = &profile->calls.totals[CALLS_LAUNCH];
	double working_ns = findings_working_ns(profile),
	       waited_ns = (double)(profile->calls.totals[CALLS_SYNC].total_ns +
				    profile->calls.totals[CALLS_COPY].total_ns);
	double per_s = (double)(launches->calls - launches->errors) / working_ns * NS_PER_S;
	const struct call_group *first = profile->calls.groups[CALLS_LAUNCH].count
						 ? profile->calls.groups[CALLS_LAUNCH].items[0]
						 : NULL;
	uint32_t stack = first && first->sites.count ? first->sites.items[0].key : 0;

	if (first && per_s >= MANY_CALLS_PER_S && waited_ns < working_ns * MAX_GPU_WAIT_SHARE)
		findings_offer(
			findings,
			(struct finding){
				FINDING_LAUNCH_OVERHEAD,
				MAX(profile_source(profile, SOURCE_CUDA)->status, STATUS_ESTIMATED),
				1 - waited_ns / working_ns, working_ns - waited_ns, .stack = stack,
				.frame = findings_frame_of(profile, stack),
				"Launch fewer, larger kernels: batch the inputs, fuse them with "
				"torch.compile, or replay them as a CUDA graph.",
				.evidence = { { "launches", (double)launches->calls },
					      { "launch_host_ns", (double)launches->total_ns },
					      { "gpu_wait_ns", waited_ns } } },
			"%s kernels a second are launched, and the host hardly waits for the GPU",
			figure_count((uint64_t)per_s).text);
}

static void find_hot_function(finding_vec *findings, const struct profile *profile)
{
	const struct cpu_profile *cpu = &profile->cpu;
	const struct place_time *row = cpu->functions.items;
	const struct weighted_stack *heaviest;
	double self_ns, working_ns = findings_working_ns(profile);

	if (cpu->functions.count &&
	    strcmp(profile_string(profile, row->place.function), FRAME_PROFILER) == 0)
		row++;
	if (row == cpu->functions.items + cpu->functions.count)
		return;
	heaviest = &row->heaviest;
	self_ns = (double)(row->self_ns - row->spinning_ns);
	if (heaviest->stack && cpu->samples >= MIN_SAMPLES)
		findings_offer(findings,
			       (struct finding){
				       FINDING_HOT_OPERATOR,
				       profile_source(profile, SOURCE_CPU)->status,
				       self_ns / MAX(working_ns, (double)cpu->sampled_ns), self_ns,
				       .stack = heaviest->stack,
				       .frame = findings_frame_of(profile, heaviest->stack),
				       .is_minor = true, .evidence = { { "self_ns", self_ns } } },
			       "The function %s takes %s of CPU time by itself",
			       profile_string(profile, row->place.function),
			       figure_duration((uint64_t)self_ns).text);
}

/* An operator that a roof explains is not named twice. */
static void find_hot_operator(finding_vec *findings, const struct profile *profile,
			      bool is_explained)
{
	const struct operator_time *row =
		profile->operators.rows.count ? profile->operators.rows.items[0] : NULL;

	if (!row)
		find_hot_function(findings, profile);
	else if (!is_explained && row->timed_calls)
		findings_offer(findings,
			       (struct finding){
				       FINDING_HOT_OPERATOR, row->status,
				       row->self_ns / computing_ns(profile), row->self_ns,
				       .operator_name = row->name, .frame = frame_of_operator(row),
				       .evidence = { { "self_ns", row->self_ns },
						     { "calls", round(row->sums.calls) } } },
			       "%s takes %s by itself, in %s call%s",
			       profile_string(profile, row->name),
			       figure_duration((uint64_t)row->self_ns).text,
			       figure_count((uint64_t)llround(row->sums.calls)).text,
			       llround(row->sums.calls) == 1 ? "" : "s");
}

static void find_imbalance(finding_vec *findings, const struct profile *profile)
{
	const struct cpu_profile *cpu = &profile->cpu;
	double share = (double)cpu->spinning_ns / (double)cpu->sampled_ns;

	if (cpu->spinning_stacks.count && cpu->samples >= MIN_SAMPLES)
		findings_offer(findings,
			       (struct finding){
				       FINDING_LOAD_IMBALANCE,
				       profile_source(profile, SOURCE_CPU)->status, share,
				       share * findings_working_ns(profile),
				       .stack = cpu->spinning_stacks.items[0].stack,
				       .evidence = { { "spinning_ns", (double)cpu->spinning_ns },
						     { "sampled_ns", (double)cpu->sampled_ns } } },
			       "Threads spin for %s in barriers, waiting for the slowest or for "
			       "serial code",
			       figure_duration(cpu->spinning_ns).text);
}

static void find_gc_pressure(finding_vec *findings, const struct profile *profile)
{
	const struct collections *collections = &profile->memory.collections;
	const struct table *collecting = &profile->memory.collecting;
	const struct process_summary *process =
		table_count(collecting) == 1
			? table_find(&profile->tasks.processes_by_id,
				     (const uint64_t *)table_key(table_first(collecting)))
			: NULL;

	findings_offer(
		findings,
		(struct finding){
			FINDING_GC_PRESSURE, profile_source(profile, SOURCE_GC)->status,
			profile_gc_share(profile), (double)collections->pause_ns,
			.evidence = { { "collections", (double)collections->count },
				      { "pause_ns", (double)collections->pause_ns },
				      { "max_pause_ns", (double)collections->max_pause_ns } },
			process },
		"Python pauses %s times to collect garbage, for %s in all",
		figure_count(collections->count).text, figure_duration(collections->pause_ns).text);
}

void findings_look_at_work(finding_vec *findings, const struct profile *profile)
{
	size_t before = findings->count;

	if (isnan(findings_working_ns(profile)))
		return;
	find_bound(findings, profile, BOUND_COMPUTE);
	find_bound(findings, profile, BOUND_MEMORY);
	find_hot_operator(findings, profile, findings->count > before);
	find_operator_overhead(findings, profile);
	find_kernel_overhead(findings, profile);
	find_imbalance(findings, profile);
	find_gc_pressure(findings, profile);
}
