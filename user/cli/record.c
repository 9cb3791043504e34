/* opscope record */
#include <sys/stat.h>

#include "base/owner.h"
#include "cli/recording.h"
#include "record/session.h"
#include "record/spool.h"
#include "report/report.h"

#define READER_POLL_US 20000

enum key {
	KEY_SUPPRESSIONS = 512,
	KEY_REPORT,
};

struct wanted_report {
	const char *path;
	const struct report_format *format;
	bool is_stream;	      /* before the command ran */
	struct output output; /* opened early only if that takes root */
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

/* Reports are made at the end, but one that could not be written is refused at the start. */
static int check_report(struct wanted_report *report, struct error *err)
{
	int result;

	report->is_stream = output_is_stream(report->path);
	if (report->is_stream)
		return output_check_stream(report->path, err);
	result = output_create(&report->output, report->path, 0666, err);
	/* The command may remove the user's directory, and make it again. */
	if (!report->output.is_roots)
		output_cleanup(&report->output);
	return result;
}

static bool is_standard_output(int fd)
{
	struct stat stream, standard;

	return fstat(fd, &stream) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
	       !S_ISCHR(stream.st_mode) && stream.st_dev == standard.st_dev &&
	       stream.st_ino == standard.st_ino;
}

static int open_spool(struct spool *spool, const struct config *config, struct output *capture,
		      struct error *err)
{
	int result = spool_open(spool, config->output_path, capture, err);

	if (result)
		return result;
	if (isatty(spool->stream.fd))
		return error_set(
			err, -EINVAL,
			"%s is a terminal, and a capture is binary; give -o a file or a pipe",
			spool->stream.path);
	if (config->command && is_standard_output(spool->stream.fd))
		return error_set(err, -EINVAL,
				 "the command's output would be mixed into the capture; give -o a "
				 "file or a FIFO");
	return 0;
}

static int prepare(struct arguments *arguments, struct output *capture, struct spool *spool,
		   struct error *err)
{
	const struct config *config = &arguments->recording.config;
	int result = recording_prepare(&arguments->recording, err);

	for (size_t i = 0; !result && i < arguments->reports.count; i++)
		result = check_report(&arguments->reports.items[i], err);
	if (result)
		return result;
	spool->is_read_back = !config->quiet || arguments->reports.count;
	if (output_is_stream(config->output_path))
		return open_spool(spool, config, capture, err);
	return output_create(capture, config->output_path, 0600, err);
}

/* Stops the recording if the capture's reader has gone. */
static int feed_reader(void *spool, struct recorder *recorder, uint64_t time_ns, struct error *err)
{
	return spool_send_some(spool) ? 0 : 1;
}

/* A FIFO's reader may come late, but a signal to stop ends the wait for it. */
static int open_report(struct wanted_report *report, const struct signals *signals,
		       struct error *err)
{
	struct output *output = &report->output;
	int result;

	if (output->path)
		return 0;
	if (!report->is_stream)
		return output_create(output, report->path, 0666, err);
	while ((result = output_open_stream(output, report->path, false, err)) == -EAGAIN &&
	       !signals_are_overdue(signals))
		usleep(READER_POLL_US);
	return result;
}

/* Says so if it fails. */
static bool write_report(struct wanted_report *report, const struct profile *profile,
			 struct signals *signals)
{
	struct error err;
	int result = open_report(report, signals, &err);

	if (!result) {
		FILE *out = report_open(&report->output);
		struct report_options options = { .is_quiet = true };

		signals_watch_output(signals, out ? fileno(out) : -1);
		result = report_close(
			out, &report->output,
			out ? report_write(out, report->format, profile, &options, &err) : 0, &err);
		signals_watch_output(signals, -1);
	}
	output_cleanup(&report->output);
	if (result)
		cli_say("%s", err.text);
	return !result;
}

static void print_summary(const struct profile *profile)
{
	struct error ignored;

	fputc('\n', stderr);
	report_write(stderr, &text_format, profile, &(struct report_options){}, &ignored);
	fputc('\n', stderr);
}

/* Says what fails. Files come before streams, whose readers may never come. */
static bool write_reports(const struct arguments *arguments, const struct session *session)
{
	scoped(file) FILE *file = fdopen(dup(session->capture->fd), "r");
	scoped(profile) struct profile profile = {};
	struct profile_options wanted = { .suppressions = &arguments->suppressions };
	bool are_written = true;
	struct error err;

	if (session->config->quiet && !arguments->reports.count)
		return true;
	vec_for_each(report, &arguments->reports)
		wanted.wants_timeline |= report->format->wants_timeline;
	rewind(file);
	if (profile_load(&profile, file, session->capture->path, wanted, &err) != 0) {
		cli_say("%s", err.text);
		return false;
	}
	vec_for_each(report, &arguments->reports) {
		if (!report->is_stream)
			are_written &= write_report(report, &profile, session->signals);
	}
	vec_for_each(report, &arguments->reports) {
		if (report->is_stream)
			are_written &= write_report(report, &profile, session->signals);
	}
	if (!session->config->quiet)
		print_summary(&profile);
	return are_written;
}

/* The command may have cleaned the directory. A capture that was only moved is left where it is. */
static int restore_if_removed(struct output *capture, struct error *err)
{
	struct stat status;

	if (fstat(capture->fd, &status) != 0 || status.st_nlink || output_is_in_place(capture))
		return 0;
	return output_restore(capture, err);
}

static void say_where(const struct output *capture, bool is_in_place)
{
	if (is_in_place)
		cli_say("wrote %s; see more with `opscope view %s`", capture->path, capture->path);
	else
		cli_say("the capture was moved during the recording, and is no longer at %s",
			capture->path);
}

static bool can_user_write(const struct wanted_report *stream)
{
	WITH_OWNER_RIGHTS;

	return output_check_stream(stream->path, &(struct error){}) == 0;
}

/* A report for which this fails is tried again without root, and says then that it failed. */
static void prepare_to_drop_root(struct wanted_report *report, const struct signals *signals)
{
	struct error ignored;

	if (report->is_stream && !can_user_write(report))
		open_report(report, signals, &ignored);
	output_start_committer(&report->output, &ignored);
}

/* Everything after the recording. Root is given up before the capture is read. */
static bool deliver(const struct arguments *arguments, struct session *session, struct spool *spool,
		    struct error *err)
{
	bool is_file = !spool->stream.path, is_in_place, are_written;
	int result;

	signals_set_abandonable(session->signals, true);
	result = is_file ? restore_if_removed(session->capture, err) : 0;
	is_in_place = is_file && output_is_in_place(session->capture);
	vec_for_each(report, &arguments->reports)
		prepare_to_drop_root(report, session->signals);
	owner_drop_root();
	if (!is_file) {
		signals_watch_output(session->signals, spool->stream.fd);
		result = spool_finish(spool, err);
		signals_watch_output(session->signals, -1);
	}
	are_written = write_reports(arguments, session);
	if (is_file && !result && !session->config->quiet)
		say_where(session->capture, is_in_place);
	signals_set_abandonable(session->signals, false);
	return !result && are_written;
}

static void warn_of_unmatched(const struct config *config)
{
	vec_for_each(selector, &config->selectors) {
		if (!selector->matched && !selector->is_step)
			cli_say("warning: --probe '%s' never matched a function; check the name "
				"with `nm -C`, and leave out its parameters",
				selector->text);
	}
}

static int record(struct arguments *arguments)
{
	int failure = arguments->recording.config.command ? EXIT_OPSCOPE_FAILED : EXIT_FAILURE,
	    exit_code;
	scoped(output) struct output capture = {};
	scoped(spool) struct spool spool = {};
	struct session session = { .config = &arguments->recording.config, .capture = &capture };
	struct error err = {};
	int result = prepare(arguments, &capture, &spool, &err);

	if (result) {
		cli_say("%s", err.text);
		return failure;
	}
	if (spool.stream.path) {
		session.on_tick = feed_reader;
		session.context = &spool;
	}
	result = session_record(&session, &err);
	if (!result && session.has_capture) {
		result = deliver(arguments, &session, &spool, &err) ? 0 : -EIO;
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
	vec_for_each(report, &arguments.reports)
		output_cleanup(&report->output);
	vec_free(&arguments.reports);
	suppressions_cleanup(&arguments.suppressions);
	return exit_code;
}
