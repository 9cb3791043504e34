/* opscope view */
#include <signal.h>
#include <spawn.h>

#include "base/owner.h"
#include "cli/reading.h"
#include "view/server.h"

enum key {
	KEY_PORT = 512,
	KEY_NO_BROWSER,
};

struct arguments {
	const char *capture_path;
	uint16_t port;
	bool without_browser;
	struct reading_options *options;
};

static const struct argp_option view_options[] = {
	{ "port", KEY_PORT, "PORT", 0,
	  "Listen here, on 127.0.0.1; by default on any that is free" },
	{ "no-browser", KEY_NO_BROWSER, NULL, 0, "Only print the address" },
	{},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct arguments *arguments = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = arguments->options;
	else if (key == KEY_PORT)
		arguments->port = cli_count("--port", text, UINT16_MAX);
	else if (key == KEY_NO_BROWSER)
		arguments->without_browser = true;
	else if (key == ARGP_KEY_ARG && !arguments->capture_path)
		arguments->capture_path = text;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp parser = {
	view_options,
	parse_option,
	"[CAPTURE]",
	"Opens the HTML report of a capture, " DEFAULT_CAPTURE
	" by default, in a browser, with a button that hands its timeline to Perfetto. The page "
	"follows a capture that is still growing. Ctrl-C stops."
	"\vFrom another machine, forward the port: ssh -L PORT:127.0.0.1:PORT HOST",
	(const struct argp_child[]){ { &selection_parser, .group = 1 }, {} },
};

/* sudo drops XDG_RUNTIME_DIR, by which a browser finds the desktop's sockets. */
static void find_session(void)
{
	scoped(memory) char *directory = string_printf("/run/user/%u", getuid());

	if (access(directory, W_OK) == 0)
		setenv("XDG_RUNTIME_DIR", directory, false);
}

static bool open_browser(const char *address)
{
	const char *browser =
		getenv("BROWSER")
			?: (getenv("DISPLAY") || getenv("WAYLAND_DISPLAY") ? "xdg-open" : "");
	pid_t pid;

	return *browser &&
	       posix_spawnp(&pid, browser, NULL, NULL,
			    (char *[]){ (char *)browser, (char *)address, NULL }, environ) == 0;
}

static int open_capture(struct server *server, const struct reading_options *options,
			struct error *err)
{
	scoped(profile) struct profile profile = {};
	int result = capture_files_add(&server->files, server->capture_path, err);

	owner_drop_root();
	find_session();
	return result ?: reading_load(&profile, &server->files, options, err);
}

/* There is nothing to save, so it need not wait for a page that is being rendered. */
static void stop(int signal)
{
	_exit(EXIT_SUCCESS);
}

int view_main(int argc, char **argv)
{
	scoped(reading_options) struct reading_options options = READING_DEFAULTS;
	struct arguments arguments = { .options = &options };
	scoped(server) struct server server = {};
	struct error err;
	bool has_browser;

	argp_parse(&parser, argc, argv, 0, NULL, &arguments);
	server = (struct server){ arguments.capture_path ?: DEFAULT_CAPTURE, options.profile,
				  options.report };
	signal(SIGINT, stop);
	signal(SIGTERM, stop);
	if (open_capture(&server, &options, &err) != 0 ||
	    server_start(&server, arguments.port, &err) != 0) {
		cli_say("%s", err.text);
		return EXIT_FAILURE;
	}
	has_browser = !arguments.without_browser && open_browser(server.ticket_address);
	cli_say("%s; Ctrl-C stops", has_browser ? "the report is opening in your browser"
						: "open this address in a browser");
	puts(server.address);
	fflush(stdout);
	for (;;)
		pause();
}
