/* opscope record */
#include <errno.h>

#include "base/cgroup.h"
#include "cli/cli.h"
#include "record/injected.h"
#include "record/recorder.h"
#include "record/session.h"
#include "report/report.h"

#define MIN_LARGE_BYTES (16 << 10)

enum key {
	KEY_DELAY = 256,
	KEY_CGROUP,
	KEY_CONTAINER,
	KEY_HEAP,
	KEY_TENSORS,
	KEY_CUSTOM,
	KEY_STEP,
	KEY_NVTX,
	KEY_LARGE,
	KEY_SUPPRESSIONS,
	KEY_OPS,
	KEY_GPU,
	KEY_SCHEDULER,
	KEY_WITHOUT,
	KEY_PROBE,
	KEY_BUDGET,
	KEY_REPORT,
	KEY_AS_ROOT,
};

struct wanted_report {
	const char *path;
	const struct report_format *format;
};

struct arguments {
	struct config config;
	const char *cgroup; /* as typed */
	bool has_heap_mode;
	bool wants_nvtx;
	struct suppressions suppressions;
	vec(struct wanted_report) reports;
};

static const struct argp_option options[] = {
	{ .doc = "Target, if no command is given:" },
	{ "pid", 'p', "PID[,PID...]", 0, "Running processes, with their descendants" },
	{ "cgroup", KEY_CGROUP, "PATH", 0, "A cgroup, with those below it" },
	{ "container", KEY_CONTAINER, "ID", 0,
	  "A Docker, Podman or containerd container, by its id or the start of it" },
	{ "all", 'a', NULL, 0, "The whole host; the heap is then off unless --heap is given" },
	{ .doc = "When:" },
	{ "duration", 'd', "DURATION", 0,
	  "Stop after 500ms, 10s or 5m; a command is left to finish" },
	{ "delay", KEY_DELAY, "DURATION", 0, "Start this much later, to skip start-up" },
	{ .doc = "What:" },
	{ "frequency", 'F', "HZ", 0, "CPU samples a second, or auto (the default)" },
	{ "heap", KEY_HEAP, "MODE", 0,
	  "malloc and its kin: auto (the default), exact, sampled (for a command) or off" },
	{ "tensors", KEY_TENSORS, "MODE", 0,
	  "PyTorch's and ggml's allocators: auto (the default), exact or off" },
	{ "custom", KEY_CUSTOM, "MODE", 0,
	  "Blocks declared with opscope.h: auto (the default), exact or off" },
	{ "large", KEY_LARGE, "SIZE", 0, "Watch how blocks of this size and up are used (1M)" },
	{ "ops", KEY_OPS, "MODE", 0,
	  "Operators: auto (the default), exact, all (exact, and with views too) or off" },
	{ "gpu", KEY_GPU, "MODE", 0,
	  "Calls of CUDA and of GPU drivers: auto (the default), exact or off" },
	{ "probe", KEY_PROBE, "[FILE:]GLOB", 0, "Also time these functions; repeatable" },
	{ "step", KEY_STEP, "[FILE:]GLOB", 0,
	  "The function, operator or scope that is one step; found by default" },
	{ "nvtx", KEY_NVTX, NULL, 0,
	  "Have a command's NVTX 3 report its ranges, by giving it a library" },
	{ "budget", KEY_BUDGET, "PERCENT", 0, "The slowdown that the auto modes hold to (5)" },
	{ "without", KEY_WITHOUT, "SOURCE[,...]", 0,
	  "Leave out these sources, as `opscope doctor` names them" },
	{ .doc = "Output:" },
	{ "output", 'o', "FILE", 0,
	  "The capture (" DEFAULT_CAPTURE "); an existing one becomes FILE.old" },
	{ "report", KEY_REPORT, "FILE", 0,
	  "Also write a .txt, .json, .folded or .pftrace report; repeatable" },
	{ "suppressions", KEY_SUPPRESSIONS, "FILE", 0,
	  "Leaks to leave out of the reports, in LeakSanitizer's format" },
	{ "quiet", 'q', NULL, 0, "No summary and no progress line" },
	{ .doc = "Other:" },
	{ "scheduler", KEY_SCHEDULER, "HOOKS", 0,
	  "Watch it by tracepoints (the default) or kprobes" },
	{ "as-root", KEY_AS_ROOT, NULL, 0,
	  "Run the command as root, not as the user who ran sudo" },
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

static void add_selector(struct config *config, const char *text)
{
	struct error err;

	if (selector_parse(vec_push(&config->selectors, { 0 }), text, &err) != 0)
		cli_usage_error("%s", err.text);
}

static void leave_out(struct config *config, char *list)
{
	scoped(vec) vec(const char *) names = {};

	while (*vec_push(&names, recorder_source_name(names.count)))
		;
	for (char *name; (name = strsep(&list, ", "));) {
		if (*name)
			vec_push(&config->without,
				 names.items[cli_choice("--without", name, names.items)]);
	}
}

static void check_arguments(const struct arguments *arguments)
{
	const struct config *config = &arguments->config;
	int targets = !!config->command + !!config->pids.count + !!arguments->cgroup +
		      !!config->container + config->is_whole_host;

	if (!targets)
		cli_usage_error("nothing to record; add `-- COMMAND`, `-p PID`, `--cgroup PATH`, "
				"`--container ID` or `-a`");
	if (targets > 1)
		cli_usage_error("more than one target was given; choose one of a command, -p, "
				"--cgroup, --container and -a, and join several pids with commas");
	if (arguments->wants_nvtx && !config->command)
		cli_usage_error("--nvtx sets a variable for a command, so it needs `-- COMMAND`");
	if (config->heap == MODE_SAMPLED && !config->command)
		cli_usage_error("--heap sampled preloads a library, so it needs `-- COMMAND`; for "
				"what is running already, use --heap auto or exact");
	vec_for_each(report, &arguments->reports) {
		if (cli_is_same_file(report->path, config->output_path))
			cli_usage_error(
				"%s is both the capture and a report; give them different names",
				report->path);
	}
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct config *config = &arguments->config;

	switch (key) {
	case 'p':
		cli_pids("-p", text, &config->pids);
		break;
	case KEY_CGROUP:
		arguments->cgroup = text;
		break;
	case KEY_CONTAINER:
		config->container = text;
		break;
	case 'a':
		config->is_whole_host = true;
		break;
	case 'd':
		config->duration_ns = cli_duration_ns("-d", text);
		if (!config->duration_ns)
			cli_usage_error(
				"-d %s would record nothing; leave it out to record until the end",
				text);
		break;
	case KEY_DELAY:
		config->delay_ns = cli_duration_ns("--delay", text);
		break;
	case 'F':
		config->rate_hz = strcasecmp(text, "auto") == 0
					  ? 0
					  : cli_count("-F, unless auto,", text, MAX_RATE_HZ);
		break;
	case KEY_HEAP:
		arguments->has_heap_mode = true;
		config->heap =
			cli_choice("--heap", text,
				   (const char *[]){ "auto", "exact", "", "off", "sampled", NULL });
		break;
	case KEY_TENSORS:
		config->tensors = cli_choice("--tensors", text,
					     (const char *[]){ "auto", "exact", "", "off", NULL });
		break;
	case KEY_CUSTOM:
		config->custom = cli_choice("--custom", text,
					    (const char *[]){ "auto", "exact", "", "off", NULL });
		break;
	case KEY_STEP:
		if (config->step)
			cli_usage_error("--step was given twice; a run has one kind of step");
		add_selector(config, text);
		vec_last(&config->selectors)->is_step = true;
		config->step = vec_last(&config->selectors)->glob;
		break;
	case KEY_NVTX:
		arguments->wants_nvtx = true;
		break;
	case KEY_LARGE:
		config->large_bytes = cli_bytes("--large", text, MIN_LARGE_BYTES);
		break;
	case KEY_SUPPRESSIONS:
		cli_suppressions(text, &arguments->suppressions);
		break;
	case KEY_OPS:
		config->ops = cli_choice("--ops", text,
					 (const char *[]){ "auto", "exact", "all", "off", NULL });
		break;
	case KEY_GPU:
		config->gpu = cli_choice("--gpu", text,
					 (const char *[]){ "auto", "exact", "", "off", NULL });
		break;
	case KEY_SCHEDULER:
		config->by_kprobes = cli_choice("--scheduler", text,
						(const char *[]){ "tracepoints", "kprobes", NULL });
		break;
	case KEY_WITHOUT:
		leave_out(config, text);
		break;
	case KEY_PROBE:
		add_selector(config, text);
		break;
	case KEY_BUDGET:
		config->budget_percent = cli_percent("--budget", text);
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
	case KEY_AS_ROOT:
		config->as_root = true;
		break;
	case ARGP_KEY_ARG:
		config->command = state->argv + state->next - 1;
		state->next = state->argc;
		break;
	case ARGP_KEY_END:
		check_arguments(arguments);
		if (config->is_whole_host && !arguments->has_heap_mode)
			config->heap = MODE_OFF;
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	options,
	parse_option,
	"-- COMMAND [ARGUMENT...]\n-p PID[,PID...]\n--cgroup PATH | --container ID | -a",
	"Profiles a program with its threads and children, writes a capture, and prints a summary. "
	"Needs root."
	"\vExamples:\n"
	"  sudo env PATH=\"$PATH\" opscope record -- python train.py\n"
	"  sudo opscope record -p 4242 -d 10s --report profile.pftrace\n"
	"  sudo opscope record --container 3f2a9c -d 30s\n"
	"  sudo opscope record --heap exact --probe 'sqlite3_step' -- ./server\n"
	"\n"
	"With a command, the exit status is the command's, or 125 if opscope failed.",
};

static int check_pid(uint32_t pid, struct error *err)
{
	uint64_t process = 0;
	char text[1024];

	proc_read(text, sizeof(text), "/proc/%u/status", pid);
	if (!proc_field(text, "Tgid:", &process) || pid == (uint32_t)getpid())
		return error_set(err, -ESRCH,
				 "there is no process %u; find its id with `pgrep -a NAME`", pid);
	if (process != pid)
		return error_set(err, -EINVAL, "%u is a thread; give its process, with `-p %lu`",
				 pid, process);
	if (!proc_live_thread((pid_t)pid))
		return error_set(err, -ESRCH,
				 "process %u has exited, or is a kernel thread; choose another",
				 pid);
	return 0;
}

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
	int result = features_check_privilege(err) ?: features_check_btf(err);

	if (!result && arguments->cgroup)
		result = cgroup_find(arguments->cgroup, &arguments->config.cgroup, err);
	if (!result && arguments->config.container)
		result = cgroup_find_container(CGROUP_ROOT, arguments->config.container,
					       &arguments->config.cgroup, err);
	if (!result && arguments->config.heap == MODE_SAMPLED)
		result = injected_install(INJECTED_SAMPLER, &arguments->config.preload, err);
	if (!result && arguments->wants_nvtx)
		result = injected_install(INJECTED_NVTX, &arguments->config.nvtx, err);
	vec_for_each(pid, &arguments->config.pids)
		result = result ?: check_pid(*pid, err);
	vec_for_each(report, &arguments->reports)
		result = result ?: check_writable(report->path, err);
	return result ?: output_create(capture, arguments->config.output_path, 0600, err);
}

static void print_summary(const struct profile *profile, const char *path)
{
	struct error ignored;

	fputc('\n', stderr);
	text_format.write(stderr, profile, &(struct report_options){}, &ignored);
	fputc('\n', stderr);
	cli_say("wrote %s; see more with `opscope report %s --top 30`", path, path);
}

static int write_reports(struct arguments *arguments, const struct output *capture,
			 struct error *err)
{
	scoped(file) FILE *file = fdopen(dup(capture->fd), "r");
	scoped(profile) struct profile profile = {};
	struct profile_options wanted = { .suppressions = &arguments->suppressions };
	int result;

	if (arguments->config.quiet && !arguments->reports.count)
		return 0;
	vec_for_each(report, &arguments->reports)
		wanted.wants_timeline |= report->format->wants_timeline;
	rewind(file);
	result = profile_load(&profile, file, capture->path, wanted, err);
	if (result)
		return result;
	vec_for_each(report, &arguments->reports)
		result = write_report(report, &profile, err) ?: result;
	if (!arguments->config.quiet)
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
	int failure = arguments->config.command ? EXIT_OPSCOPE_FAILED : EXIT_FAILURE, exit_code;
	scoped(output) struct output capture = {};
	struct session session = { .config = &arguments->config, .capture = &capture };
	struct error err = {};
	int result = prepare(arguments, &capture, &err);

	if (result) {
		cli_say("%s", err.text);
		return failure;
	}
	result = session_record(&session, &err);
	if (!result && session.has_capture) {
		result = write_reports(arguments, &capture, &err);
		warn_of_unmatched(&arguments->config);
	}
	if (*err.text)
		cli_say("%s", err.text);
	exit_code = session_finish(&session);
	return result ? failure : exit_code;
}

int record_main(int argc, char **argv)
{
	struct arguments arguments = { .config = { .output_path = DEFAULT_CAPTURE,
						   .large_bytes = DEFAULT_LARGE_BYTES,
						   .budget_percent = DEFAULT_BUDGET_PERCENT } };
	int exit_code;

	argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &arguments);
	exit_code = record(&arguments);
	vec_for_each(selector, &arguments.config.selectors)
		selector_cleanup(selector);
	vec_free(&arguments.reports);
	vec_free(&arguments.config.selectors);
	vec_free(&arguments.config.pids);
	vec_free(&arguments.config.without);
	free(arguments.config.cgroup);
	free(arguments.config.preload);
	free(arguments.config.nvtx);
	suppressions_cleanup(&arguments.suppressions);
	return exit_code;
}
