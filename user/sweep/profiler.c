#include "sweep/profiler.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "analysis/findings/findings.h"
#include "analysis/recordings/merge.h"
#include "base/place.h"

#define POLL_NS (10 * NS_PER_MS)
#define UNPROFILED "it could not be profiled; its log says why"

pid_t profiler_start(const struct sandbox *sandbox, const char *capture, int log)
{
	bool is_container = sandbox->host->plan->engine;
	scoped(memory) char *target = is_container
					      ? concat("--cgroup=", sandbox->host->cgroup, NULL)
					      : string_printf("--pid=%d", sandbox->pid);
	siginfo_t ended = {};
	pid_t pid = fork();

	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(log, STDOUT_FILENO);
		dup2(log, STDERR_FILENO);
		execl("/proc/self/exe", "opscope", "record", "--quiet", "--output", capture, target,
		      NULL);
		_exit(EXIT_FAILURE);
	}
	while (pid > 0 && !place_exists(capture) && !sandbox->host->stop_signal &&
	       waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid)
		sweep_host_wait(sandbox->host, -1, now_ns() + POLL_NS);
	return pid;
}

/* Prints the name of the first finding, if there is one, and then on a second line its detail. */
static void print_finding(FILE *out, const void *capture)
{
	scoped(profile) struct profile profile = {};
	scoped(findings) finding_vec findings = {};
	struct error err;

	if (profile_load(&profile, stdin, capture, (struct profile_options){}, &err) != 0)
		fputs("\n" UNPROFILED, out);
	else
		findings = findings_of(&profile);
	if (findings.count)
		fprintf(out, "%s\n%s", finding_rules[findings.items->type].name,
			findings.items->summary);
}

void profiler_finish(struct sweep_host *host, pid_t profiler, const char *capture, cJSON *result)
{
	scoped(memory) char *lines = NULL;
	scoped(file) FILE *file = NULL;
	const char *name;
	char *detail;

	if (profiler > 0 && kill(profiler, SIGTERM) == 0)
		waitpid(profiler, NULL, 0);
	if (host->stop_signal)
		return;
	if (capture_open_own(capture, &file, &(struct error){}) == 0)
		lines = owner_render(print_finding, capture, fileno(file),
				     signals_fd(host->signals));
	detail = lines;
	if (!lines) {
		/* Takes note of the signal, if one has cut the analysis short. */
		sweep_host_wait(host, -1, 0);
		result_set_text(result, "detail", UNPROFILED);
		return;
	}
	name = strsep(&detail, "\n");
	if (*name)
		result_set_text(result, "finding", name);
	if (detail)
		result_set_text(result, "detail", detail);
}
