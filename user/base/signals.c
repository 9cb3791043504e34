#include "base/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#define POLL_MS 50
#define PATIENCE_NS NS_PER_S
#define LAST_RESORT_NS (15 * NS_PER_S)
/* It restarts the main thread's blocked write. Nothing else here uses it, and it never kills. */
#define WAKING_SIGNAL SIGURG

struct signals {
	int source;   /* the signalfd */
	int relay[2]; /* a pipe, from the thread to the command */
	sem_t has_started;
	pthread_t main_thread;
	clockid_t main_clock;
	atomic_int output;
	atomic_bool is_abandonable;
	atomic_int abandoning_signal; /* that came while is_abandonable was set, or 0 */
	_Atomic uint64_t stop_ns;     /* when the first request to stop came, or 0 */

	/* The thread's own. */
	uint64_t abandon_ns;
	bool has_sigterm;
	uint64_t main_cpu_ns;
	uint64_t main_ran_ns; /* when main_cpu_ns last rose */
};

__attribute__((noreturn)) static void die_of(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	signal(number, SIG_DFL);
	pthread_sigmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
	/* The first process of a container is immune to its own signals. */
	_exit(128 + number);
}

static void wake(int number)
{
}

/* The descriptor becomes a pipe without a reader, so a write to it fails with EPIPE. */
static void break_if_full(const struct signals *signals, int fd)
{
	int ends[2];

	if (fd < 0 || poll(&(struct pollfd){ fd, POLLOUT }, 1, 0) != 0 ||
	    pipe2(ends, O_CLOEXEC) != 0)
		return;
	close(ends[0]);
	dup2(ends[1], fd);
	close(ends[1]);
	sigaction(WAKING_SIGNAL, &(struct sigaction){ .sa_handler = wake, .sa_flags = SA_RESTART },
		  NULL);
	pthread_kill(signals->main_thread, WAKING_SIGNAL);
}

static void enforce_stop(struct signals *signals)
{
	uint64_t time_ns = now_ns();
	int abandoning_signal = signals->abandoning_signal;

	if (abandoning_signal && signals->is_abandonable && time_ns >= signals->abandon_ns)
		die_of(abandoning_signal);
	if (take_delta(clock_read_ns(signals->main_clock), &signals->main_cpu_ns))
		signals->main_ran_ns = time_ns;
	if (signals->has_sigterm && time_ns - signals->main_ran_ns >= LAST_RESORT_NS)
		die_of(SIGTERM);
	if (time_ns - signals->main_ran_ns >= PATIENCE_NS) {
		break_if_full(signals, STDOUT_FILENO);
		break_if_full(signals, STDERR_FILENO);
		break_if_full(signals, signals->output);
	}
}

static void note_signal(struct signals *signals, int number)
{
	if (number != SIGINT && number != SIGTERM && number != SIGHUP && number != SIGQUIT)
		return;
	signals->main_ran_ns = now_ns();
	signals->has_sigterm |= number == SIGTERM;
	if (!signals->stop_ns)
		signals->stop_ns = now_ns();
	if (number != SIGHUP && signals->is_abandonable && !signals->abandoning_signal) {
		signals->abandon_ns = now_ns() + PATIENCE_NS;
		signals->abandoning_signal = number;
	}
}

static void *relay_signals(void *context)
{
	struct signals *signals = context;
	struct signalfd_siginfo info;

	sem_post(&signals->has_started);
	for (;;) {
		poll(&(struct pollfd){ signals->source, POLLIN }, 1,
		     signals->stop_ns ? POLL_MS : -1);
		while (read(signals->source, &info, sizeof(info)) == sizeof(info)) {
			note_signal(signals, (int)info.ssi_signo);
			(void)!write(signals->relay[1], &info, sizeof(info));
		}
		if (signals->stop_ns)
			enforce_stop(signals);
	}
	return NULL;
}

int signals_take(struct signals **taken, const int *others, struct error *err)
{
	struct signals *signals = *taken = xcalloc(1, sizeof(*signals));
	sigset_t wanted, blocked, all;
	struct sigaction hangup;
	pthread_t thread;
	int result = -1;

	/* If our parent left it ignored, the kernel would discard our children's statuses. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGINT);
	sigaddset(&wanted, SIGTERM);
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&wanted, SIGHUP);
	for (; others && *others; others++)
		sigaddset(&wanted, *others);
	*signals = (struct signals){ .source = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK),
				     .relay = { -1, -1 },
				     .main_thread = pthread_self(),
				     .output = -1 };
	sem_init(&signals->has_started, false, 0);
	pthread_getcpuclockid(signals->main_thread, &signals->main_clock);
	/* The thread inherits this mask, so no signal is ever delivered to it. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &blocked);
	if (signals->source >= 0 && pipe2(signals->relay, O_CLOEXEC | O_NONBLOCK) == 0)
		result = errno = pthread_create(&thread, NULL, relay_signals, signals);
	if (result == 0) {
		/* A thread's start-up may take locks, which a fork just then would inherit held. */
		sem_wait(&signals->has_started);
		sigorset(&blocked, &blocked, &wanted);
		sigaddset(&blocked, SIGPIPE);
		sigaddset(&blocked, SIGXFSZ);
	}
	pthread_sigmask(SIG_SETMASK, &blocked, NULL);
	if (result != 0)
		return error_set(err, -errno,
				 "cannot watch for signals: %m; raise `ulimit -n` and `ulimit -u`");
	pthread_detach(thread);
	return 0;
}

int signals_fd(const struct signals *signals)
{
	return signals->relay[0];
}

bool signals_next(struct signals *signals, struct signalfd_siginfo *info)
{
	return read(signals->relay[0], info, sizeof(*info)) == sizeof(*info);
}

bool signals_are_overdue(const struct signals *signals)
{
	uint64_t stop_ns = signals->stop_ns;

	return stop_ns && now_ns() - stop_ns >= PATIENCE_NS;
}

void signals_watch_output(struct signals *signals, int fd)
{
	signals->output = fd;
}

void signals_set_abandonable(struct signals *signals, bool is_abandonable)
{
	signals->is_abandonable = is_abandonable;
	signals->abandoning_signal = 0;
}
