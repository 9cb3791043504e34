#include "record/launch.h"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/owner.h"
#include "base/secrets.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/util.h"
#include "device_ring.h"

/* execvp blames permissions if any directory of PATH is closed to us, though none has the file. */
static bool is_missing(const char *program, int failure)
{
	scoped(memory) char *list = xstrdup(getenv("PATH") ?: "");

	if (failure != EACCES || strchr(program, '/'))
		return failure == ENOENT;
	for (char *rest = list, *directory; (directory = strsep(&rest, ":"));) {
		scoped(memory) char *path =
			string_printf("%s/%s", *directory ? directory : ".", program);

		if (access(path, F_OK) == 0)
			return false;
	}
	return true;
}

static int explain_failure(const char *program, int failure)
{
	scoped(memory) char *masked = secrets_mask_message(program);
	scoped(memory) char *name = text_printable(masked, PATH_MAX);

	if (!is_missing(program, failure)) {
		fprintf(stderr,
			"opscope: cannot run %s: %s; check that it is a program that %s may "
			"execute\n",
			name, strerror(failure), getuid() ? "the user who ran sudo" : "root");
		return EXIT_CANNOT_RUN;
	}
	if (strchr(program, '/') && access(program, F_OK) == 0)
		fprintf(stderr,
			"opscope: cannot run %s: its interpreter is missing; check its first "
			"line\n",
			name);
	else
		fprintf(stderr, "opscope: cannot run %s: not found; %s\n", name,
			strchr(program, '/') ? "check the path"
					     : "give its path, or keep your PATH with "
					       "`sudo env PATH=\"$PATH\" opscope ...`");
	return EXIT_NOT_FOUND;
}

static int run_child(int gate, const struct config *config)
{
	char go;

	if (!config->as_root && !owner_become()) {
		fprintf(stderr, "opscope: cannot become user %u: %m; pass --as-root\n",
			owner_of_sudo()->uid);
		return EXIT_OPSCOPE_FAILED;
	}
	if (read(gate, &go, 1) != 1)
		return EXIT_OPSCOPE_FAILED;
	if (config->preload)
		setenv("LD_PRELOAD",
		       concat(config->preload, getenv("LD_PRELOAD") ? ":" : NULL,
			      getenv("LD_PRELOAD"), NULL),
		       true);
	if (config->nvtx)
		setenv("NVTX_INJECTION64_PATH", config->nvtx, true);
	if (config->device_library)
		setenv(DEVICE_LIBRARY_VARIABLE, config->device_library, true);
	if (config->device_library && !config->delay_ns)
		setenv(DEVICE_RECORDER_VARIABLE, string_printf("%d", getppid()), true);
	execvp(config->command[0], config->command);
	return explain_failure(config->command[0], errno);
}

int launch_fork(struct launch *launch, const struct config *config, struct error *err)
{
	int gate;
	pid_t pid = spawn_with_socket(SOCK_STREAM, &gate, err);

	if (pid < 0)
		return pid;
	if (pid == 0)
		_exit(run_child(gate, config));
	*launch = (struct launch){ pid, (int)syscall(SYS_pidfd_open, pid, 0), gate };
	return 0;
}

void launch_release(struct launch *launch)
{
	send(launch->gate, "", 1, MSG_NOSIGNAL);
	close(fd_take(&launch->gate));
}

bool launch_wait(struct launch *launch, int timeout_ms)
{
	int status;

	if (launch->has_ended ||
	    poll(&(struct pollfd){ launch->pidfd, POLLIN }, 1, timeout_ms) <= 0 ||
	    waitpid(launch->pid, &status, 0) < 0)
		return launch->has_ended;
	launch->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	launch->exit_code = launch->signal ? EXIT_BY_SIGNAL + launch->signal : WEXITSTATUS(status);
	return launch->has_ended = true;
}

void launch_cleanup(struct launch *launch)
{
	if (!launch->pid)
		return;
	if (launch->gate >= 0) {
		close(launch->gate);
		launch_wait(launch, -1);
	}
	close(launch->pidfd);
	launch->pid = 0;
}
