#include "agent/rotation.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "record/recorder.h"
#include "record/session.h"

/* A recorder keeps every stack and mapped file, even deleted ones, so it is replaced in time. */
#define MAX_AGE_NS (6 * 3600 * NS_PER_S)
#define MAX_FILES 10000
/* Between saves for OOM kills, so that a storm of them cannot push out all earlier saves. */
#define OOM_GAP_NS (5 * NS_PER_S)

struct rotation {
	const struct agent_settings *settings;
	struct output capture;
	struct capture_name name;
	struct rotation_state rotation_state;
	sigset_t save_signal;
	uint64_t started_ns; /* the current capture */
	uint64_t oom_kills;
	uint64_t oom_ns;
	bool needs_renewal;
};

static void tell(struct rotation_news news)
{
	(void)!write(ROTATION_NEWS_FD, &news, sizeof(news));
}

static void tell_of_start(void)
{
	tell((struct rotation_news){});
}

static int create_next(struct rotation *rotation, struct error *err)
{
	scoped(memory) char *path = NULL;

	output_cleanup(&rotation->capture);
	rotation->name = store_new_name();
	path = concat(rotation->settings->directory, "/", rotation->name.text, NULL);
	return output_create(&rotation->capture, path, 0600, err);
}

static bool needs_replacing(const struct rotation *rotation, const struct recorder *recorder,
			    uint64_t time_ns)
{
	return proc_number("VmRSS:", "/proc/self/status") * 1024 >
		       rotation->settings->max_memory_bytes ||
	       time_ns - recorder->services.capture.origin_ns > MAX_AGE_NS ||
	       recorder->services.library.images.images.count > MAX_FILES;
}

static int rotate(struct rotation *rotation, struct recorder *recorder, bool was_asked,
		  struct error *err)
{
	struct capture_writer *writer = &recorder->services.capture;
	struct rotation_news news = { rotation->name, was_asked };
	uint64_t time_ns = rotation->started_ns = now_ns();
	int result;

	recorder_flush(recorder, time_ns);
	capture_write(writer, &(struct record){ RECORD_END, time_ns });
	/* The session says why it could not be written. */
	if (capture_flush(writer) != 0)
		return 1;
	rotation->oom_kills = rotation->rotation_state.oom_kills;
	result = create_next(rotation, err);
	if (!result) {
		capture_rotate(writer, rotation->capture.fd, time_ns);
		/* A capture that cannot begin gets no name, and the session says why. */
		result = capture_flush(writer) != 0 ? 1
						    : output_commit(&rotation->capture, false, err);
	}
	store_prune(rotation->settings);
	tell(news);
	return result;
}

static int on_tick(void *context, struct recorder *recorder, uint64_t time_ns, struct error *err)
{
	struct rotation *rotation = context;
	bool was_asked;
	bool had_oom = rotation->rotation_state.oom_kills > rotation->oom_kills &&
		       time_ns > rotation->oom_ns + OOM_GAP_NS;

	/* The first capture gets its name only once the command runs. */
	if (recorder->launcher)
		return 0;
	was_asked = sigtimedwait(&rotation->save_signal, NULL, &(struct timespec){}) > 0;
	if (!rotation->started_ns)
		rotation->started_ns = recorder->services.capture.origin_ns;
	if (had_oom)
		rotation->oom_ns = time_ns;
	if (was_asked)
		recorder_tell(recorder, prepare_save);
	if (was_asked || had_oom)
		return rotate(rotation, recorder, was_asked, err);
	if (time_ns - rotation->started_ns < rotation->settings->period_ns &&
	    recorder->services.capture.file_bytes < rotation->settings->max_disk_bytes / 16)
		return 0;
	rotation->needs_renewal = needs_replacing(rotation, recorder, time_ns);
	return rotation->needs_renewal ? 1 : rotate(rotation, recorder, false, err);
}

int rotation_record(struct config *config, const struct agent_settings *settings, struct error *err)
{
	struct rotation rotation = { settings };
	struct session session = { config,  &rotation.capture, &rotation.rotation_state,
				   on_tick, &rotation,	       tell_of_start };
	int result;

	sigaddset(&rotation.save_signal, SIGUSR1);
	sigprocmask(SIG_BLOCK, &rotation.save_signal, NULL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	fcntl(ROTATION_NEWS_FD, F_SETFL, O_NONBLOCK);
	fcntl(ROTATION_NEWS_FD, F_SETFD, FD_CLOEXEC);
	store_prune(settings);
	result = create_next(&rotation, err);
	if (result)
		return EXIT_FAILURE;
	result = session_record(&session, err);
	if (session.has_capture && rotation.capture.path && !rotation.capture.is_draft)
		tell((struct rotation_news){ rotation.name });
	session_finish(&session);
	output_cleanup(&rotation.capture);
	rotation_state_cleanup(&rotation.rotation_state);
	return result ? EXIT_FAILURE : rotation.needs_renewal ? EXIT_RENEW : EXIT_SUCCESS;
}
