#include "report/stacks/flame.h"

#include <math.h>

#include "analysis/stacks/places.h"
#include "base/text.h"

struct merging {
	struct flame *flame;
	const struct profile *profile;
	uint32_t *shown_frames;
};

static enum source_id metric_source(enum metric metric, enum pool_kind pool)
{
	return metric == METRIC_CPU	 ? SOURCE_CPU
	       : metric == METRIC_WAIT	 ? SOURCE_SCHED
	       : metric == METRIC_DEVICE ? SOURCE_DEVICE_TIME
					 : pool_source(pool);
}

static enum status status_in(const struct profile *profile, enum metric metric, enum pool_kind pool)
{
	if (metric == METRIC_DEVICE)
		return profile_device_sites_status(profile);
	return metric == METRIC_WAIT ? profile_wait_sites_status(profile)
				     : profile_source(profile, metric_source(metric, pool))->status;
}

/* Side 0 is the document's profile, and side 1 its baseline, or else that profile again. */
static struct scaled_profile side_of(const struct document *document, int side, enum metric metric)
{
	/* What is held at one moment does not grow with the number of steps. */
	if (document->per_step[side].profile && (metric_is_time(metric) || metric == METRIC_ALLOC))
		return document->per_step[side];
	return (struct scaled_profile){ side && document->baseline ? document->baseline
								   : document->profile,
					1 };
}

enum status metric_status(const struct document *document, enum metric metric, enum pool_kind pool)
{
	return MAX(status_in(side_of(document, 0, metric).profile, metric, pool),
		   status_in(side_of(document, 1, metric).profile, metric, pool));
}

int metric_check(const struct document *document, const struct report_options *options,
		 struct error *err)
{
	enum source_id source = metric_source(options->metric, options->pool);
	const struct profile *profile = document->profile;

	if (document->baseline && profile_measured(profile, source))
		profile = document->baseline;
	if (profile_measured(profile, source))
		return 0;
	return error_set(
		err, -ENODATA,
		"the capture has no %s stacks (%s); choose another --metric, or record again",
		source_id_name(source), profile_source(profile, source)->reason);
}

weighted_stack_vec metric_stacks(const struct profile *profile, enum metric metric,
				 enum pool_kind pool)
{
	weighted_stack_vec stacks = {};

	if (metric == METRIC_CPU) {
		vec_append(&stacks, profile->cpu.stacks.items, profile->cpu.stacks.count);
	} else if (metric == METRIC_DEVICE) {
		vec_append(&stacks, profile->device_time.stacks.items,
			   profile->device_time.stacks.count);
	} else if (metric == METRIC_WAIT) {
		vec_for_each(site, &profile->waits.sites)
			vec_push(&stacks, { site->stack, .weight = site->total_ns });
	} else {
		vec_for_each(site, &profile->memory.pools[pool].sites) {
			const struct pool_figures *figures = &(*site)->part.figures;

			vec_push(&stacks,
				 { (*site)->stack,
				   .weight = metric == METRIC_ALLOC  ? figures->allocated_bytes
					     : metric == METRIC_PEAK ? figures->peak_bytes
								     : figures->live_bytes });
		}
	}
	return stacks;
}

static uint32_t kind_of(const struct profile *profile, uint32_t id)
{
	const struct frame *frame = &profile->dictionary.frames.items[id];

	if (place_is_own_python(&profile->dictionary, id))
		return FRAME_OWN_PYTHON;
	if (frame->kind == FRAME_NATIVE &&
	    table_find(&profile->operators.by_function, &frame->function))
		return FRAME_OPERATOR;
	return MIN(frame->kind, FRAME_INTERPRETER);
}

static uint32_t show_frame(struct merging *merging, uint32_t id)
{
	const struct frame *frame = &merging->profile->dictionary.frames.items[id];
	scoped(memory) char *label = label_frame(merging->profile, frame, false);
	const uint32_t *operator_name =
		merging->flame->names_operators && frame->kind == FRAME_NATIVE
			? table_find(&merging->profile->operators.by_function, &frame->function)
			: NULL;
	scoped(memory) char *name = text_printable(
		operator_name ? profile_string(merging->profile, *operator_name) : label, SIZE_MAX);
	struct dictionary *shown = &merging->flame->shown;

	for (char *at = name; !merging->flame->names_operators && (at = strchr(at, ';'));)
		*at = ':';
	return dictionary_add_frame(shown,
				    &(struct frame){ dictionary_add_string(shown, name),
						     .kind = kind_of(merging->profile, id) });
}

static uint64_t show_stack(void *context, uint64_t caller, uint32_t frame)
{
	struct merging *merging = context;

	merging->shown_frames[frame] = merging->shown_frames[frame] ?: show_frame(merging, frame);
	return dictionary_add_stack(&merging->flame->shown, caller, merging->shown_frames[frame]);
}

static void add_side(struct flame *flame, int side, const struct profile *profile,
		     enum metric metric, enum pool_kind pool, double scale)
{
	scoped(memory) uint32_t *shown_frames =
		xcalloc(profile->dictionary.frames.count, sizeof(uint32_t));
	scoped(vec) weighted_stack_vec stacks = metric_stacks(profile, metric, pool);
	scoped(stack_memo) struct stack_memo memo = {};

	if (!flame->nodes.count) {
		dictionary_init(&flame->shown);
		vec_push(&flame->nodes, { 0 });
	}
	vec_for_each(stack, &stacks) {
		uint32_t node =
			stack->weight
				? stack_memo_get(&memo, &profile->dictionary, stack->stack,
						 show_stack,
						 &(struct merging){ flame, profile, shown_frames })
				: 0;

		while (flame->nodes.count < flame->shown.stacks.count)
			vec_push(&flame->nodes, { 0 });
		if (node && node < flame->nodes.count)
			flame->nodes.items[node].self[side] +=
				scale == 1 ? stack->weight
					   : (uint64_t)round((double)stack->weight * scale);
	}
}

void flame_fill(struct flame *flame, const struct document *document, enum metric metric,
		enum pool_kind pool)
{
	for (int side = 0; side < (document->baseline ? 2 : 1); side++) {
		struct scaled_profile shown = side_of(document, side, metric);

		add_side(flame, side, shown.profile, metric, pool, shown.scale);
	}
}

void flame_write_folded(FILE *out, const struct flame *flame, const struct report_options *options,
			bool has_both)
{
	uint64_t unit = metric_is_time(options->metric) ? NS_PER_US : 1;
	scoped(vec) weighted_stack_vec lines = {};
	scoped(vec) id_vec frames = {};

	vec_for_each(node, &flame->nodes) {
		if (node->self[0] || node->self[1])
			vec_push(&lines, { node - flame->nodes.items,
					   .weight = MAX(node->self[0], node->self[1]) });
	}
	vec_sort(&lines, weighted_stack_compare);
	for (size_t i = 0; i < MIN(lines.count, options->top ?: SIZE_MAX); i++) {
		const uint64_t *self = flame->nodes.items[lines.items[i].stack].self;

		dictionary_list_frames(&flame->shown, lines.items[i].stack, &frames);
		vec_for_each(frame, &frames) {
			fputs_unlocked(
				dictionary_string(&flame->shown,
						  flame->shown.frames.items[*frame].function),
				out);
			fputc_unlocked(frame == vec_last(&frames) ? ' ' : ';', out);
		}
		if (has_both)
			fprintf(out, "%lu ", (self[1] + unit / 2) / unit);
		fprintf(out, "%lu\n", (self[0] + unit / 2) / unit);
	}
}

void flame_cleanup(struct flame *flame)
{
	dictionary_cleanup(&flame->shown);
	vec_free(&flame->nodes);
}
