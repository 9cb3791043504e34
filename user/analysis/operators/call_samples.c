#include "analysis/operators/call_samples.h"

#include <math.h>

#include "analysis/operators/operator_samples.h"
#include "analysis/stacks/places.h"

#define KERNEL_REASON "it passes no probe, so its time is from CPU samples"
#define OTHER_NAME "[no operator]"
#define OTHER_REASON \
	"it is the native code that Python calls outside of operators, from CPU samples"
/* With less than either of these, that code has no row. */
#define MIN_OTHER_SHARE 0.02
#define MIN_OTHER_SAMPLES 10
#define STARTUP_MARKS (PHASE_LOADING | MARK_COMPILING)
#define NO_WORK_MARKS \
	(STARTUP_MARKS | PHASE_ENDING | MARK_BOOTS | MARK_LOADS_MODEL | MARK_COLLECTIVE)
#define NAMED_MARKS (MARK_UNPROBED_KERNEL | MARK_POOL_TASK)

/* What a stack's innermost Python frame has called. */
enum callee {
	CALLEE_WITHOUT_PYTHON,
	CALLEE_NONE,	/* or only the C library and the kernel */
	CALLEE_RUNTIME, /* whose work is in operators, and the rest is overhead */
	CALLEE_OTHER,
};

struct pending_sample {
	uint64_t time_ns;
	uint64_t weight_ns;
	uint32_t stack;
	bool is_startup;
	bool is_kernel;
	bool is_boxed;
};

/* A thread's samples that are in no call so far. */
typedef vec(struct pending_sample) pending_vec;

/* Of the calls of one name, without their callees. */
struct enclosed {
	double kernels_ns;
	double unprobed_ns; /* those, and other native code that is in no operator */
	double startup_ns;
	struct table by_line; /* a double, by frame */
};

static uint64_t add_callee(void *dictionary, uint64_t callee, uint32_t frame)
{
	enum frame_kind kind = ((const struct dictionary *)dictionary)->frames.items[frame].kind;

	if (kind == FRAME_PYTHON)
		return CALLEE_NONE;
	if (kind != FRAME_NATIVE || callee == CALLEE_WITHOUT_PYTHON || callee == CALLEE_RUNTIME ||
	    rules_frame_marks(dictionary, frame, MARK_C_LIBRARY))
		return callee;
	return rules_frame_marks(dictionary, frame, MARK_RUNTIME_LIBRARY) ? CALLEE_RUNTIME
									  : CALLEE_OTHER;
}

static uint32_t name_of(struct call_samples *samples, struct dictionary *dictionary, uint32_t stack)
{
	const uint32_t *known = table_find(&samples->names, &stack);
	scoped(memory) char *name = known ? NULL : rules_operator_of_stack(dictionary, stack);

	if (known)
		return *known;
	return *table_get(&samples->names, &stack, uint32_t) =
		       dictionary_add_string(dictionary, name ?: "");
}

/* Operators are timed on the thread that calls them, so OpenMP's threads are left out here too. */
static void add_sample(struct call_samples *samples, struct dictionary *dictionary,
		       const struct record *record)
{
	uint64_t thread[] = { record->process, record->sample.tid };
	uint32_t stack = record->sample.stack;
	uint64_t marks = marker_of_stack(&samples->marker, stack);
	uint32_t name = marks & NAMED_MARKS ? name_of(samples, dictionary, stack) : 0;

	if (marks & MARK_WORKER)
		return;
	if (name && marks & MARK_POOL_TASK) {
		*table_get(&samples->thread_ns, &thread, uint64_t) += record->sample.weight_ns;
		pool_samples_add(&samples->pool, name, record);
		return;
	}
	if (name)
		*table_get(&samples->kernels, &stack, uint64_t) += record->sample.weight_ns;
	else if (!(marks & MARK_BOXED_CALL) &&
		 (marks & NO_WORK_MARKS || stack_memo_get(&samples->callees, dictionary, stack,
							  add_callee, dictionary) != CALLEE_OTHER))
		return;
	*table_get(&samples->thread_ns, &thread, uint64_t) += record->sample.weight_ns;
	vec_push(table_get(&samples->by_thread, &thread, pending_vec),
		 { record->time_ns, record->sample.weight_ns, stack, marks & STARTUP_MARKS, name,
		   marks & MARK_BOXED_CALL });
}

/* The innermost call around a sample is the first of them to end. */
static void add_span(struct call_samples *samples, const struct record *record)
{
	pending_vec *pending = table_find(&samples->by_thread,
					  (&(uint64_t[]){ record->process, record->span.tid }));
	struct enclosed *enclosed = NULL;
	double sampled_ns = 0, startup_ns = 0;

	while (pending && pending->count &&
	       vec_last(pending)->time_ns + record->span.duration_ns >= record->time_ns) {
		const struct pending_sample *sample = &pending->items[--pending->count];
		uint32_t line = place_frame(samples->marker.dictionary, sample->stack);

		enclosed = table_get(&samples->by_name, &(uint32_t){ record->span.name },
				     struct enclosed);
		sampled_ns += (double)sample->weight_ns;
		if (sample->is_startup && !sample->is_kernel)
			startup_ns += (double)sample->weight_ns;
		if (sample->is_kernel)
			enclosed->kernels_ns += (double)sample->weight_ns;
		else if (sample->is_boxed && !sample->is_startup)
			*table_get(&enclosed->by_line, &line, double) += (double)sample->weight_ns;
		if (sample->is_kernel || !sample->is_boxed)
			enclosed->unprobed_ns += (double)sample->weight_ns;
	}
	if (enclosed && startup_ns)
		enclosed->startup_ns +=
			(double)MIN(record->span.self_ns, record->span.duration_ns) * startup_ns /
			sampled_ns;
}

void call_samples_add(struct call_samples *samples, struct dictionary *dictionary,
		      const struct record *record)
{
	samples->marker.wanted = NAMED_MARKS | MARK_BOXED_CALL | MARK_WORKER | NO_WORK_MARKS;
	samples->marker.dictionary = dictionary;
	if (record->type == RECORD_SAMPLE) {
		add_sample(samples, dictionary, record);
	} else if (record->type == RECORD_OP_NODE && record->node.kind == OP_OPERATOR) {
		table_get(&samples->processes, &record->process, bool);
	} else if (record->type == RECORD_SPAN) {
		add_span(samples, record);
		pool_samples_add_span(&samples->pool, record);
	}
}

/* Probes measure elapsed time, which on a crowded CPU is more than the CPU time that samples do. */
static double elapsed_per_cpu_ns(const struct call_samples *samples, const struct tasks *tasks)
{
	double cpu_ns = 0, elapsed_ns = 0;

	vec_for_each(each, &tasks->threads) {
		const struct thread_summary *thread = *each;
		const uint64_t *sampled_ns = table_find(
			&samples->thread_ns, (&(uint64_t[]){ thread->process->id, thread->tid }));
		double running_ns = (double)thread->state_ns[THREAD_RUNNING];

		if (!sampled_ns || !running_ns)
			continue;
		cpu_ns += (double)*sampled_ns;
		elapsed_ns += (double)*sampled_ns *
			      (1 + (double)thread->state_ns[THREAD_RUNNABLE] / running_ns);
	}
	return cpu_ns ? elapsed_ns / cpu_ns : 1;
}

/* A custom operator's first call imports much of PyTorch, which is no part of its own time. */
static void apply(const struct enclosed *enclosed, struct operators *operators,
		  struct operator_time *row)
{
	double others_ns =
		       fmin(enclosed->kernels_ns * operators->sample_factor + enclosed->startup_ns,
			    row->self_ns),
	       most_ns = 0;

	operators->self_ns -= others_ns;
	row->self_ns -= others_ns;
	row->sums.has_estimates |= others_ns > 0;
	if (row->kind != OP_OPERATOR && row->sums.inherits)
		operators_add_unknown_work(operators, row, enclosed->unprobed_ns);
	table_for_each(const double, sampled_ns, &enclosed->by_line) {
		if (*sampled_ns > most_ns)
			row->boxed_line = *(const uint32_t *)table_key(sampled_ns);
		most_ns = fmax(most_ns, *sampled_ns);
	}
}

static void add_kernels(const struct call_samples *samples, struct operators *operators,
			struct dictionary *dictionary)
{
	scoped(table) struct table callers = {};

	table_for_each(const uint64_t, sampled_ns, &samples->kernels) {
		const uint32_t *stack = table_key(sampled_ns),
			       *name = table_find(&samples->names, stack);

		operators_add_sampled(operators, *name,
				      dictionary_add_string(dictionary, KERNEL_REASON),
				      (double)*sampled_ns);
		operator_callers_add(&callers, dictionary, *name, *stack, *sampled_ns);
	}
	operator_callers_list(&callers, operators);
}

/* What is still pending was in no call, or in one that no window saw, which its stack then shows.
 */
static void add_other_code(const struct call_samples *samples, struct operators *operators,
			   struct dictionary *dictionary)
{
	uint32_t name = dictionary_add_string(dictionary, OTHER_NAME);
	scoped(table) struct table callers = {};
	double sampled_ns = 0;
	size_t count = 0;

	table_for_each(const pending_vec, pending, &samples->by_thread) {
		if (!table_find(&samples->processes, (const uint64_t *)table_key(pending)))
			continue;
		vec_for_each(sample, pending) {
			if (sample->is_kernel || sample->is_boxed ||
			    operators_outermost(operators, dictionary, sample->stack))
				continue;
			sampled_ns += (double)sample->weight_ns;
			count++;
			operator_callers_add(&callers, dictionary, name, sample->stack,
					     sample->weight_ns);
		}
	}
	if (!operators->rows.count || count < MIN_OTHER_SAMPLES ||
	    sampled_ns < operators->self_ns * MIN_OTHER_SHARE)
		return;
	operators_add_sampled(operators, name, dictionary_add_string(dictionary, OTHER_REASON),
			      sampled_ns)
		->kind = OP_FUNCTION;
	operators->other_code_ns = sampled_ns * operators->sample_factor;
	operator_callers_list(&callers, operators);
}

void call_samples_finish(struct call_samples *samples, struct operators *operators,
			 const struct tasks *tasks, struct dictionary *dictionary)
{
	operators->sample_factor = elapsed_per_cpu_ns(samples, tasks);
	table_for_each(const struct enclosed, enclosed, &samples->by_name) {
		struct operator_time *row =
			table_find(&operators->by_name, (const uint32_t *)table_key(enclosed));

		if (row && row->kind < OP_INSTANT)
			apply(enclosed, operators, row);
	}
	add_kernels(samples, operators, dictionary);
	pool_samples_finish(&samples->pool, operators,
			    dictionary_add_string(dictionary, KERNEL_REASON));
	add_other_code(samples, operators, dictionary);
	operators_settle_samples(operators);
}

void call_samples_cleanup(struct call_samples *samples)
{
	table_for_each(pending_vec, pending, &samples->by_thread)
		vec_free(pending);
	table_for_each(struct enclosed, enclosed, &samples->by_name)
		table_clear(&enclosed->by_line);
	table_clear(&samples->by_thread);
	table_clear(&samples->by_name);
	table_clear(&samples->names);
	table_clear(&samples->thread_ns);
	table_clear(&samples->kernels);
	table_clear(&samples->processes);
	pool_samples_cleanup(&samples->pool);
	stack_memo_cleanup(&samples->callees);
	marker_cleanup(&samples->marker);
}
