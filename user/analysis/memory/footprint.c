#include "analysis/memory/footprint.h"

#include <math.h>

/* A program may release much just before it is seen to exit. */
#define RELEASE_NS (200 * NS_PER_MS)
#define MAX_UNSURVEYED_SHARE 0.1
#define MAX_REPEATS_SHARE 0.8

static void note_reuse(struct footprint *footprint, const struct record *survey)
{
	uint64_t live_bytes = survey->layout.heap_live_bytes;
	uint64_t risen_bytes = live_bytes - MIN(footprint->live_at_most_free_bytes, live_bytes);

	footprint->reused_bytes =
		MAX(footprint->reused_bytes, MIN(risen_bytes, footprint->most_free_bytes));
	if (survey->layout.heap_free_bytes < footprint->most_free_bytes)
		return;
	footprint->most_free_bytes = survey->layout.heap_free_bytes;
	footprint->live_at_most_free_bytes = live_bytes;
}

static void add_layout(struct footprint *footprint, const struct record *record)
{
	uint64_t bytes = layout_resident_bytes(record),
		 most_bytes = layout_resident_bytes(&footprint->fullest);
	uint64_t surveyed_bytes = layout_resident_bytes(&footprint->surveyed);

	if (record->layout.survey)
		note_reuse(footprint, record);
	/* A layout without a survey replaces one that has it only if it is a tenth larger. */
	if (bytes >= (record->layout.survey || !footprint->fullest.layout.survey
			      ? most_bytes
			      : most_bytes + most_bytes / 10))
		footprint->fullest = *record;
	if (record->layout.survey || bytes > surveyed_bytes * 2 || bytes < surveyed_bytes / 2) {
		footprint->surveyed = *record;
		footprint->samples_since_survey = 0;
	}
}

static void note_phase(struct footprints *footprints, struct footprint *footprint, uint32_t stack,
		       uint64_t time_ns)
{
	uint32_t phases = marker_of_stack(&footprints->phases, stack);

	if (phases & PHASE_LOADING)
		trend_cleanup(&footprint->trend);
	if (phases & PHASE_ENDING)
		footprint->work_end_ns = time_ns;
}

static void add_level(struct footprint *footprint, const struct record *record)
{
	footprint->resident_bytes = record->resident.bytes;
	trend_add(&footprint->trend,
		  (struct level){ record->time_ns,
				  record->resident.bytes + footprint->untouched.last.bytes });
	trend_add(&footprint->repeats,
		  (struct level){ record->time_ns, record->resident.repeated_bytes });
}

static void add_shared(struct footprint *footprint, const struct record *record)
{
	if (record->shared_memory.bytes >= footprint->most_shared.shared_memory.bytes)
		footprint->most_shared = *record;
	trend_add(&footprint->untouched,
		  (struct level){ record->time_ns, record->shared_memory.untouched_bytes });
	trend_add(&footprint->mapped,
		  (struct level){ record->time_ns, record->shared_memory.mapped_bytes });
	if (footprint->repeats.floors.count)
		trend_add(
			&footprint->trend,
			(struct level){ record->time_ns, footprint->resident_bytes +
								 footprint->untouched.last.bytes });
}

void footprints_add(struct footprints *footprints, const struct record *record)
{
	struct footprint *footprint =
		table_get(&footprints->by_process, &record->process, struct footprint);

	footprint->process = record->process;
	if (footprint->work_end_ns)
		return;
	if (record->type == RECORD_SAMPLE) {
		footprint->samples++;
		footprint->samples_since_survey++;
		note_phase(footprints, footprint, record->sample.stack, record->time_ns);
	}
	if (record->type == RECORD_ALLOC)
		note_phase(footprints, footprint, record->block.stack, record->time_ns);
	else if (record->type == RECORD_LAYOUT)
		add_layout(footprint, record);
	else if (record->type == RECORD_RESIDENT && record->resident.bytes)
		add_level(footprint, record);
	else if (record->type == RECORD_SHARED_MEMORY)
		add_shared(footprint, record);
	else if (record->type == RECORD_EXIT)
		footprint->work_end_ns = record->time_ns;
}

static struct growth growth_at_end(struct footprint *footprint)
{
	struct trend *trend = &footprint->trend;
	struct growth growth = trend_resident_growth(trend);

	while (!growth.span_ns && trend->floors.count > 1 &&
	       trend->last.time_ns + RELEASE_NS > footprint->work_end_ns) {
		trend->floors.count--;
		trend->last = *vec_last(&trend->floors);
		growth = trend_resident_growth(trend);
	}
	return trend->last.time_ns + growth.span_ns / 5 + RELEASE_NS >= footprint->work_end_ns
		       ? growth
		       : (struct growth){};
}

/* Of a part of the process's memory, during its growth. */
static double rise_of(const struct trend *part, const struct footprint *footprint)
{
	uint64_t end_ns = footprint->trend.last.time_ns;
	size_t before = vec_count_until(&part->floors, time_ns, end_ns - footprint->growth.span_ns);
	size_t until = vec_count_until(&part->floors, time_ns, end_ns);

	if (!part->floors.count)
		return 0;
	return (double)part->floors.items[MAX(until, 1) - 1].bytes -
	       (double)part->floors.items[MAX(before, 1) - 1].bytes;
}

/* Beyond what it has newly mapped, the rise is of segments that other processes are filling. */
static double own_untouched_rise(const struct footprint *footprint)
{
	return fmax(fmin(rise_of(&footprint->untouched, footprint),
			 rise_of(&footprint->mapped, footprint)),
		    0);
}

/* A process is no cause of growth if it works through another target's memory, or only maps it. */
static bool is_mostly_others(const struct footprint *footprint)
{
	double filled_bytes =
		rise_of(&footprint->untouched, footprint) - own_untouched_rise(footprint);

	return rise_of(&footprint->repeats, footprint) + fmax(filled_bytes, 0) >
	       MAX_REPEATS_SHARE * footprint->growth.bytes_per_s *
		       (double)footprint->growth.span_ns / NS_PER_S;
}

static int compare_rows(const void *left, const void *right)
{
	const struct footprint *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(layout_resident_bytes(&b->fullest), layout_resident_bytes(&a->fullest))
		       ?: COMPARE(a->process, b->process);
}

static int compare_sharers(const void *left, const void *right)
{
	const struct footprint *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->most_shared.shared_memory.bytes, a->most_shared.shared_memory.bytes)
		       ?: COMPARE(a->process, b->process);
}

void footprints_finish(struct footprints *footprints, uint64_t end_ns)
{
	table_for_each(struct footprint, footprint, &footprints->by_process) {
		if (!footprint->work_end_ns)
			footprint->work_end_ns = end_ns;
		footprint->growth = growth_at_end(footprint);
		if (footprint->growth.span_ns && is_mostly_others(footprint))
			footprint->growth = (struct growth){};
		footprint->untouched_growth_bytes =
			(uint64_t)fmin(own_untouched_rise(footprint), (double)INT64_MAX);
		if (footprint->fullest.type)
			vec_push(&footprints->rows, footprint);
		if (footprint->most_shared.type)
			vec_push(&footprints->sharers, footprint);
		if (footprint->surveyed.layout.survey &&
		    (!footprints->fragmented ||
		     layout_heap_bytes(&footprint->surveyed) >
			     layout_heap_bytes(&footprints->fragmented->surveyed)))
			footprints->fragmented = footprint;
	}
	vec_sort(&footprints->rows, compare_rows);
	vec_sort(&footprints->sharers, compare_sharers);
}

const struct footprint *footprints_find(const struct footprints *footprints, uint64_t process)
{
	static const struct footprint unknown = { .work_end_ns = INT64_MAX };

	return table_find(&footprints->by_process, &process) ?: &unknown;
}

double footprints_fragmentation(const struct footprints *footprints)
{
	const struct record *record =
		footprints->fragmented ? &footprints->fragmented->surveyed : NULL;

	if (!record || layout_heap_bytes(record) < MIN_FRAGMENTED_BYTES)
		return NAN;
	return (double)record->layout.heap_free_bytes / (double)layout_heap_bytes(record);
}

enum status footprints_fragmentation_status(const struct footprints *footprints)
{
	const struct footprint *footprint = footprints->fragmented;

	if (isnan(footprints_fragmentation(footprints)))
		return STATUS_UNAVAILABLE;
	return (double)footprint->samples_since_survey >
			       MAX_UNSURVEYED_SHARE * (double)footprint->samples
		       ? STATUS_PARTIAL
		       : STATUS_ESTIMATED;
}

void footprints_cleanup(struct footprints *footprints)
{
	table_for_each(struct footprint, footprint, &footprints->by_process) {
		trend_cleanup(&footprint->trend);
		trend_cleanup(&footprint->repeats);
		trend_cleanup(&footprint->untouched);
		trend_cleanup(&footprint->mapped);
	}
	table_clear(&footprints->by_process);
	vec_free(&footprints->rows);
	vec_free(&footprints->sharers);
	marker_cleanup(&footprints->phases);
}
