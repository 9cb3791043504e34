#include "cli/reading.h"

#include "analysis/findings/findings.h"
#include "analysis/recordings/merge.h"

enum key {
	KEY_TOP = 256,
	KEY_TITLE,
	KEY_FROM,
	KEY_TO,
	KEY_PID,
	KEY_CONTAINER,
	KEY_STEP,
	KEY_STEP_END,
	KEY_SUPPRESSIONS,
	KEY_ALL_FRAMES,
	KEY_METRIC,
	KEY_POOL,
	KEY_TABLE,
	KEY_FAIL_ON,
	KEY_MAX_MEMORY,
};

static const struct argp_option selection_options[] = {
	{ .doc = "What to show:" },
	{ "from", KEY_FROM, "TIME", 0, "Only from this long after the start, such as 10s" },
	{ "to", KEY_TO, "TIME", 0, "Only until then" },
	{ "pid", KEY_PID, "PID", 0, "Only this process" },
	{ "container", KEY_CONTAINER, "ID", 0,
	  "Only this container, by its id or the start of it" },
	{ "top", KEY_TOP, "N", 0, "Rows per table; formats for machines have them all by default" },
	{ "title", KEY_TITLE, "TEXT", 0, "The heading, in place of the command" },
	{ "step", KEY_STEP, "GLOB", 0,
	  "The recorded function, operator or scope that is one step" },
	{ "step-end", KEY_STEP_END, "GLOB", 0,
	  "Or one that ends each step, which then runs from one call to the next" },
	{ "suppressions", KEY_SUPPRESSIONS, "FILE", 0,
	  "Leaks to leave out, in LeakSanitizer's format; repeatable" },
	{ "all-frames", KEY_ALL_FRAMES, NULL, 0,
	  "Keep the Python interpreter's frames in stacks, and those of [profiler]" },
	{},
};

static error_t parse_selection(int key, char *text, struct argp_state *state)
{
	struct reading_options *options = state->input;
	struct profile_options *profile = &options->profile;

	switch (key) {
	case KEY_FROM:
		profile->from_ns = cli_duration_ns("--from", text);
		break;
	case KEY_TO:
		profile->to_ns = MAX(cli_duration_ns("--to", text), 1);
		break;
	case KEY_PID:
		profile->pid = cli_count("--pid", text, INT32_MAX);
		break;
	case KEY_CONTAINER:
		profile->container = lbasename(text);
		break;
	case KEY_TOP:
		options->report.top = cli_count("--top", text, INT32_MAX);
		break;
	case KEY_TITLE:
		free((char *)options->report.title);
		options->report.title = text_as_utf8(text, strlen(text));
		break;
	case KEY_STEP:
	case KEY_STEP_END:
		if (profile->step && profile->is_step_end != (key == KEY_STEP_END))
			cli_usage_error("--step and --step-end were both given; a run has one kind "
					"of step");
		profile->step = text;
		profile->is_step_end = key == KEY_STEP_END;
		break;
	case KEY_SUPPRESSIONS:
		cli_suppressions(text, &options->suppressions);
		profile->suppressions = &options->suppressions;
		break;
	case KEY_ALL_FRAMES:
		profile->keeps_all_frames = true;
		break;
	case ARGP_KEY_END:
		if (profile->to_ns && profile->to_ns <= MAX(profile->from_ns, 1))
			cli_usage_error("--to is not after --from, so nothing would be shown; both "
					"count from the start");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp selection_parser = { selection_options, parse_selection };

static const struct argp_option writing_options[] = {
	{ .doc = "Output:" },
	{ "format", 'f', "FORMAT", 0, "By default, what -o's extension says, else text" },
	{ "output", 'o', "FILE", 0, "Write here, not to standard output" },
	{ "table", KEY_TABLE, "NAME", 0,
	  "The one table to write, as csv (the default), text or markdown" },
	{ "metric", KEY_METRIC, "METRIC", 0,
	  "What folded and pprof weigh: cpu (the default), wait, device, alloc, live or peak" },
	{ "pool", KEY_POOL, "POOL", 0,
	  "Whose alloc, live or peak: heap (the default), tensor, custom, resident, device, "
	  "pinned or device_tensor" },
	{ "quiet", 'q', NULL, 0, "No notes on stderr beside folded stacks" },
	{ .doc = "Gates, which exit with 3:" },
	{ "fail-on", KEY_FAIL_ON, "SEVERITY", 0,
	  "A finding of low, medium, high or critical, or worse" },
	{ "max-memory", KEY_MAX_MEMORY, "SIZE", 0, "A peak of resident memory above this" },
	{},
};

static error_t parse_writing(int key, char *text, struct argp_state *state)
{
	struct reading_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = options;
		break;
	case 'f':
		options->format = report_format_named(text);
		if (!options->format)
			cli_usage_error("-f takes one of %s, not '%s'", report_list_formats(false),
					text);
		break;
	case 'o':
		options->output_path = text;
		break;
	case KEY_TABLE:
		options->table = text;
		break;
	case KEY_METRIC:
		options->report.metric = cli_choice(
			"--metric", text,
			(const char *[]){ "cpu", "alloc", "live", "peak", "wait", "device", NULL });
		break;
	case KEY_POOL:
		options->report.pool =
			cli_choice("--pool", text,
				   (const char *[]){ "heap", "tensor", "custom", "resident",
						     "device", "pinned", "device_tensor", NULL });
		break;
	case 'q':
		options->report.is_quiet = true;
		break;
	case KEY_FAIL_ON:
		options->fail_on = cli_choice("--fail-on", text, severity_names);
		break;
	case KEY_MAX_MEMORY:
		options->max_memory_bytes = cli_bytes("--max-memory", text, 1 << 10);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp writing_parser = { writing_options, parse_writing,
				     .children = (const struct argp_child[]){
					     { &selection_parser, .group = 1 }, {} } };

/* Text is the default, but a name such as report.pdf must not silently get it. */
static const struct report_format *format_for(const struct reading_options *options)
{
	const struct report_format *format = report_format_of_path(options->output_path);

	if (!format && strchr(lbasename(options->output_path), '.'))
		cli_usage_error("cannot tell the format of '%s'; add -f, or end it with one of %s",
				options->output_path, report_list_formats(true));
	return format ?: (options->table ? &csv_format : &text_format);
}

void reading_check_output(struct reading_options *options, const char *capture_path)
{
	if (strcmp(capture_path, "-") != 0 && cli_is_same_file(capture_path, options->output_path))
		cli_usage_error(
			"-o names the capture itself, which would be lost; choose another name");
	options->format = options->format ?: format_for(options);
	if (options->table && options->format != &csv_format && options->format != &text_format &&
	    options->format != &markdown_format)
		cli_usage_error(
			"--table is for csv, text and markdown, and the format is %s; add `-f csv`",
			options->format->name);
	if (options->format->is_binary && strcmp(options->output_path, "-") == 0 &&
	    isatty(STDOUT_FILENO))
		cli_usage_error("%s is a binary format; write it with -o FILE%s",
				options->format->name, options->format->extension);
}

int reading_load(struct profile *profile, struct capture_files *files,
		 const struct reading_options *options, struct error *err)
{
	int result = profile_load_files(profile, files, options->profile, err);

	vec_for_each(file, &files->list) {
		if (file->problem)
			cli_say("warning: %s; it is skipped", file->problem);
	}
	return result;
}

/* A gate never passes for want of its figure. */
int reading_apply_gates(const struct reading_options *options, const struct profile *profile)
{
	scoped(findings) finding_vec findings =
		options->fail_on >= 0 ? findings_of(profile) : (finding_vec){};
	const struct finding *worst = findings.items;
	uint64_t peak_bytes = profile->tasks.peak_resident_bytes;
	int status = EXIT_SUCCESS;

	if (findings.count && (int)worst->severity >= options->fail_on) {
		cli_say("--fail-on: a finding is %s (%s): %s", severity_names[worst->severity],
			finding_rules[worst->type].name, worst->summary);
		status = EXIT_GATE;
	}
	if (options->max_memory_bytes && peak_bytes > options->max_memory_bytes) {
		cli_say("--max-memory: the peak of %s is above %s", figure_bytes(peak_bytes).text,
			figure_bytes(options->max_memory_bytes).text);
		status = EXIT_GATE;
	}
	if (!status && ((options->max_memory_bytes && !peak_bytes) ||
			((options->max_memory_bytes || options->fail_on >= 0) &&
			 !profile_is_complete(profile)))) {
		cli_say("the gates cannot be judged, as %s; record again",
			profile_is_complete(profile) ? "resident memory was not measured"
						     : "the capture is incomplete");
		status = EXIT_FAILURE;
	}
	return status;
}

void reading_options_cleanup(struct reading_options *options)
{
	free((char *)options->report.title);
	suppressions_cleanup(&options->suppressions);
}
