/* Folded stacks, as flame graph tools read them: "root;caller;leaf weight". */
#include <errno.h>

#include "base/text.h"
#include "report/notes.h"
#include "report/report.h"

/* Frames that differ only in what a line does not show must share a line. */
struct folding {
	const struct profile *profile;
	struct dictionary shown;
	struct stack_memo shown_stacks;
	uint32_t *shown_frames;
	struct table weights; /* by shown stack */
};

static uint32_t shown_frame(struct folding *folding, uint32_t id)
{
	const struct frame *frame = &folding->profile->dictionary.frames.items[id];
	scoped(memory) char *label = NULL;
	scoped(memory) char *name = NULL;

	if (folding->shown_frames[id])
		return folding->shown_frames[id];
	label = report_frame_label(folding->profile, frame, false);
	name = text_printable(label, SIZE_MAX);
	for (char *at = name; (at = strchr(at, ';'));)
		*at = ':';
	return folding->shown_frames[id] = dictionary_add_frame(
		       &folding->shown,
		       &(struct frame){ .function = dictionary_add_string(&folding->shown, name) });
}

static uint64_t show_frame(void *context, uint64_t caller, uint32_t frame)
{
	struct folding *folding = context;

	return dictionary_add_stack(&folding->shown, caller, shown_frame(folding, frame));
}

static void add_weight(struct folding *folding, uint32_t stack, uint64_t weight)
{
	uint32_t shown = stack_memo_get(&folding->shown_stacks, &folding->profile->dictionary,
					stack, show_frame, folding);

	*table_get(&folding->weights, &shown, uint64_t) += weight;
}

static void add_weights(struct folding *folding, const struct report_options *options)
{
	enum metric metric = options->metric;

	if (metric == METRIC_CPU) {
		vec_for_each(row, &folding->profile->cpu.stacks)
			add_weight(folding, row->stack, row->weight);
		return;
	}
	if (metric == METRIC_WAIT) {
		vec_for_each(site, &folding->profile->waits.sites)
			add_weight(folding, site->stack, site->total_ns);
		return;
	}
	vec_for_each(site, &folding->profile->memory.pools[options->pool].sites) {
		const struct pool_figures *figures = &(*site)->part.figures;

		add_weight(folding, (*site)->stack,
			   metric == METRIC_ALLOC  ? figures->allocated_bytes
			   : metric == METRIC_PEAK ? figures->peak_bytes
						   : figures->live_bytes);
	}
}

static void write_lines(FILE *out, const struct folding *folding,
			const struct report_options *options)
{
	uint64_t unit =
		options->metric == METRIC_CPU || options->metric == METRIC_WAIT ? NS_PER_US : 1;
	scoped(vec) weighted_stack_vec lines = {};
	scoped(vec) id_vec frames = {};

	table_for_each(const uint64_t, weight, &folding->weights) {
		if (*weight)
			vec_push(&lines, { *(const uint32_t *)table_key(weight),
					   .weight = (*weight + unit / 2) / unit });
	}
	vec_sort(&lines, weighted_stack_compare);
	for (size_t i = 0; i < report_rows(options, lines.count, SIZE_MAX); i++) {
		dictionary_list_frames(&folding->shown, lines.items[i].stack, &frames);
		vec_for_each(frame, &frames) {
			fputs_unlocked(
				dictionary_string(&folding->shown,
						  folding->shown.frames.items[*frame].function),
				out);
			fputc_unlocked(frame == vec_last(&frames) ? ' ' : ';', out);
		}
		fprintf(out, "%lu\n", lines.items[i].weight);
	}
}

static int write_folded(FILE *out, const struct profile *profile,
			const struct report_options *options, struct error *err)
{
	const char *source = options->metric == METRIC_CPU    ? "cpu"
			     : options->metric == METRIC_WAIT ? "sched"
							      : pool_source_name(options->pool);
	struct folding folding = { .profile = profile };

	if (!profile_measured(profile, source))
		return error_set(err, -ENODATA,
				 "the capture has no %s stacks (%s); choose another --metric, or "
				 "record again",
				 source,
				 profile_string(profile, profile_source(profile, source)->reason));
	dictionary_init(&folding.shown);

	folding.shown_frames = xcalloc(profile->dictionary.frames.count, sizeof(uint32_t));
	add_weights(&folding, options);
	write_lines(out, &folding, options);
	if (!options->is_quiet) {
		fflush(out);
		fputs("opscope: the quality of these stacks:\n", stderr);
		notes_print(stderr, profile);
	}
	dictionary_cleanup(&folding.shown);
	table_clear(&folding.weights);
	stack_memo_cleanup(&folding.shown_stacks);
	free(folding.shown_frames);
	return 0;
}

const struct report_format folded_format = { .name = "folded",
					     .extension = ".folded",
					     .write = write_folded };
