/* opscope agent */
#include "agent/agent.h"

#include <fnmatch.h>

#include "agent/rotation.h"
#include "cli/recording.h"
#include "record/launch.h"

#define DEFAULT_LISTEN "127.0.0.1:9753"
#define MAX_LABELS 20
#define MAX_KEPT_CAPTURES 5000

enum key {
	KEY_PERIOD = 512,
	KEY_KEEP,
	KEY_MAX_DISK,
	KEY_MAX_MEMORY,
	KEY_LISTEN,
	KEY_PUSH,
	KEY_SERVICE,
	KEY_LABEL,
	KEY_TENANT,
	KEY_USER,
	KEY_TOKEN_FILE,
	KEY_CA_FILE,
	KEY_AS_RECORDER,
	KEY_AS_FIRST_RECORDER,
};

struct arguments {
	struct recording_options recording;
	struct agent_settings settings;
	bool is_recorder;
	const char *pids; /* for the recorder, or NULL */
};

static const struct argp_option options[] = {
	{ .doc = "Captures:" },
	{ "output", 'o', "DIR", 0, "Where they go (opscope-agent)" },
	{ "period", KEY_PERIOD, "DURATION", 0, "The length of each (15s)" },
	{ "keep", KEY_KEEP, "DURATION", 0, "How far back they go (10m)" },
	{ "max-disk", KEY_MAX_DISK, "SIZE", 0, "For all of them, saved ones too (1G)" },
	{ "max-memory", KEY_MAX_MEMORY, "SIZE", 0,
	  "Replace the recorder when it has grown past this (512M)" },
	{ .doc = "Exports:" },
	{ "listen", KEY_LISTEN, "[HOST:]PORT", 0,
	  "Serve Prometheus metrics here, or off (" DEFAULT_LISTEN ")" },
	{ "push", KEY_PUSH, "URL", 0, "Push profiles to this Pyroscope" },
	{ "service", KEY_SERVICE, "NAME", 0,
	  "Their service_name; by default the pod, container or host" },
	{ "label", KEY_LABEL, "NAME=VALUE", 0, "Give them this label too; repeatable" },
	{ "tenant", KEY_TENANT, "ID", 0, "For X-Scope-OrgID" },
	{ "token-file", KEY_TOKEN_FILE, "FILE", 0, "Send the bearer token that this holds" },
	{ "user", KEY_USER, "NAME", 0, "Send the token as this user's password" },
	{ "ca-file", KEY_CA_FILE, "FILE", 0, "Verify the server by these certificates" },
	{ AGENT_RECORDER_OPTION, KEY_AS_RECORDER, "PIDS", OPTION_HIDDEN | OPTION_ARG_OPTIONAL },
	{ AGENT_FIRST_RECORDER_OPTION, KEY_AS_FIRST_RECORDER, "PID", OPTION_HIDDEN },
	{},
};

static void check_arguments(const struct arguments *arguments)
{
	const struct agent_settings *settings = &arguments->settings;
	const struct push_settings *push = &settings->push;

	if (settings->period_ns < NS_PER_S ||
	    settings->keep_ns / settings->period_ns > MAX_KEPT_CAPTURES)
		cli_usage_error("--period is at least 1s, and --keep at most %d times as long; "
				"give a longer --period",
				MAX_KEPT_CAPTURES);
	if (!push->url && (push->service || push->tenant || push->token_path || push->ca_path ||
			   push->labels.count))
		cli_usage_error("--service, --label, --tenant, --token-file and --ca-file are for "
				"pushes; add --push");
	if (push->user && !push->token_path)
		cli_usage_error("--user needs a password; add --token-file");
	if (arguments->recording.config.delay_ns)
		cli_usage_error("an agent has no --delay; start it later");
}

/* NULL for "off". Port 0 is any that is free. */
static const char *read_listen(const char *text)
{
	const char *port = strrchr(text, ':') ? strrchr(text, ':') + 1 : text;

	if (strcasecmp(text, "off") == 0)
		return NULL;
	if (strcmp(port, "0") != 0)
		cli_count("--listen, for its port,", port, UINT16_MAX);
	return text;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct agent_settings *settings = &arguments->settings;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->recording;
		break;
	case 'o':
		settings->directory = text;
		break;
	case KEY_PERIOD:
		settings->period_ns = cli_duration_ns("--period", text);
		break;
	case KEY_KEEP:
		settings->keep_ns = cli_duration_ns("--keep", text);
		break;
	case KEY_MAX_DISK:
		settings->max_disk_bytes = cli_bytes("--max-disk", text, 1 << 20);
		break;
	case KEY_MAX_MEMORY:
		settings->max_memory_bytes = cli_bytes("--max-memory", text, 1 << 20);
		break;
	case KEY_LISTEN:
		settings->listen = read_listen(text);
		break;
	case KEY_PUSH:
		settings->push.url = text;
		break;
	case KEY_SERVICE:
		settings->push.service = *text ? text : NULL;
		break;
	case KEY_LABEL:
		if (fnmatch("[A-Za-z]*([A-Za-z0-9_])=?*", text, FNM_EXTMATCH) != 0 ||
		    settings->push.labels.count == MAX_LABELS)
			cli_usage_error("--label takes NAME=VALUE, with letters, digits and _ in "
					"the name, up to %d times; not '%s'",
					MAX_LABELS, text);
		vec_push(&settings->push.labels, text);
		break;
	case KEY_TENANT:
		settings->push.tenant = text;
		break;
	case KEY_USER:
		settings->push.user = text;
		break;
	case KEY_TOKEN_FILE:
		settings->push.token_path = text;
		break;
	case KEY_CA_FILE:
		settings->push.ca_path = text;
		break;
	case KEY_AS_RECORDER:
	case KEY_AS_FIRST_RECORDER:
		arguments->recording.config.is_pid_launcher = key == KEY_AS_FIRST_RECORDER;
		arguments->is_recorder = true;
		arguments->pids = text;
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
	RECORDING_TARGETS,
	"Records without end, in bounded memory and disk. It keeps the latest captures, saves them "
	"on SIGUSR1 or an OOM kill, serves Prometheus metrics, and pushes to Pyroscope. "
	"Its defaults are -F 99 --budget 1 --heap off. Needs root."
	"\vExamples:\n"
	"  sudo opscope agent -a --push http://127.0.0.1:4040\n"
	"  opscope report opscope-agent -o latest.html",
	(const struct argp_child[]){ { &recording_parser, .group = 1 }, {} },
};

/* The agent runs the command, keeps the duration, and has checked that the pids were not reused. */
static int serve_as_recorder(struct arguments *arguments, struct error *err)
{
	struct config *config = &arguments->recording.config;

	config->agent_command = config->command;
	config->command = NULL;
	config->duration_ns = config->pids.count = 0;
	config->quiet = true;
	if (recording_prepare(&arguments->recording, err) != 0)
		return EXIT_FAILURE;
	if (arguments->pids)
		cli_pids("-p", arguments->pids, &config->pids);
	return rotation_record(config, &arguments->settings, err);
}

int agent_main(int argc, char **argv)
{
	struct arguments arguments = { RECORDING_DEFAULTS,
				       { "opscope-agent", 15 * NS_PER_S, 600 * NS_PER_S, 1 << 30,
					 512 << 20, DEFAULT_LISTEN } };
	struct config *config = &arguments.recording.config;
	char **untouched = dupargv(argv);
	struct error err = {};
	int status;

	config->rate_hz = 99;
	config->budget_percent = 1;
	config->heap = MODE_OFF;
	argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &arguments);
	if (arguments.is_recorder)
		status = serve_as_recorder(&arguments, &err);
	else
		status = recording_prepare(&arguments.recording, &err)
				 ?: agent_run(config, &arguments.settings, untouched + 1, cli_say,
					      &err);
	if (*err.text)
		cli_say("%s", err.text);
	if (status < 0)
		status = config->command ? EXIT_OPSCOPE_FAILED : EXIT_FAILURE;
	recording_options_cleanup(&arguments.recording);
	vec_free(&arguments.settings.push.labels);
	freeargv(untouched);
	return status;
}
