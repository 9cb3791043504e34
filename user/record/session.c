#include "record/session.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/text.h"
#include "record/progress.h"
#include "record/recorder.h"
#include "record/targets.h"

#define FLUSH_NS NS_PER_S
#define RECORDING_NICENESS (-10)
/* How long a command has to die of the signal that stopped us, for its status to be recorded. */
#define TERMINAL_GRACE_MS 1000
#define GROUP_GRACE_MS 250

struct run {
	struct session *session;
	struct recorder recorder;
	struct progress progress;
	int grace_ms;
};

/* The terminal sends its signals to the command too. Anyone else may have meant only us. */
static bool was_signalled(struct run *run)
{
	struct signalfd_siginfo info;

	if (!signals_next(run->session->signals, &info))
		return false;
	run->grace_ms = info.ssi_code == SI_KERNEL ? TERMINAL_GRACE_MS : GROUP_GRACE_MS;
	if (info.ssi_code != SI_KERNEL)
		run->session->stop_signal = (int)info.ssi_signo;
	return true;
}

/* Handles what happens until then. Returns false if the session is over first. */
static bool wait_until(struct run *run, uint64_t time_ns)
{
	struct launch *launch = &run->session->launch;
	struct recorder *recorder = &run->recorder;
	struct pollfd fds[] = {
		{ signals_fd(run->session->signals), POLLIN },
		{ recorder->drain.arrivals, POLLIN },
		{ recorder->hold.queue.arrivals, POLLIN },
		{ recorder->is_active && !recorder->has_lost_keeper
			  ? recorder->services.keeper.socket
			  : -1,
		  POLLRDHUP },
		{ launch->pid ? launch->pidfd : -1, POLLIN },
	};

	do {
		uint64_t due_ns = MIN(recorder->wake_ns, recorder->governor.due_ns);
		uint64_t next_ns = recorder->is_active ? MIN(time_ns, due_ns) : time_ns;
		uint64_t left_ns = next_ns - MIN(now_ns(), next_ns);

		poll(fds, ARRAY_SIZE(fds), (int)howmany(MIN(left_ns, TICK_NS), NS_PER_MS));
		if (was_signalled(run) ||
		    (launch->pid ? launch_wait(launch, 0) : targets_have_ended(recorder)))
			return false;
		recorder_poll(recorder);
	} while (now_ns() < time_ns);
	return true;
}

static void show_progress(struct run *run, uint64_t time_ns)
{
	const struct capture_writer *capture = &run->recorder.services.capture;
	size_t count = table_count(&run->recorder.context.processes);
	scoped(memory) char *line = string_printf(
		"opscope: recording %zu process%s for %lu s, %s written; Ctrl-C stops", count,
		count == 1 ? "" : "es", (unsigned long)((time_ns - capture->origin_ns) / NS_PER_S),
		figure_bytes(capture->file_bytes).text);

	if (!run->session->config->quiet)
		progress_show(&run->progress, line);
}

/* A capture that is cut short by a full disk gives way to those that it had displaced. */
static int fail_to_write(struct session *session, int failure, struct error *err)
{
	const char *path = session->capture->path;

	if (output_retract(session->capture))
		return error_set(err, failure,
				 "cannot write %s: %s; the previous capture is unchanged, and the "
				 "start of this one is in %s.partial; free some space, or use -o",
				 path, strerror(-failure), path);
	return error_set(err, failure, "cannot write %s: %s; %s, so free some space or use -o",
			 path, strerror(-failure),
			 session->has_capture ? "what came before is kept"
					      : "nothing was recorded");
}

/* Neither a command that cannot be run nor a disk that is full displaces the previous capture. */
static int commit_when_running(struct run *run, struct error *err)
{
	struct session *session = run->session;
	int result;

	if (session->has_capture || run->recorder.launcher)
		return 0;
	result = capture_flush(&run->recorder.services.capture);
	if (result)
		return fail_to_write(session, result, err);
	result = output_commit(session->capture, true, err);
	session->has_capture = !result;
	return result;
}

static int record_until_stopped(struct run *run, struct error *err)
{
	struct recorder *recorder = &run->recorder;
	uint64_t duration_ns = run->session->config->duration_ns,
		 time_ns = recorder->services.capture.origin_ns;
	uint64_t end_ns = duration_ns ? time_ns + duration_ns : UINT64_MAX,
		 flush_ns = time_ns + FLUSH_NS;
	int result = commit_when_running(run, err);

	if (!result && run->session->on_start)
		run->session->on_start();
	while (!result && wait_until(run, MIN(time_ns + TICK_NS, end_ns)) &&
	       (time_ns = now_ns()) < end_ns) {
		recorder_tick(recorder);
		result = commit_when_running(run, err);
		if (!result && run->session->on_tick)
			result = run->session->on_tick(run->session->context, recorder, time_ns,
						       err);
		if (result || time_ns < flush_ns)
			continue;
		flush_ns = time_ns + FLUSH_NS;
		if (recorder_flush(recorder, now_ns()) != 0)
			break;
		targets_refresh(recorder);
		code_library_shed(&recorder->services.library);
		show_progress(run, time_ns);
	}
	progress_clear(&run->progress);
	return MIN(result, 0);
}

static int write_end(struct run *run, uint64_t time_ns, struct error *err)
{
	struct capture_writer *capture = &run->recorder.services.capture;
	struct launch *launch = &run->session->launch;
	int result;

	if (launch->pid)
		launch_wait(launch, run->grace_ms);
	recorder_write(&run->recorder, RECORD_END, time_ns, 0,
		       .end = { launch->has_ended, launch->exit_code, launch->signal });
	result = capture_flush(capture);
	if (result)
		return fail_to_write(run->session, result, err);
	return commit_when_running(run, err);
}

static int resolve_selectors(struct recorder *recorder, struct error *err)
{
	scoped(vec) vec(const struct space *) spaces = {};

	table_for_each(struct process, process, &recorder->context.processes) {
		if (!process->is_stand_in)
			vec_push(&spaces, &process->space);
	}
	vec_for_each(selector, &recorder->context.config->selectors) {
		int result = selector_resolve(selector, &recorder->services.library.images,
					      spaces.items, spaces.count, err);

		if (result)
			return result;
	}
	return 0;
}

static int find_targets(struct run *run, struct error *err)
{
	const struct session *session = run->session;
	int result = session->launch.pid
			     ? targets_adopt_launcher(&run->recorder, session->launch.pid, err)
			     : targets_adopt(&run->recorder, err);

	return result ?: resolve_selectors(&run->recorder, err);
}

static int start(struct run *run, struct error *err)
{
	struct launch *launch = &run->session->launch;
	uint64_t delay_ns = run->session->config->delay_ns;

	if (launch->pid && delay_ns)
		launch_release(launch);
	if (delay_ns && !wait_until(run, now_ns() + delay_ns)) {
		recorder_poll(&run->recorder);
		if (!run->recorder.launcher)
			error_set(err, 0,
				  "nothing was recorded, as the run ended within --delay; shorten "
				  "it");
		return launch->pid ? 0 : -ESRCH;
	}
	if (launch->pid && !delay_ns)
		hold_launch(&run->recorder.hold, launch->pid);
	recorder_start(&run->recorder);
	if (launch->pid && !delay_ns)
		launch_release(launch);
	return 0;
}

int session_record(struct session *session, struct error *err)
{
	struct config *config = session->config;
	struct run run = { .session = session, .progress.shares_terminal = config->command };
	int result = config->command ? launch_fork(&session->launch, config, err) : 0;
	int niceness = getpriority(PRIO_PROCESS, 0);

	result = signals_take(&session->signals, NULL, err) ?: result;
	/* A capture that is no file is the pipe to a live view. */
	if (!session->capture->is_draft)
		signals_watch_output(session->signals, session->capture->fd);
	/* Targets often keep every CPU busy, and the rings cannot wait for a fair turn. */
	setpriority(PRIO_PROCESS, 0, MIN(niceness, RECORDING_NICENESS));
	if (!result)
		result = recorder_open(&run.recorder, config, session->capture->fd,
				       session->rotation_state, err)
				 ?: find_targets(&run, err);
	/* The header has been written, so a disk that is full already is known before the start. */
	if (!result && run.recorder.services.capture.failure)
		result = fail_to_write(session, -run.recorder.services.capture.failure, err);
	if (!result) {
		*err->text = '\0';
		result = start(&run, err);
	}
	if (run.recorder.is_active)
		result = record_until_stopped(&run, err)
				 ?: write_end(&run, recorder_stop(&run.recorder), err);
	recorder_cleanup(&run.recorder);
	signals_watch_output(session->signals, -1);
	output_settle(session->capture);
	setpriority(PRIO_PROCESS, 0, niceness);
	session->keeper = run.recorder.services.keeper;
	return result;
}

int session_finish(struct session *session)
{
	struct launch *launch = &session->launch;
	struct pollfd fds[] = { { signals_fd(session->signals), POLLIN },
				{ launch->pidfd, POLLIN } };
	struct run run = { .session = session };
	int exit_code = 0;

	keeper_cleanup(&session->keeper);
	if (launch->pid && launch->gate < 0) {
		while (!launch_wait(launch, run.grace_ms) && !session->stop_signal) {
			poll(fds, ARRAY_SIZE(fds), -1);
			was_signalled(&run);
		}
		if (!launch->has_ended && !session->config->quiet)
			fprintf(stderr, "opscope: the command is still running, as process %d\n",
				launch->pid);
		exit_code = launch->has_ended ? launch->exit_code
					      : EXIT_BY_SIGNAL + session->stop_signal;
	}
	launch_cleanup(launch);
	return exit_code;
}
