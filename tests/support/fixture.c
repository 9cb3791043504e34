#include "support/fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#define DEFAULT_TIMEOUT_S "300"
#define EVENTUALLY_NS (150 * NS_PER_S)

#define FORMATTED(fx, format)                             \
	({                                                \
		va_list arguments;                        \
		char *text;                               \
		va_start(arguments, format);              \
		text = string_vprintf(format, arguments); \
		va_end(arguments);                        \
		fixture_keep(fx, text);                   \
	})

static bool is_overdue(void)
{
	struct itimerval left;

	return getitimer(ITIMER_REAL, &left) == 0 && !timerisset(&left.it_value);
}

static void interrupt(int signal)
{
}

/* An alarm interrupts whatever wait a hung test is in, and the test then fails. */
int fixture_setup(void **state)
{
	struct fixture *fx = *state = xcalloc(1, sizeof(*fx));

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	alarm(strtoul(getenv("TIMEOUT_S") ?: DEFAULT_TIMEOUT_S, NULL, 10));
	snprintf(fx->directory, sizeof(fx->directory), "/tmp/opscope-test-XXXXXX");
	return !mkdtemp(fx->directory) || chmod(fx->directory, 0777) || chdir(fx->directory);
}

int timing_setup(void **state)
{
	print_message("[  TIMING  ]\n");
	return fixture_setup(state);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static void keep_captures(struct fixture *fx)
{
	run(fx,
	    "for file in *.ops *.ops.old *.json *.slots log; do [[ ! -f $file ]] || "
	    "install -D -m 644 -t \"$KEEP_CAPTURES/%s\" \"$file\"; done",
	    fx->test);
}

int fixture_teardown(void **state)
{
	struct fixture *fx = *state;

	alarm(0);
	if (getenv("KEEP_CAPTURES") && fx->test)
		keep_captures(fx);
	vec_for_each(child, &fx->children) {
		if ((*child)->pid) {
			kill(-(*child)->pid, SIGKILL);
			waitpid((*child)->pid, NULL, 0);
		}
		close((*child)->input);
		fclose((*child)->output);
		free(*child);
	}
	vec_for_each(text, &fx->texts)
		free(*text);
	vec_for_each(document, &fx->documents)
		cJSON_Delete(*document);
	nftw(fx->directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	vec_free(&fx->children);
	vec_free(&fx->texts);
	vec_free(&fx->documents);
	free(fx);
	return chdir("/");
}

const char *fixture_keep(struct fixture *fx, char *text)
{
	return *vec_push(&fx->texts, text);
}

const char *read_file(struct fixture *fx, const char *path)
{
	scoped(file) FILE *file = fopen(path, "re");
	size_t capacity = 0;
	char *text = NULL;

	if (!file)
		fail_msg("cannot read %s: %m", path);
	else if (getdelim(&text, &capacity, '\0', file) > 0)
		return fixture_keep(fx, text);
	free(text);
	return "";
}

static struct child *spawn(struct fixture *fx, const char *script)
{
	struct child *child = *vec_push(&fx->children, xcalloc(1, sizeof(*child)));
	int input[2], output[2];

	assert_int_equal(pipe2(input, O_CLOEXEC) | pipe2(output, O_CLOEXEC), 0);
	child->pid = fork();
	if (child->pid == 0) {
		setpgid(0, 0);
		signal(SIGINT, SIG_DFL); /* which a shell's background jobs ignore */
		dup2(input[0], STDIN_FILENO);
		dup2(output[1], STDOUT_FILENO);
		execl("/bin/bash", "bash", "-o", "pipefail", "-c", script, NULL);
		_exit(127);
	}
	/* Here too, or a quick test could end before its child has a group to be killed by. */
	setpgid(child->pid, child->pid);
	close(input[0]);
	close(output[1]);
	child->input = input[1];
	child->output = fdopen(output[0], "r");
	return child;
}

int child_wait(struct child *child)
{
	int status = 0;

	if (waitpid(child->pid, &status, 0) < 0)
		fail_msg("process %d did not end in time", child->pid);
	child->pid = 0;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int child_stop(struct child *child, int signal)
{
	assert_true(child->pid > 0);
	kill(child->pid, signal);
	return child_wait(child);
}

const char *child_await(struct fixture *fx, struct child *child, const char *word)
{
	char line[4096];

	while (fgets(line, sizeof(line), child->output)) {
		if (starts_with(line, word))
			return fixture_keep(fx, xstrdup(line + strlen(word)));
	}
	fail_msg("process %d never printed '%s'", child->pid, word);
	return "";
}

void child_proceed(const struct child *child)
{
	assert_int_equal(write(child->input, "\n", 1), 1);
}

int run(struct fixture *fx, const char *format, ...)
{
	const char *command = FORMATTED(fx, format);
	struct child *child = spawn(
		fx, fixture_keep(fx, concat("exec </dev/null >.out 2>.err\n", command, NULL)));
	int status = child_wait(child);

	close(child->input);
	fclose(child->output);
	free(fx->children.items[--fx->children.count]);
	fx->out = read_file(fx, ".out");
	fx->err = read_file(fx, ".err");
	return status;
}

const char *must(struct fixture *fx, const char *format, ...)
{
	const char *command = FORMATTED(fx, format);
	int status = run(fx, "%s", command);

	if (status)
		fail_msg("`%s` exited with %d:\n%s%s", command, status, fx->err, fx->out);
	return fx->out;
}

struct child *start(struct fixture *fx, const char *format, ...)
{
	return spawn(fx, fixture_keep(fx, concat("exec ", FORMATTED(fx, format), NULL)));
}

void eventually(struct fixture *fx, const char *format, ...)
{
	const char *command = FORMATTED(fx, format);

	for (uint64_t end_ns = now_ns() + EVENTUALLY_NS; run(fx, "%s", command) != 0;
	     usleep(20000)) {
		if (now_ns() > end_ns || is_overdue())
			fail_msg("`%s` never came true:\n%s", command, fx->err);
	}
}

/* The capture gets its name once every source has started. */
struct child *start_recording(struct fixture *fx, const char *format, ...)
{
	struct child *recorder;

	unlink("opscope.ops");
	recorder = start(fx, "opscope record -q --report r.json %s", FORMATTED(fx, format));
	eventually(fx, "test -e opscope.ops");
	return recorder;
}

void child_suspend(struct fixture *fx, const struct child *child)
{
	kill(child->pid, SIGSTOP);
	eventually(fx, "! grep -L 'State:.T' /proc/%d/task/*/status | grep .", child->pid);
}

void start_tmux(struct fixture *fx)
{
	start(fx, TMUX "-D");
	eventually(fx, "test -S socket");
}

void press(struct fixture *fx, const char *keys, const char *shown)
{
	must(fx, TMUX "send-keys %s", keys);
	eventually(fx, TMUX "capture-pane -p | grep -E -- '%s'", shown);
}

void assert_contains_at(const char *text, const char *part, const char *file, int line)
{
	if (strstr(text, part))
		return;
	print_error("'%s' is not in:\n%.4000s\n", part, text);
	_fail(file, line);
}

void assert_between_at(double value, double low, double high, const char *file, int line)
{
	if (value >= low && value <= high)
		return;
	print_message("[  RANGE   ] %.10g is not between %.10g and %.10g\n", value, low, high);
	_fail(file, line);
}

bool is_in_guest(void)
{
	if (access("/run/guest/job", F_OK) == 0)
		return true;
	fputs("these tests change the whole host; run them with tools/run-tests\n", stderr);
	return false;
}
