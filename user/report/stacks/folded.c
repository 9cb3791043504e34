/* Folded stacks, as flame graph tools read them: "root;caller;leaf weight". */
#include "report/notes.h"
#include "report/stacks/flame.h"

static int write_folded(FILE *out, const struct profile *profile,
			const struct report_options *options, struct error *err)
{
	scoped(flame) struct flame flame = {};
	int result = metric_check(profile, options, err);

	if (result)
		return result;
	flame_add(&flame, 0, profile, options->metric, options->pool, 1);
	flame_write_folded(out, &flame, options, false);
	if (!options->is_quiet) {
		fflush(out);
		fputs("opscope: the quality of these stacks:\n", stderr);
		notes_print(stderr, profile);
	}
	return 0;
}

const struct report_format folded_format = { .name = "folded",
					     .extension = ".folded",
					     .write = write_folded };
