/* opscope report */
#include "base/owner.h"
#include "cli/reading.h"

struct arguments {
	vec(const char *) paths;
	struct reading_options *options;
};

static void arguments_cleanup(struct arguments *arguments)
{
	vec_free(&arguments->paths);
}

static const char *table_named(const char *text)
{
	scoped(vec) vec(const char *) names = {};

	for (int i = 0; i < TOPICS; i++) {
		for (const struct view *view = topics[i]->views; view->rows; view++) {
			if (view->name)
				vec_push(&names, view->name);
		}
	}
	vec_push(&names, NULL);
	return names.items[cli_choice("--table", text, names.items)];
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct reading_options *options = arguments->options;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = options;
		break;
	case ARGP_KEY_ARG:
		vec_push(&arguments->paths, text);
		break;
	case ARGP_KEY_END:
		if (!arguments->paths.count)
			vec_push(&arguments->paths, DEFAULT_CAPTURE);
		vec_for_each(path, &arguments->paths)
			reading_check_output(options, *path);
		options->profile.wants_timeline = options->format->wants_timeline;
		options->profile.skips_path =
			options->format->shows_only_stacks && options->fail_on < 0;
		options->report.table = options->table ? table_named(options->table) : NULL;
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	NULL,
	parse_option,
	"[CAPTURE...]",
	"Renders a capture, " DEFAULT_CAPTURE
	" by default, as text, html, markdown, json, csv, folded, pprof, perfetto or chrome. Needs "
	"neither root nor the programs that were profiled. Several captures, or a directory of "
	"them, are merged by their clocks. A CAPTURE of - is standard input."
	"\vExamples:\n"
	"  opscope report -o report.html\n"
	"  opscope report --from 10s --top 30\n"
	"  opscope report run.ops -o run.pftrace    # for ui.perfetto.dev\n"
	"  opscope report run.ops -f folded --metric alloc\n"
	"  opscope report --fail-on high --max-memory 2G",
	(const struct argp_child[]){ { &writing_parser, .group = 1 }, {} },
};

int report_main(int argc, char **argv)
{
	scoped(reading_options) struct reading_options options = READING_DEFAULTS;
	scoped(arguments) struct arguments arguments = { .options = &options };
	scoped(profile) struct profile profile = {};
	scoped(output) struct output output = {};
	scoped(capture_files) struct capture_files files = {};
	struct error err;
	int result;
	FILE *out;

	argp_parse(&parser, argc, argv, 0, NULL, &arguments);
	result = output_create_or_stream(&output, options.output_path, 0666, &err);
	vec_for_each(path, &arguments.paths)
		result = result ?: capture_files_add(&files, *path, &err);
	result = result ?: output_start_committer(&output, &err);
	owner_drop_root();
	result = result ?: reading_load(&profile, &files, &options, &err);
	out = result ? NULL : report_open(&output);
	if (out)
		result = report_write(out, options.format, &profile, &options.report, &err);
	if (report_close(out, &output, result, &err) != 0) {
		cli_say("%s", err.text);
		return EXIT_FAILURE;
	}
	return reading_apply_gates(&options, &profile);
}
