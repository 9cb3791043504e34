/* opscope report */
#include "report/report.h"

#include <errno.h>

#include "cli/cli.h"

enum key {
	KEY_TOP = 256,
	KEY_METRIC,
	KEY_POOL,
	KEY_STEP,
	KEY_SUPPRESSIONS,
	KEY_PID,
	KEY_CONTAINER,
	KEY_ALL_FRAMES,
};

struct arguments {
	const char *capture_path;
	const char *output_path;
	const struct report_format *format;
	struct report_options report;
	struct profile_options profile;
	struct suppressions suppressions;
};

static const struct argp_option options[] = {
	{ "format", 'f', "FORMAT", 0,
	  "text, json, folded or perfetto; by default, what -o's extension says, else text" },
	{ "output", 'o', "FILE", 0, "Write here, not to standard output" },
	{ "top", KEY_TOP, "N", 0, "Rows per table; formats for machines have them all by default" },
	{ "metric", KEY_METRIC, "METRIC", 0,
	  "What folded stacks weigh: cpu (the default), wait, alloc, live or peak" },
	{ "pool", KEY_POOL, "POOL", 0,
	  "Whose alloc, live or peak: heap (the default), tensor, custom, resident, device or "
	  "pinned" },
	{ "step", KEY_STEP, "GLOB", 0,
	  "The recorded function, operator or scope that is one step" },
	{ "suppressions", KEY_SUPPRESSIONS, "FILE", 0,
	  "Leaks to leave out, in LeakSanitizer's format; repeatable" },
	{ "pid", KEY_PID, "PID", 0, "Only this process" },
	{ "container", KEY_CONTAINER, "ID", 0,
	  "Only this container, by its id or the start of it" },
	{ "all-frames", KEY_ALL_FRAMES, NULL, 0,
	  "Keep the Python interpreter's own frames in stacks" },
	{ "quiet", 'q', NULL, 0, "No notes on stderr beside folded stacks" },
	{},
};

/* Text is the default, but a name such as report.html must not silently get it. */
static const struct report_format *format_for(const char *path)
{
	const struct report_format *format = report_format_of_path(path);

	if (!format && strchr(lbasename(path), '.'))
		cli_usage_error("cannot tell the format of '%s'; add -f, or end it with one of %s",
				path, report_list_formats(true));
	return format ?: &text_format;
}

static void check_arguments(struct arguments *arguments)
{
	arguments->capture_path = arguments->capture_path ?: DEFAULT_CAPTURE;
	if (cli_is_same_file(arguments->capture_path, arguments->output_path))
		cli_usage_error(
			"-o names the capture itself, which would be lost; choose another name");
	arguments->format = arguments->format ?: format_for(arguments->output_path);
	arguments->profile.wants_timeline = arguments->format->wants_timeline;
	if (arguments->format->is_binary && strcmp(arguments->output_path, "-") == 0 &&
	    isatty(STDOUT_FILENO))
		cli_usage_error("%s is a binary format; write it with -o FILE%s",
				arguments->format->name, arguments->format->extension);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct arguments *arguments = state->input;

	switch (key) {
	case 'f':
		arguments->format = report_format_named(text);
		if (!arguments->format)
			cli_usage_error("-f takes one of %s, not '%s'", report_list_formats(false),
					text);
		break;
	case 'o':
		arguments->output_path = text;
		break;
	case KEY_TOP:
		arguments->report.top = cli_count("--top", text, INT32_MAX);
		break;
	case KEY_METRIC:
		arguments->report.metric = cli_choice(
			"--metric", text,
			(const char *[]){ "cpu", "alloc", "live", "peak", "wait", NULL });
		break;
	case KEY_POOL:
		arguments->report.pool =
			cli_choice("--pool", text,
				   (const char *[]){ "heap", "tensor", "custom", "resident",
						     "device", "pinned", NULL });
		break;
	case KEY_STEP:
		arguments->profile.step = text;
		break;
	case KEY_SUPPRESSIONS:
		cli_suppressions(text, &arguments->suppressions);
		arguments->profile.suppressions = &arguments->suppressions;
		break;
	case KEY_PID:
		arguments->profile.pid = cli_count("--pid", text, INT32_MAX);
		break;
	case KEY_CONTAINER:
		arguments->profile.container = lbasename(text);
		break;
	case KEY_ALL_FRAMES:
		arguments->profile.keeps_plumbing = true;
		break;
	case 'q':
		arguments->report.is_quiet = true;
		break;
	case ARGP_KEY_ARG:
		if (arguments->capture_path)
			cli_usage_error("two captures were given, '%s' and '%s'; report one at a "
					"time, and name the output with -o",
					arguments->capture_path, text);
		arguments->capture_path = text;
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
	options,
	parse_option,
	"[CAPTURE]",
	"Renders a capture, " DEFAULT_CAPTURE
	" by default. Needs neither root nor the programs that were profiled."
	"\vExamples:\n"
	"  opscope report --top 30\n"
	"  opscope report run.ops -o run.pftrace    # for ui.perfetto.dev\n"
	"  opscope report run.ops -f folded --metric alloc",
};

static int report(const struct arguments *arguments, struct error *err)
{
	scoped(file) FILE *capture = fopen(arguments->capture_path, "re");
	scoped(profile) struct profile profile = {};
	scoped(output) struct output output = {};
	int result;

	if (!capture)
		return error_set(err, -errno, "cannot read %s: %m; %s", arguments->capture_path,
				 errno == EACCES
					 ? "it is private to the user who recorded it, so use sudo"
					 : "name a file that `opscope record` wrote");
	result = output_create_or_stream(&output, arguments->output_path, 0666, err);
	result = result
			 ?: profile_load(&profile, capture, arguments->capture_path,
					 arguments->profile, err);
	return result
		       ?: report_write(arguments->format, &output, &profile, &arguments->report,
				       err);
}

int report_main(int argc, char **argv)
{
	struct arguments arguments = { .output_path = "-" };
	struct error err;
	int result;

	argp_parse(&parser, argc, argv, 0, NULL, &arguments);
	result = report(&arguments, &err);
	suppressions_cleanup(&arguments.suppressions);
	if (!result)
		return EXIT_SUCCESS;
	cli_say("%s", err.text);
	return EXIT_FAILURE;
}
