/* Folded stacks, as flame graph tools read them: "root;caller;leaf weight". */
#include "analysis/topics/topic.h"
#include "report/stacks/flame.h"
#include "report/text.h"

static int write_folded(FILE *out, const struct document *document,
			const struct report_options *options, struct error *err)
{
	scoped(flame) struct flame flame = {};
	int result = metric_check(document, options, err);

	if (result)
		return result;
	flame_fill(&flame, document, options->metric, options->pool);
	flame_write_folded(out, &flame, options, document->baseline);
	if (!options->is_quiet && !document->baseline) {
		scoped(sheet) struct sheet notes =
			sheet_of(document, topics[TOPIC_quality]->views, FOR_PEOPLE, SIZE_MAX);
		line_vec lines = {};

		vec_for_each(note, &notes.rows)
			text_add_wrapped(&lines, note->sentence, TEXT_COLUMNS - 2);
		fflush(out);
		fputs("opscope: the quality of these stacks:\n", stderr);
		text_print(stderr, &lines, "  ");
	}
	return 0;
}

const struct report_format folded_format = {
	.name = "folded", .extension = ".folded", .write = write_folded, .shows_only_stacks = true
};
