#include "agent/agent.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "agent/endpoint.h"
#include "agent/followed.h"
#include "agent/pusher.h"
#include "agent/pyroscope.h"
#include "agent/rotation.h"
#include "analysis/recordings/merge.h"
#include "base/owner.h"
#include "base/proc.h"
#include "base/signals.h"
#include "record/launch.h"
#include "report/report.h"

#define WAKE_MS 500
#define RESTART_NS (3 * NS_PER_S)
#define LAST_PUSHES_NS (3 * NS_PER_S)
#define REPORT_ROWS 15

struct agent {
	const struct config *config;
	const struct agent_settings *settings;
	char *const *arguments;
	agent_logger *say;
	struct launch launch;
	struct metrics metrics;
	struct endpoint endpoint;
	struct pusher pusher;
	struct signals *signals;
	int news[2]; /* a pipe of struct rotation_news, from the recorder */

	pid_t recorder; /* or 0 */
	uint64_t restart_ns;
	id_vec pids;		/* that the next recorder is to follow */
	uint64_t known_unix_ns; /* when those were last seen */
	bool has_recorded;
	bool had_oom_kill;
	uint64_t end_ns;
	bool is_stopping;
	int stop_signal;
};

static bool follows_pids(const struct agent *agent)
{
	return agent->config->command || agent->config->pids.count;
}

/* NULL if no target is left. A process that began after its pid was last seen has reused it. */
static char *recorder_option(const struct agent *agent)
{
	const struct owner *owner = owner_of_sudo();
	char *option = NULL;

	if (agent->launch.pid && !agent->has_recorded)
		return string_printf("--" AGENT_FIRST_RECORDER_OPTION "=%d", agent->launch.pid);
	vec_for_each(pid, &agent->pids) {
		scoped(memory) char *text = string_printf("%u,", *pid);
		struct proc_stat stat;

		if (owner && (pid_t)*pid != agent->launch.pid &&
		    !followed_is_allowed((pid_t)*pid, &agent->config->pids, owner->uid))
			continue;
		if (proc_read_stat((pid_t)*pid, (pid_t)*pid, &stat) &&
		    stat.start_unix_ns <= agent->known_unix_ns && proc_live_thread((pid_t)*pid))
			option = reconcat(option, option ?: "--" AGENT_RECORDER_OPTION "=", text,
					  NULL);
	}
	return follows_pids(agent) ? option : xstrdup("--" AGENT_RECORDER_OPTION);
}

static void start_recorder(struct agent *agent)
{
	scoped(memory) char *option = recorder_option(agent);
	scoped(vec) vec(const char *) words = {};
	posix_spawn_file_actions_t actions;

	if (!option)
		agent->is_stopping = true;
	if (agent->is_stopping)
		return;
	vec_append(&words, ((const char *[]){ "opscope", "agent", option }), 3);
	for (char *const *word = agent->arguments; *vec_push(&words, *word); word++)
		;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, agent->news[1], ROTATION_NEWS_FD);
	if (posix_spawn(&agent->recorder, "/proc/self/exe", &actions, NULL, (char **)words.items,
			environ) != 0)
		agent->recorder = 0;
	posix_spawn_file_actions_destroy(&actions);
	agent->restart_ns = now_ns() + RESTART_NS;
}

static void take_profile(void *context, const struct profile *profile,
			 const struct container_labels *container)
{
	struct agent *agent = context;
	scoped(vec) request_vec requests = {};

	if (agent->settings->push.url)
		requests = pyroscope_requests(profile, container, &agent->settings->push);
	metrics_add_profile(&agent->metrics, profile, container);
	vec_for_each(request, &requests)
		pusher_add(&agent->pusher, *request);
	if (!*container->id)
		agent->pids.count = 0;
	agent->known_unix_ns = profile->start_unix_ns + profile->duration_ns;
	vec_for_each(process, &profile->tasks.processes) {
		agent->had_oom_kill |= (*process)->is_oom_killed;
		if (!(*process)->has_ended && follows_pids(agent))
			vec_push(&agent->pids, (*process)->pid);
	}
}

static void write_report(FILE *out, const void *path)
{
	scoped(profile) struct profile profile = {};
	struct error err;

	if (profile_load(&profile, stdin, path, (struct profile_options){}, &err) == 0)
		report_write(out, &text_format, &profile, &(struct report_options){ REPORT_ROWS },
			     &err);
}

static char *render_report(const char *path)
{
	scoped(file) FILE *file = NULL;

	if (capture_open_own(path, &file, &(struct error){}) != 0)
		return NULL;
	return owner_render(write_report, path, fileno(file), -1);
}

static void save(struct agent *agent, const char *path, const char *reason)
{
	scoped(memory) char *report = render_report(path);
	scoped(memory) char *folder = NULL;
	struct error err;

	if (store_save(agent->settings, lbasename(path), reason, report ?: "", &folder, &err) !=
	    0) {
		agent->say("%s", err.text);
		return;
	}
	metrics_note(&agent->metrics, FAMILY_SAVES, 1);
	agent->say("saved the latest captures in %s", folder);
}

static void take_capture(struct agent *agent, const struct rotation_news *news)
{
	scoped(memory) char *path =
		concat(agent->settings->directory, "/", news->finished.text, NULL);
	struct error err;

	agent->had_oom_kill = false;
	metrics_begin_capture(&agent->metrics);
	if (by_container_read(path, take_profile, agent, &err) != 0) {
		metrics_note(&agent->metrics, FAMILY_UNREAD, 1);
		agent->say("%s", err.text);
	}
	if (agent->had_oom_kill || news->was_asked)
		save(agent, path, agent->had_oom_kill ? "oom" : "signal");
	metrics_note(&agent->metrics, FAMILY_DISK, (double)store_prune(agent->settings));
	malloc_trim(0);
}

static void take_start(struct agent *agent)
{
	metrics_note(&agent->metrics, FAMILY_RECORDING, 1);
	if (agent->has_recorded)
		return;
	agent->has_recorded = true;
	if (agent->config->duration_ns)
		agent->end_ns = now_ns() + agent->config->duration_ns;
	agent->say("recording into %s, which `kill -USR1 %d` saves%s%s", agent->settings->directory,
		   getpid(), agent->endpoint.daemon ? "; metrics are at " : "",
		   agent->endpoint.address);
	if (agent->launch.pid)
		launch_release(&agent->launch);
}

static void stop(struct agent *agent)
{
	if (agent->recorder && !agent->is_stopping) {
		kill(agent->recorder, SIGTERM);
		kill(agent->recorder, SIGCONT);
	}
	agent->is_stopping = true;
}

static void take_signals(struct agent *agent)
{
	for (struct signalfd_siginfo info; signals_next(agent->signals, &info);) {
		if (info.ssi_signo == SIGUSR1 && agent->recorder) {
			kill(agent->recorder, SIGUSR1);
		} else if (info.ssi_signo == SIGUSR1) {
			agent->say("nothing was saved, as the recorder is being replaced; send it "
				   "again");
		} else if (info.ssi_signo != SIGCHLD) {
			agent->stop_signal = (int)info.ssi_signo;
			stop(agent);
		}
	}
}

static void check_recorder(struct agent *agent)
{
	int status = 0;
	bool has_ended = agent->recorder && waitpid(agent->recorder, &status, WNOHANG) > 0;

	for (struct rotation_news news;
	     read(agent->news[0], &news, sizeof(news)) == sizeof(news);) {
		if (*news.finished.text)
			take_capture(agent, &news);
		else
			take_start(agent);
	}
	if (has_ended) {
		agent->recorder = 0;
		agent->is_stopping |= !status || !agent->has_recorded;
		metrics_note(&agent->metrics, FAMILY_RECORDING, 0);
		metrics_note(&agent->metrics, FAMILY_RESTARTS, 1);
	}
	if (has_ended && WIFSIGNALED(status)) {
		agent->say("the recorder died of signal %d, and its last capture is not exported",
			   WTERMSIG(status));
		metrics_note(&agent->metrics, FAMILY_UNREAD, 1);
	}
	if (!agent->recorder && now_ns() >= agent->restart_ns)
		start_recorder(agent);
}

static void wait_for_work(struct agent *agent)
{
	struct curl_waitfd fds[] = { { signals_fd(agent->signals), CURL_WAIT_POLLIN },
				     { agent->news[0], CURL_WAIT_POLLIN },
				     { agent->endpoint.fd, CURL_WAIT_POLLIN } };
	struct error news;

	curl_multi_poll(agent->pusher.multi, fds, ARRAY_SIZE(fds),
			endpoint_serve(&agent->endpoint, WAKE_MS), NULL);
	take_signals(agent);
	if (pusher_work(&agent->pusher, &news))
		agent->say("%s", news.text);
}

static int supervise(struct agent *agent, struct error *err)
{
	for (enum family family = FAMILY_RECORDING; family <= FAMILY_SAVES; family++)
		metrics_note(&agent->metrics, family, 0);
	for (start_recorder(agent); agent->recorder || !agent->is_stopping; check_recorder(agent)) {
		wait_for_work(agent);
		if (now_ns() > agent->end_ns ||
		    (agent->launch.pid && launch_wait(&agent->launch, 0)))
			stop(agent);
	}
	for (uint64_t end_ns = now_ns() + LAST_PUSHES_NS;
	     agent->pusher.bodies.count && now_ns() < end_ns;)
		wait_for_work(agent);
	if (agent->pusher.drops + agent->pusher.bodies.count)
		agent->say("%lu pushes were dropped",
			   agent->pusher.drops + agent->pusher.bodies.count);
	/* A stop during the start is a failure only if it keeps a command from running. */
	if (!agent->has_recorded && (!agent->stop_signal || agent->launch.pid))
		return error_set(err, -ECHILD, "the agent ended before it had recorded anything");
	while (agent->launch.pid && !launch_wait(&agent->launch, WAKE_MS) && !agent->stop_signal)
		take_signals(agent);
	if (!agent->launch.pid)
		return 0;
	return agent->launch.has_ended ? agent->launch.exit_code
				       : EXIT_BY_SIGNAL + agent->stop_signal;
}

/* The recorder inherits the mask, so a signal that comes while it starts is kept for it. */
static int open_channels(struct agent *agent, struct error *err)
{
	int result = signals_take(&agent->signals, (const int[]){ SIGUSR1, SIGCHLD, 0 }, err);

	if (result)
		return result;
	if (pipe2(agent->news, O_CLOEXEC | O_NONBLOCK) != 0)
		return error_set(err, -errno, "cannot make a pipe: %m; raise `ulimit -n`");
	return 0;
}

int agent_run(const struct config *config, const struct agent_settings *settings,
	      char *const *arguments, agent_logger *say, struct error *err)
{
	struct agent agent = { config,
			       settings,
			       arguments,
			       say,
			       .news = { -1, -1 },
			       .known_unix_ns = UINT64_MAX,
			       .end_ns = UINT64_MAX };
	int result = config->command ? launch_fork(&agent.launch, config, err) : 0;
	scoped(fd) int lock = -1;

	vec_append(&agent.pids, config->pids.items, config->pids.count);
	if (agent.launch.pid)
		vec_push(&agent.pids, agent.launch.pid);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	result = FIRST_OF(result, pusher_open(&agent.pusher, &settings->push, &agent.metrics, err),
			  endpoint_open(&agent.endpoint, settings->listen, &agent.metrics, err));
	result = FIRST_OF(result, store_open(settings, &lock, err), open_channels(&agent, err),
			  supervise(&agent, err));
	launch_cleanup(&agent.launch);
	endpoint_cleanup(&agent.endpoint);
	pusher_cleanup(&agent.pusher);
	curl_global_cleanup();
	metrics_cleanup(&agent.metrics);
	vec_free(&agent.pids);
	fd_cleanup(&agent.news[0]);
	fd_cleanup(&agent.news[1]);
	return result;
}
