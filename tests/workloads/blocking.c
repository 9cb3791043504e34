/*
 * Waits of each kind, each in a function of its own, which prints how long it was away from its
 * CPU by the kernel's account, less its time in the run queue.
 *   blocking          a few long waits of each kind
 *   blocking flood    a pipe ping-pong of 40,000 turns, then waits for a lock
 *   blocking turns    the ping-pong alone, printing the nanoseconds for each half turn
 *   blocking stuck    threads that wait for ever, one for each reason
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "workload.h"

#define TURNS 5
#define WAIT_US (setting("WAIT_MS", 40) * 1000)
#define FLOOD_TURNS 40000
#define DISK_BYTES (1 << 20)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int pipe_ends[2], back_ends[2], socket_ends[2], event;

static void check(int is_fine)
{
	if (!is_fine)
		exit(2);
}

static double runqueue_ms(void)
{
	char text[128] = {}, *rest;
	int fd = open("/proc/thread-self/schedstat", O_RDONLY);

	check(read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	strtod(text, &rest);
	return strtod(rest, NULL) / 1e6;
}

/*
 * The three clocks must be read at one moment. If the thread or its virtual CPU is held up between
 * them, as by a recorder's flush, that time would be in one and not in the others.
 */
static double blocked_ms(void)
{
	for (;;) {
		double queued_ms = runqueue_ms(), wall_ms = clock_ms(CLOCK_MONOTONIC);
		double cpu_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID);

		if (clock_ms(CLOCK_MONOTONIC) < wall_ms + 1 && runqueue_ms() == queued_ms)
			return wall_ms - cpu_ms - queued_ms;
	}
}

INLINE void receive(int fd)
{
	long word;

	check(read(fd, &word, sizeof(word)) == sizeof(word));
}

INLINE void send_to(int fd)
{
	check(write(fd, &(long){ 1 }, sizeof(long)) == sizeof(long));
}

static void *feed(void *fd)
{
	for (int i = 0; i < TURNS; i++) {
		usleep(WAIT_US);
		send_to(*(int *)fd);
	}
	return NULL;
}

static void *hold(void *unused)
{
	pthread_mutex_lock(&mutex);
	send_to(back_ends[1]);
	usleep(TURNS * WAIT_US);
	pthread_mutex_unlock(&mutex);
	return unused;
}

static void *answer(void *unused)
{
	for (int i = 0; i < FLOOD_TURNS; i++) {
		receive(pipe_ends[0]);
		send_to(back_ends[1]);
	}
	return unused;
}

KEEP static void *for_sleep(void *unused)
{
	for (int i = 0; i < TURNS; i++)
		usleep(WAIT_US);
	return unused;
}

KEEP static void *for_lock(void *unused)
{
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
	return unused;
}

KEEP static void *for_pipe(void *unused)
{
	for (int i = 0; i < TURNS; i++)
		receive(pipe_ends[0]);
	return unused;
}

KEEP static void *for_network(void *unused)
{
	for (int i = 0; i < TURNS; i++) {
		if (i % 2 == 0)
			poll(&(struct pollfd){ socket_ends[0], POLLIN }, 1, -1);
		receive(socket_ends[0]);
	}
	return unused;
}

KEEP static void *for_other(void *unused)
{
	for (eventfd_t seen = 0, more; seen < TURNS; seen += more)
		check(eventfd_read(event, &more) == 0);
	return unused;
}

KEEP static void *for_child(void *unused)
{
	if (fork() == 0)
		_exit(usleep(TURNS * WAIT_US));
	wait(NULL);
	return unused;
}

KEEP static void *for_disk(void *unused)
{
	static char block[DISK_BYTES];
	int fd = open("blocking.tmp", O_RDWR | O_CREAT, 0600);

	for (int i = 0; i < 8 * TURNS; i++) {
		check(pwrite(fd, block, sizeof(block), 0) > 0 && fdatasync(fd) == 0);
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
		check(pread(fd, block, sizeof(block), 0) > 0);
	}
	close(fd);
	return unused;
}

KEEP static void *for_turns(void *unused)
{
	for (int i = 0; i < FLOOD_TURNS; i++) {
		send_to(pipe_ends[1]);
		receive(back_ends[0]);
	}
	return unused;
}

typedef void *body(void *);

/*
 * Linux 6.12 can count a whole sleep as time in the run queue if the sleeper changes CPUs. So it is
 * held to one while it waits, and to another for the next wait.
 */
static void move_to_next_cpu(const cpu_set_t *allowed)
{
	int cpu = sched_getcpu();
	cpu_set_t one = {};

	do
		cpu = (cpu + 1) % CPU_SETSIZE;
	while (!CPU_ISSET(cpu, allowed));
	CPU_SET(cpu, &one);
	check(sched_setaffinity(0, sizeof(one), &one) == 0);
}

static void measure(const char *name, body *waiter, body *helper, void *argument)
{
	cpu_set_t allowed;
	pthread_t thread;
	double start_ms;

	check(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
	if (helper)
		pthread_create(&thread, NULL, helper, argument);
	if (helper == hold)
		receive(back_ends[0]);
	move_to_next_cpu(&allowed);
	start_ms = blocked_ms();
	waiter(NULL);
	printf("%s=%.0f\n", name, (blocked_ms() - start_ms) * 1e6);
	check(sched_setaffinity(0, sizeof(allowed), &allowed) == 0);
	if (helper)
		pthread_join(thread, NULL);
}

#define MEASURE(waiter, ...) measure(#waiter, waiter, __VA_ARGS__)

static void get_stuck(void)
{
	body *const waiters[] = { for_lock, for_pipe, for_network, for_other };
	pthread_t thread;

	pthread_mutex_lock(&mutex);
	for (size_t i = 0; i < sizeof(waiters) / sizeof(*waiters); i++)
		pthread_create(&thread, NULL, waiters[i], NULL);
	usleep(WAIT_US);
	check(write(STDOUT_FILENO, "ready\n", 6) == 6);
	sleep(600);
}

static void time_turns(void)
{
	pthread_t thread;
	double start_ms;

	pause_at("ready");
	start_ms = clock_ms(CLOCK_MONOTONIC);
	pthread_create(&thread, NULL, answer, NULL);
	for_turns(NULL);
	printf("ns=%.0f\n", (clock_ms(CLOCK_MONOTONIC) - start_ms) * 1e6 / (2 * FLOOD_TURNS));
	exit(0);
}

int main(int argc, char **argv)
{
	event = eventfd(0, 0);
	check(!pipe(pipe_ends) && !pipe(back_ends) &&
	      !socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends));
	if (is_mode(argc, argv, "stuck")) {
		get_stuck();
	} else if (is_mode(argc, argv, "turns")) {
		time_turns();
	} else if (is_mode(argc, argv, "flood")) {
		struct rusage usage;

		MEASURE(for_turns, answer, NULL);
		check(getrusage(RUSAGE_SELF, &usage) == 0);
		printf("voluntary_switches=%ld\n", usage.ru_nvcsw);
	} else {
		pause_at("ready");
		MEASURE(for_sleep, NULL, NULL);
		MEASURE(for_pipe, feed, &pipe_ends[1]);
		MEASURE(for_network, feed, &socket_ends[1]);
		MEASURE(for_other, feed, &event);
		MEASURE(for_child, NULL, NULL);
		MEASURE(for_disk, NULL, NULL);
	}
	MEASURE(for_lock, hold, NULL);
	fflush(stdout);
	pause_at("done");
	return 0;
}
