#include "sweep/profiler.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define POLL_NS (10 * NS_PER_MS)

pid_t profiler_start(const struct box *box, const char *capture, int log)
{
	bool is_container = box->site->plan->engine;
	scoped(memory) char *target = is_container ? concat("--cgroup=", box->site->cgroup, NULL)
						   : string_printf("--pid=%d", box->pid);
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
	while (pid > 0 && access(capture, F_OK) != 0 && !box->site->stop_signal &&
	       waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid)
		site_wait(box->site, -1, now_ns() + POLL_NS);
	return pid;
}

void profiler_finish(pid_t profiler, const char *capture, cJSON *result)
{
	scoped(profile) struct profile profile = {};
	struct error err;

	if (profiler > 0 && kill(profiler, SIGTERM) == 0)
		waitpid(profiler, NULL, 0);
	if (profile_load_path(&profile, capture, (struct profile_options){}, &err) != 0) {
		result_set_text(result, "detail", "it could not be profiled; its log says why");
	} else if (profile.findings.count) {
		result_set_text(result, "finding",
				finding_rules[profile.findings.items[0].type].name);
		result_set_text(result, "detail", profile.findings.items[0].summary);
	}
}
