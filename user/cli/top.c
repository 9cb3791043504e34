/* opscope top */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/owner.h"
#include "cli/recording.h"
#include "live/screen.h"
#include "record/session.h"

#define PIPE_BYTES (1 << 20)

static const struct argp parser = {
	.args_doc = RECORDING_TARGETS,
	.doc = "Shows processes, operators, functions, memory and waits over the last 5 seconds. "
	       "Needs root. A command's output to the terminal is discarded, and quitting leaves "
	       "it running."
	       "\vKeys: Tab or a digit for a view, Up and Down, Enter to open a row, Esc to go "
	       "back, q to quit.",
	.children = (const struct argp_child[]){ { &recording_parser, .group = 1 }, {} },
};

/* The recorder is a process of its own, which no slow terminal can hold up. */
static int record_into(struct config *config, int stream, int messages)
{
	struct session session = { .config = config,
				   .capture = &(struct output){ stream, "the view" } };
	scoped(fd) int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct error err = {};
	int result;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (isatty(fd))
			dup2(nowhere, fd);
	}
	result = session_record(&session, &err);
	dprintf(messages, "%s", err.text);
	if (!result && config->command && !session.has_capture)
		dprintf(messages, "cannot run %s; `opscope record` says why", config->command[0]);
	else if (session.launch.pid && !launch_wait(&session.launch, 0))
		dprintf(messages, "the command is still running, as process %d",
			session.launch.pid);
	close(stream);
	session.stop_signal = SIGTERM;
	session_finish(&session);
	return result || !session.has_capture ? EXIT_FAILURE : EXIT_SUCCESS;
}

/*
 * The view gives up root, and then cannot signal the recorder. So the recorder holds the read end
 * of a pipe, and the kernel sends it SIGTERM when the view closes the other end, or dies.
 */
static void arm_lifeline(int read_end, pid_t recorder)
{
	fcntl(read_end, F_SETOWN, recorder);
	fcntl(read_end, F_SETSIG, SIGTERM);
	fcntl(read_end, F_SETFL, O_ASYNC);
	close(read_end);
}

static int watch(pid_t recorder, int fd, int lifeline, int messages)
{
	scoped(file) FILE *stream = fdopen(fd, "r");
	scoped(window) struct window window = {};
	struct error err = {}, told = {};
	int status, result = 0;

	setvbuf(stream, NULL, _IONBF, 0);
	/* If nothing comes, the recorder says why. */
	if (window_open(&window, stream, &told) == 0)
		result = screen_run(&window, &err);
	close(lifeline);
	while (fread(told.text, 1, sizeof(told.text), stream) > 0)
		;
	waitpid(recorder, &status, 0);
	told = (struct error){};
	if (pread(messages, told.text, sizeof(told.text) - 1, 0) > 0)
		cli_say("%s", told.text);
	if (result)
		cli_say("%s", err.text);
	return result || status ? EXIT_FAILURE : EXIT_SUCCESS;
}

int top_main(int argc, char **argv)
{
	scoped(recording_options) struct recording_options options = RECORDING_DEFAULTS;
	scoped(fd) int messages = memfd_create("messages", MFD_CLOEXEC);
	struct error err;
	pid_t recorder;
	int ends[2], lifeline[2];

	argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &options);
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		cli_usage_error("top needs a terminal; from a script, use `opscope record -d 5s`");
	options.config.quiet = true;
	if (recording_prepare(&options, &err) != 0) {
		cli_say("%s", err.text);
		return EXIT_FAILURE;
	}
	recorder = pipe2(ends, O_CLOEXEC) == 0 && pipe2(lifeline, O_CLOEXEC) == 0 ? fork() : -1;
	if (recorder < 0) {
		cli_say("cannot start the recorder: %m; raise `ulimit -u` and `ulimit -n`");
		return EXIT_FAILURE;
	}
	close(ends[recorder ? 1 : 0]);
	if (recorder == 0) {
		close(lifeline[1]);
		_exit(record_into(&options.config, ends[1], messages));
	}
	fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
	arm_lifeline(lifeline[0], recorder);
	owner_drop_root();
	return watch(recorder, ends[0], lifeline[1], messages);
}
