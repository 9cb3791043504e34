#include "analysis/operators/call_samples.h"

#include <math.h>

#include "analysis/stacks/places.h"

#define ROW_NAME "[fused kernels]"
#define ROW_REASON "torch.compile's kernels pass no probe, so their time is from CPU samples"
#define STARTUP_MARKS (PHASE_LOADING | MARK_COMPILING)

struct pending_sample {
	uint64_t time_ns;
	uint64_t weight_ns;
	uint32_t stack;
	uint64_t marks;
};

/* A thread's samples that are in no call so far. */
typedef vec(struct pending_sample) pending_vec;

/* Of the calls of one name, without their callees. */
struct enclosed {
	double fused_ns;
	double startup_ns;
	struct table by_line; /* a double, by frame */
};

/* Operators are timed on the thread that calls them, so a pool's threads are left out here too. */
static void add_sample(struct call_samples *samples, const struct record *record)
{
	uint64_t marks = marker_of_stack(&samples->marker, record->sample.stack);

	if (marks & MARK_WORKER || !(marks & (MARK_FUSED_KERNEL | MARK_BOXED_CALL)))
		return;
	if (marks & MARK_FUSED_KERNEL)
		samples->fused_ns += (double)record->sample.weight_ns;
	vec_push(table_get(&samples->by_thread,
			   (&(uint64_t[]){ record->process, record->sample.tid }), pending_vec),
		 { record->time_ns, record->sample.weight_ns, record->sample.stack, marks });
}

/* The innermost call around a sample is the first of them to end. */
static void add_span(struct call_samples *samples, const struct record *record)
{
	pending_vec *pending = table_find(&samples->by_thread,
					  (&(uint64_t[]){ record->process, record->span.tid }));
	struct enclosed *enclosed = NULL;
	bool is_startup = false;

	while (pending && pending->count &&
	       vec_last(pending)->time_ns + record->span.duration_ns >= record->time_ns) {
		const struct pending_sample *sample = &pending->items[--pending->count];
		uint32_t line = place_frame(samples->marker.dictionary, sample->stack);

		enclosed = table_get(&samples->by_name, &(uint32_t){ record->span.name },
				     struct enclosed);
		is_startup |= sample->marks & STARTUP_MARKS;
		if (sample->marks & MARK_FUSED_KERNEL)
			enclosed->fused_ns += (double)sample->weight_ns;
		else if (!(sample->marks & STARTUP_MARKS))
			*table_get(&enclosed->by_line, &line, double) += (double)sample->weight_ns;
	}
	if (is_startup)
		enclosed->startup_ns += (double)MIN(record->span.self_ns, record->span.duration_ns);
}

void call_samples_add(struct call_samples *samples, const struct dictionary *dictionary,
		      const struct record *record)
{
	samples->marker.wanted = MARK_FUSED_KERNEL | MARK_BOXED_CALL | MARK_WORKER | STARTUP_MARKS;
	samples->marker.dictionary = dictionary;
	if (record->type == RECORD_SAMPLE)
		add_sample(samples, record);
	else if (record->type == RECORD_SPAN && samples->by_thread.head)
		add_span(samples, record);
}

static void apply(const struct enclosed *enclosed, struct operators *operators,
		  struct operator_time *row)
{
	double fused_ns = fmin(enclosed->fused_ns, row->self_ns), most_ns = 0;

	operators->self_ns -= fused_ns;
	row->self_ns -= fused_ns;
	row->sums.has_estimates |= fused_ns > 0;
	row->startup_ns = fmin(enclosed->startup_ns, row->self_ns);
	operators->startup_ns += row->startup_ns;
	table_for_each(const double, sampled_ns, &enclosed->by_line) {
		if (*sampled_ns > most_ns)
			row->boxed_line = *(const uint32_t *)table_key(sampled_ns);
		most_ns = fmax(most_ns, *sampled_ns);
	}
}

void call_samples_finish(const struct call_samples *samples, struct operators *operators,
			 struct dictionary *dictionary)
{
	table_for_each(const struct enclosed, enclosed, &samples->by_name) {
		struct operator_time *row =
			table_find(&operators->by_name, (const uint32_t *)table_key(enclosed));

		if (row && row->kind < OP_INSTANT)
			apply(enclosed, operators, row);
	}
	if (samples->fused_ns)
		operators_add_sampled(operators, dictionary_add_string(dictionary, ROW_NAME),
				      dictionary_add_string(dictionary, ROW_REASON),
				      samples->fused_ns);
}

void call_samples_cleanup(struct call_samples *samples)
{
	table_for_each(pending_vec, pending, &samples->by_thread)
		vec_free(pending);
	table_for_each(struct enclosed, enclosed, &samples->by_name)
		table_clear(&enclosed->by_line);
	table_clear(&samples->by_thread);
	table_clear(&samples->by_name);
	marker_cleanup(&samples->marker);
}
