/* opscope record */
#include "cli/recording.h"
#include "record/session.h"
#include "report/report.h"

enum key {
	KEY_SUPPRESSIONS = 512,
	KEY_REPORT,
};

struct wanted_report {
	const char *path;
	const struct report_format *format;
};

struct arguments {
	struct recording_options recording;
	struct suppressions suppressions;
	vec(struct wanted_report) reports;
};

static const struct argp_option options[] = {
	{ .doc = "Output:" },
	{ "output", 'o', "FILE", 0,
	  "The capture (" DEFAULT_CAPTURE "); an existing one becomes FILE.old" },
	{ "report", KEY_REPORT, "FILE", 0, "Also write a report, such as report.html; repeatable" },
	{ "suppressions", KEY_SUPPRESSIONS, "FILE", 0,
	  "Leaks to leave out of the reports, in LeakSanitizer's format" },
	{ "quiet", 'q', NULL, 0, "No summary and no progress line" },
	{},
};

static void add_report(struct arguments *arguments, const char *path)
{
	const struct report_format *format = report_format_of_path(path);

	if (!format)
		cli_usage_error("--report cannot tell the format of '%s'; end it with one of %s",
				path, report_list_formats(true));
	vec_push(&arguments->reports, { path, format });
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct config *config = &arguments->recording.config;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->recording;
		break;
	case KEY_SUPPRESSIONS:
		cli_suppressions(text, &arguments->suppressions);
		break;
	case 'o':
		config->output_path = text;
		break;
	case KEY_REPORT:
		add_report(arguments, text);
		break;
	case 'q':
		config->quiet = true;
		break;
	case ARGP_KEY_END:
		vec_for_each(report, &arguments->reports) {
			if (cli_is_same_file(report->path, config->output_path))
				cli_usage_error("%s is both the capture and a report; give them "
						"different names",
						report->path);
		}
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	options,
	parse_option,
	RECORDING_TARGETS,
	"Profiles a program with its threads and children, writes a capture, and prints a summary. "
	"Needs root."
	"\vExamples:\n"
	"  sudo env PATH=\"$PATH\" opscope record -- python train.py\n"
	"  sudo opscope record -p 4242 -d 10s --report profile.html\n"
	"  sudo opscope record --container 3f2a9c -d 30s\n"
	"  sudo opscope record --heap exact --probe 'sqlite3_step' -- ./server\n"
	"\n"
	"With a command, the exit status is the command's, or 125 if opscope failed.",
	(const struct argp_child[]){ { &recording_parser, .group = 1 }, {} },
};

/* Reports are made at the end, so that a recorder that is killed leaves no drafts behind. */
static int check_writable(const char *path, struct error *err)
{
	scoped(output) struct output output = {};

	return output_create_or_stream(&output, path, 0666, err);
}

static int write_report(const struct wanted_report *report, const struct profile *profile,
			struct error *err)
{
	scoped(output) struct output output = {};

	return output_create_or_stream(&output, report->path, 0666, err)
		       ?: report_write(report->format, &output, profile,
				       &(struct report_options){ .is_quiet = true }, err);
}

static int prepare(struct arguments *arguments, struct output *capture, struct error *err)
{
	int result = recording_prepare(&arguments->recording, err);

	vec_for_each(report, &arguments->reports)
		result = result ?: check_writable(report->path, err);
	return result ?: output_create(capture, arguments->recording.config.output_path, 0600, err);
}

static void print_summary(const struct profile *profile, const char *path)
{
	struct error ignored;

	fputc('\n', stderr);
	text_format.write(stderr, profile, &(struct report_options){}, &ignored);
	fputc('\n', stderr);
	cli_say("wrote %s; see more with `opscope view %s`", path, path);
}

static int write_reports(struct arguments *arguments, const struct output *capture,
			 struct error *err)
{
	scoped(file) FILE *file = fdopen(dup(capture->fd), "r");
	scoped(profile) struct profile profile = {};
	struct profile_options wanted = { .suppressions = &arguments->suppressions };
	int result;

	if (arguments->recording.config.quiet && !arguments->reports.count)
		return 0;
	vec_for_each(report, &arguments->reports)
		wanted.wants_timeline |= report->format->wants_timeline;
	rewind(file);
	result = profile_load(&profile, file, capture->path, wanted, err);
	if (result)
		return result;
	vec_for_each(report, &arguments->reports)
		result = write_report(report, &profile, err) ?: result;
	if (!arguments->recording.config.quiet)
		print_summary(&profile, capture->path);
	return result;
}

static void warn_of_unmatched(const struct config *config)
{
	vec_for_each(selector, &config->selectors) {
		if (!selector->matched && !selector->is_step)
			cli_say("warning: --probe '%s' never matched a function; check the name "
				"with `nm -C`, "
				"and leave out its parameters",
				selector->text);
	}
}

static int record(struct arguments *arguments)
{
	int failure = arguments->recording.config.command ? EXIT_OPSCOPE_FAILED : EXIT_FAILURE,
	    exit_code;
	scoped(output) struct output capture = {};
	struct session session = { .config = &arguments->recording.config, .capture = &capture };
	struct error err = {};
	int result = prepare(arguments, &capture, &err);

	if (result) {
		cli_say("%s", err.text);
		return failure;
	}
	result = session_record(&session, &err);
	if (!result && session.has_capture) {
		result = write_reports(arguments, &capture, &err);
		warn_of_unmatched(&arguments->recording.config);
	}
	if (*err.text)
		cli_say("%s", err.text);
	exit_code = session_finish(&session);
	return result ? failure : exit_code;
}

int record_main(int argc, char **argv)
{
	struct arguments arguments = { RECORDING_DEFAULTS };
	int exit_code;

	argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &arguments);
	exit_code = record(&arguments);
	recording_options_cleanup(&arguments.recording);
	vec_free(&arguments.reports);
	suppressions_cleanup(&arguments.suppressions);
	return exit_code;
}
