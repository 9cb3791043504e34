/*
 * Starts CUPTI when a recorder asks, and stops it when that has gone. Until then CUPTI is left
 * alone, and the library is one sleeping thread. It never finalises CUPTI, which can crash the
 * threads that are in CUDA, and is linked so that it cannot be unloaded.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "library.h"

#define FLUSH_NS (100 * NS_PER_MS)
/* The most that a launched command waits for its recorder, as CUDA starts. */
#define MAX_WAIT_NS (5 * NS_PER_S)

/* glibc's atexit() and pthread_atfork() are not in its shared library, but these are. */
int __cxa_atexit(void (*function)(void *), void *argument, void *library); /* NOLINT */
int __register_atfork(void (*before)(void), void (*in_parent)(void),
		      void (*in_child)(void), /* NOLINT */
		      void *library);

struct cupti cupti;

static const uint32_t kinds[] = { KIND_KERNEL, KIND_COPY, KIND_PEER_COPY, KIND_SET };

static int ring_fd;
static pid_t owner;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the rest */
static void *subscriber;				 /* NULL unless it is timing */
static bool is_exiting;

/* The program's own copy comes first, since two in one process would each take CUDA's hooks. */
static void *open_cupti(void)
{
	static const char *const names[] = {
		"libcupti.so.13",
		"libcupti.so.12",
		"libcupti.so.11.8",
		"libcupti.so",
		"/usr/local/cuda/lib64/libcupti.so",
		"/usr/local/cuda/extras/CUPTI/lib64/libcupti.so",
	};
	void *library = NULL;

	for (size_t i = 0; !library && i < 2 * COUNT_OF(names); i++)
		library = dlopen(names[i % COUNT_OF(names)],
				 RTLD_LAZY | (i < COUNT_OF(names) ? RTLD_NOLOAD : 0));
	return library;
}

#define FIND(function) (cupti.function = dlsym(library, "cupti" #function))

static bool find_cupti(void)
{
	void *library = open_cupti();
	bool is_whole;

	if (library)
		FIND(GetGraphExecId);
	is_whole = library && FIND(Subscribe) && FIND(Unsubscribe) && FIND(EnableCallback) &&
		   FIND(GetCallbackName) && FIND(GetGraphId) && FIND(GetGraphNodeId) &&
		   FIND(ActivityRegisterTimestampCallback) && FIND(ActivityRegisterCallbacks) &&
		   FIND(ActivityEnable) && FIND(ActivityDisable) && FIND(ActivityFlushAll) &&
		   FIND(ActivityGetNextRecord) && FIND(ActivityGetNumDroppedRecords);
	dlerror();
	return is_whole;
}

/* CUPTI's default, so a later profiler finds what it expects. An earlier one may have changed it.
 */
static uint64_t read_real_time_ns(void)
{
	return read_clock_ns(CLOCK_REALTIME);
}

static void disable_kinds(void)
{
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		cupti.ActivityDisable(kinds[i]);
}

static void at_exit(void *unused)
{
	if (getpid() != owner)
		return;
	pthread_mutex_lock(&lock);
	is_exiting = true;
	if (subscriber) {
		cupti.ActivityFlushAll(FLUSH_FORCED);
		activities_describe_devices();
	}
	subscriber = NULL;
	pthread_mutex_unlock(&lock);
}

/* Work is timed from before the calls are seen until after, so that every call has its work. */
static enum device_state start(void)
{
	void *fresh = NULL;
	int result;

	if (!find_cupti())
		return DEVICE_NO_CUPTI;
	ring->failure = result = cupti.Subscribe(&fresh, calls_on_callback, NULL);
	if (result)
		return result == RESULT_HAS_SUBSCRIBER ? DEVICE_CUPTI_TAKEN : DEVICE_CUPTI_FAILED;
	activities_reset();
	result = cupti.ActivityRegisterTimestampCallback(read_real_time_ns)
			 ?: cupti.ActivityRegisterCallbacks(activities_on_request,
							    activities_on_completion);
	for (size_t i = 0; !result && i < COUNT_OF(kinds); i++)
		result = cupti.ActivityEnable(kinds[i]);
	if (result) {
		ring->failure = result;
		disable_kinds();
		cupti.Unsubscribe(fresh);
		return DEVICE_CUPTI_FAILED;
	}
	subscriber = fresh;
	calls_enable(subscriber);
	/* Once more, so that it runs before the handlers that CUPTI has just added. */
	__cxa_atexit(at_exit, NULL, NULL);
	return DEVICE_TIMING;
}

/* If buffers no longer come back, a later profiler has taken them over, and needs the kinds. */
static void stop(void)
{
	cupti.Unsubscribe(subscriber);
	subscriber = NULL;
	cupti.ActivityFlushAll(FLUSH_FORCED);
	if (!awaits_buffer)
		disable_kinds();
	activities_describe_devices();
	ring->state = DEVICE_IDLE;
}

/* It only asks, so no harm is done if the program has closed the descriptor and reused it. */
static bool has_recorder(void)
{
	struct flock held = { .l_type = F_WRLCK };

	return ring->is_wanted && fcntl(ring_fd, F_OFD_GETLK, &held) == 0 && held.l_type != F_UNLCK;
}

static void await_request(uint32_t answered, const struct timespec *timeout)
{
	syscall(SYS_futex, &ring->requests, FUTEX_WAIT, answered, timeout, NULL, 0);
}

/* Returns whether it is timing. A new request begins anew, as it may be a new recorder's. */
static bool take_turn(void)
{
	uint32_t requests = ring->requests;
	bool is_asked = requests != ring->answers, is_timing;

	pthread_mutex_lock(&lock);
	if (subscriber && (is_asked || !has_recorder()))
		stop();
	if (subscriber) {
		cupti.ActivityFlushAll(0);
		activities_describe_devices();
	} else if (is_asked && !is_exiting && has_recorder()) {
		ring->state = start();
	}
	ring->answers = requests;
	is_timing = subscriber;
	pthread_mutex_unlock(&lock);
	return is_timing;
}

static void *serve(void *unused)
{
	pthread_setname_np(pthread_self(), "opscope-gpu");
	for (bool is_timing = ring->state == DEVICE_TIMING;; is_timing = take_turn())
		await_request(ring->answers, is_timing ? &(struct timespec){ 0, FLUSH_NS } : NULL);
	return NULL;
}

static void leave_ring_behind(void)
{
	ring = NULL;
}

static void wait_for_launcher(void)
{
	const char *text = getenv(DEVICE_RECORDER_VARIABLE);
	uint64_t until_ns = read_clock_ns(CLOCK_MONOTONIC) + MAX_WAIT_NS;
	pid_t recorder = 0;

	for (; text && *text >= '0' && *text <= '9' && recorder < 1 << 24; text++)
		recorder = recorder * 10 + *text - '0';
	while (recorder && !ring->requests && (kill(recorder, 0) == 0 || errno == EPERM) &&
	       read_clock_ns(CLOCK_MONOTONIC) < until_ns)
		await_request(0, &(struct timespec){ 0, FLUSH_NS });
	ring->was_asked_in_time = take_turn();
}

/* The driver calls it within cuInit. Whatever fails, CUDA goes on as if there were no library. */
__attribute__((visibility("default"))) int InitializeInjection(void)
{
	static atomic_flag has_begun = ATOMIC_FLAG_INIT;
	int program_errno = errno;
	sigset_t all, before;
	pthread_t thread;

	if (!atomic_flag_test_and_set(&has_begun) && (ring_fd = ring_create()) >= 0) {
		owner = getpid();
		__register_atfork(NULL, NULL, leave_ring_behind, NULL);
		wait_for_launcher();
		__cxa_atexit(at_exit, NULL, NULL);
		/* The thread must take none of the program's signals. */
		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, &before);
		pthread_create(&thread, NULL, serve, NULL);
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	}
	errno = program_errno;
	return 1;
}
