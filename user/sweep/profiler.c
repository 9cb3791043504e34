#include "sweep/profiler.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "analysis/findings/findings.h"
#include "analysis/recordings/merge.h"
#include "base/place.h"
#include "report/json_value.h"
#include "sweep/scaling.h"

#define POLL_NS (10 * NS_PER_MS)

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

struct wanted {
	const char *capture;
	const struct plan *plan;
};

/* Prints, as a JSON object, what the cell's result is to gain; or nothing, unless the capture is
 * whole. */
static void print_results(FILE *out, const void *context)
{
	const struct wanted *wanted = context;
	scoped(profile) struct profile profile = {};
	scoped(findings) finding_vec findings = {};
	scoped(json) cJSON *results = cJSON_CreateObject();
	scoped(memory) char *text = NULL;

	if (profile_load(&profile, stdin, wanted->capture, (struct profile_options){},
			 &(struct error){}) != 0 ||
	    !profile_is_complete(&profile))
		return;
	findings = findings_of(&profile);
	if (findings.count) {
		result_set_text(results, "finding", finding_rules[findings.items->type].name);
		result_set_text(results, "detail", findings.items->summary);
	}
	cJSON_AddItemToObject(results, "path", scaling_parts_of(&profile, wanted->plan));
	text = cJSON_PrintUnformatted(results);
	fputs(text, out);
}

void profiler_finish(struct sweep_host *host, pid_t profiler, const char *capture, cJSON *result)
{
	static const char *const keys[] = { "finding", "detail", "path" };
	scoped(memory) char *text = NULL;
	scoped(json) cJSON *results = NULL;
	scoped(file) FILE *file = NULL;

	if (profiler > 0 && kill(profiler, SIGTERM) == 0)
		waitpid(profiler, NULL, 0);
	if (host->stop_signal || *result_text(result, "profile_status"))
		return;
	if (capture_open_own(capture, &file, &(struct error){}) == 0)
		text = owner_render(print_results, &(struct wanted){ capture, host->plan },
				    fileno(file), signals_fd(host->signals));
	results = cJSON_Parse(text);
	if (!results) {
		/* Takes note of the signal, if one has cut the analysis short. */
		sweep_host_wait(host, -1, 0);
		result_set_text(result, "profile_status", "failed");
		result_set_text(result, "detail",
				"it could not be profiled to its end; see its log");
	}
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		cJSON_AddItemToObject(result, keys[i],
				      cJSON_DetachItemFromObjectCaseSensitive(results, keys[i]));
}
