/* opscope diff */
#include <math.h>
#include <sys/stat.h>

#include "analysis/diff_verdict.h"
#include "base/owner.h"
#include "cli/reading.h"
#include "sweep/tables.h"

enum key {
	KEY_MAX_REGRESSION = 512,
	KEY_MAX_MEMORY_REGRESSION,
	KEY_WHOLE,
};

struct arguments {
	const char *paths[2];	 /* by side */
	double max_time_percent; /* or 0, like the next */
	double max_memory_percent;
	bool is_whole;
	struct reading_options *options;
};

static const struct argp_option diff_options[] = {
	{ "whole", KEY_WHOLE, NULL, 0, "Compare whole recordings, even if both have steps" },
	{ "max-regression", KEY_MAX_REGRESSION, "PERCENT", 0,
	  "Exit with 3 if a step, or else the work, takes more than this much longer" },
	{ "max-memory-regression", KEY_MAX_MEMORY_REGRESSION, "PERCENT", 0,
	  "Exit with 3 if the peak of resident memory rises by more than this" },
	{},
};

static const char *table_named(const char *text)
{
	const char *names[TOPICS + 1] = {};

	for (int i = 0, count = 0; i < TOPICS; i++) {
		if (topics[i]->comparison.name)
			names[count++] = topics[i]->comparison.name;
	}
	return names[cli_choice("--table", text, names)];
}

static void check_arguments(const struct arguments *arguments)
{
	struct reading_options *options = arguments->options;

	if (!arguments->paths[AFTER])
		cli_usage_error("diff compares two captures; try `opscope diff " DEFAULT_CAPTURE
				".old " DEFAULT_CAPTURE "`");
	reading_check_output(options, arguments->paths[BEFORE]);
	reading_check_output(options, arguments->paths[AFTER]);
	if (options->format->is_binary || options->format == &chrome_format)
		cli_usage_error(
			"a diff cannot be %s; choose text, html, markdown, json, csv or folded",
			options->format->name);
	if (options->table)
		options->report.table = table_named(options->table);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct arguments *arguments = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = arguments->options;
		break;
	case KEY_WHOLE:
		arguments->is_whole = true;
		break;
	case KEY_MAX_REGRESSION:
		arguments->max_time_percent = cli_percent("--max-regression", text);
		break;
	case KEY_MAX_MEMORY_REGRESSION:
		arguments->max_memory_percent = cli_percent("--max-memory-regression", text);
		break;
	case ARGP_KEY_ARG:
		if (arguments->paths[AFTER])
			cli_usage_error("diff compares two captures, and '%s' is a third; name the "
					"output with -o",
					text);
		arguments->paths[arguments->paths[BEFORE] ? AFTER : BEFORE] = text;
		break;
	case ARGP_KEY_END:
		check_arguments(arguments);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	diff_options,
	parse_option,
	"BEFORE AFTER",
	"Says what got slower or bigger between two captures or two sweeps, as text, html, "
	"markdown, json, csv or folded. Times are "
	"for each step where the captures have steps that can be compared. --fail-on and "
	"--max-memory judge AFTER."
	"\vExamples:\n"
	"  opscope diff " DEFAULT_CAPTURE ".old " DEFAULT_CAPTURE " -o diff.html\n"
	"  opscope diff main.ops branch.ops -f markdown --max-regression 10",
	(const struct argp_child[]){ { &writing_parser, .group = 1 }, {} },
};

static bool can_judge(const struct diff *diff, const char *option, double change)
{
	if (!isnan(change) && profile_is_complete(diff->profiles[BEFORE]) &&
	    profile_is_complete(diff->profiles[AFTER]))
		return true;
	cli_say("%s cannot be judged, as a capture is incomplete or lacks the figure; "
		"record it again",
		option);
	return false;
}

static int trip(const char *option, const char *figure, double change, double max_percent)
{
	cli_say("%s: %s rose by %.1f%%, which is more than %g%%", option, figure, 100 * change,
		max_percent);
	return EXIT_GATE;
}

static int apply_memory_limit(const struct diff *diff, double max_percent)
{
	const char *option = "--max-memory-regression";

	if (!max_percent)
		return EXIT_SUCCESS;
	if (!can_judge(diff, option, diff->memory_change))
		return EXIT_FAILURE;
	if (100 * diff->memory_change <= max_percent)
		return EXIT_SUCCESS;
	return trip(option, "the peak", diff->memory_change, max_percent);
}

static int apply_time_limit(const struct diff *diff, double max_percent)
{
	const struct time_change *time = &diff->time;
	const char *option = "--max-regression";

	if (!max_percent)
		return EXIT_SUCCESS;
	if (!can_judge(diff, option, time->own.share))
		return EXIT_FAILURE;
	switch (time_change_judge(time, max_percent)) {
	case GATE_PASSES:
		if (time->added_startup_ns)
			cli_say("warning: %s passes, but start-up took %s longer", option,
				figure_duration((uint64_t)time->added_startup_ns).text);
		return EXIT_SUCCESS;
	case GATE_TRIPS:
		return trip(option, diff_name_basis(diff), time->own.share, max_percent);
	case GATE_TRIPS_ON_WIDER:
		return trip(option,
			    time->basis == BASIS_STEPS ? "the work, with that outside of the steps,"
						       : "the work with start-up",
			    time->wider.share, max_percent);
	case GATE_IS_IN_NOISE:
		cli_say("%s cannot be judged, as the noise of %.1f%% is more than the limit; "
			"record "
			"for longer or on a quieter machine, or raise the limit",
			option, 100 * fmax(time->own.noise, time->wider.noise));
		return EXIT_FAILURE;
	default:
		cli_say("%s cannot be judged, as %s, and %s", option, time->why_whole,
			time->why_unsound
				?: "a capture has no work on its critical path; name a step with "
				   "--step");
		return EXIT_FAILURE;
	}
}

static int apply_gates(const struct arguments *arguments, const struct diff *diff)
{
	int of_after = reading_apply_gates(arguments->options, diff->profiles[AFTER]);
	int of_time = apply_time_limit(diff, arguments->max_time_percent);
	int of_memory = apply_memory_limit(diff, arguments->max_memory_percent);

	return MAX(of_after, MAX(of_time, of_memory));
}

static int write_diff(const struct reading_options *options, struct output *output,
		      const struct diff *diff, struct error *err)
{
	FILE *out = report_open(output);

	return report_close(
		out, output,
		out ? options->format->write(out, &diff->document, &options->report, err) : 0, err);
}

static bool is_directory(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A regression in the cells that can be compared trips it, whatever else is missing. */
static int apply_sweep_limit(const struct sweep_changes *changes, bool are_finished,
			     double max_percent)
{
	const char *why = NULL;

	if (!max_percent)
		return EXIT_SUCCESS;
	if (100 * changes->worst_rise > max_percent) {
		cli_say("--max-regression: %s", isinf(changes->worst_rise)
							? "a cell no longer runs"
							: "a cell's median rose by more than that");
		return EXIT_GATE;
	}
	if (!are_finished)
		why = "a sweep is unfinished; run it again to resume";
	else if (isnan(changes->worst_rise) && isnan(changes->worst_single_rise))
		why = "no cell was measured in both sweeps; give both the same axes";
	else if (changes->lacks_cell)
		why = "the second sweep lacks a cell of the first; give both the same axes";
	else if (100 * changes->worst_single_rise > max_percent)
		why = "a cell that rose by more was timed only once, so its noise is unknown; "
		      "raise --repeat";
	if (!why)
		return EXIT_SUCCESS;
	cli_say("--max-regression cannot be judged, as %s", why);
	return EXIT_FAILURE;
}

static void warn_of_capture_options(const struct arguments *arguments)
{
	const struct report_options *report = &arguments->options->report;
	const struct profile_options *profile = &arguments->options->profile;
	const struct {
		const char *name;
		bool is_given;
	} options[] = {
		{ "--top", report->top },
		{ "--table", report->table },
		{ "--title", report->title },
		{ "--metric", report->metric },
		{ "--pool", report->pool },
		{ "--from", profile->from_ns },
		{ "--to", profile->to_ns },
		{ "--pid", profile->pid },
		{ "--container", profile->container },
		{ profile->is_step_end ? "--step-end" : "--step", profile->step },
		{ "--suppressions", profile->suppressions },
		{ "--all-frames", profile->keeps_all_frames },
		{ "--whole", arguments->is_whole },
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		if (options[i].is_given)
			cli_say("warning: %s is for captures, and a diff of sweeps ignores it",
				options[i].name);
	}
}

static int diff_sweeps(const struct arguments *arguments)
{
	const struct reading_options *options = arguments->options;
	scoped(output) struct output output = {};
	scoped(file) FILE *before_file = NULL;
	scoped(file) FILE *after_file = NULL;
	scoped(json) cJSON *before = NULL;
	scoped(json) cJSON *after = NULL;
	struct sweep_changes changes = {};
	struct error err;
	int result;
	FILE *out;

	if (options->format == &html_format || options->format == &folded_format ||
	    options->fail_on >= 0 || options->max_memory_bytes || arguments->max_memory_percent)
		cli_usage_error("a diff of sweeps is text, markdown, json or csv, and its only "
				"gate is --max-regression");
	warn_of_capture_options(arguments);
	result = FIRST_OF(manifest_open(arguments->paths[BEFORE], &before_file, &err),
			  manifest_open(arguments->paths[AFTER], &after_file, &err),
			  output_create_or_stream(&output, options->output_path, 0666, &err),
			  output_start_committer(&output, &err));
	owner_drop_root();
	result = FIRST_OF(result,
			  manifest_parse(before_file, arguments->paths[BEFORE], &before, &err),
			  manifest_parse(after_file, arguments->paths[AFTER], &after, &err));
	out = result ? NULL : report_open(&output);
	if (out)
		changes = tables_write_diff(out, options->format, before, after);
	if (result || report_close(out, &output, 0, &err) != 0) {
		cli_say("%s", err.text);
		return EXIT_FAILURE;
	}
	return apply_sweep_limit(&changes,
				 manifest_has_every_cell(before) && manifest_has_every_cell(after),
				 arguments->max_time_percent);
}

int diff_main(int argc, char **argv)
{
	scoped(reading_options) struct reading_options options = READING_DEFAULTS;
	struct arguments arguments = { .options = &options };
	scoped(profile) struct profile before = {};
	scoped(profile) struct profile after = {};
	scoped(output) struct output output = {};
	scoped(diff) struct diff diff = {};
	scoped(capture_files) struct capture_files before_files = {};
	scoped(capture_files) struct capture_files after_files = {};
	const struct profile *const profiles[2] = { [BEFORE] = &before, [AFTER] = &after };
	struct capture_files *const files[2] = { [BEFORE] = &before_files, [AFTER] = &after_files };
	struct error err;
	int result;

	argp_parse(&parser, argc, argv, 0, NULL, &arguments);
	if (is_directory(arguments.paths[BEFORE]) || is_directory(arguments.paths[AFTER]))
		return diff_sweeps(&arguments);
	result = FIRST_OF(output_create_or_stream(&output, options.output_path, 0666, &err),
			  capture_files_add(&before_files, arguments.paths[BEFORE], &err),
			  capture_files_add(&after_files, arguments.paths[AFTER], &err),
			  output_start_committer(&output, &err));
	owner_drop_root();
	result = FIRST_OF(result, reading_load(&before, &before_files, &options, &err),
			  reading_load(&after, &after_files, &options, &err));
	if (!result)
		result = diff_make(&diff, profiles, files, !arguments.is_whole,
				   options.report.title, &err);
	if (!result && write_diff(&options, &output, &diff, &err) == 0)
		return apply_gates(&arguments, &diff);
	cli_say("%s", err.text);
	return EXIT_FAILURE;
}
