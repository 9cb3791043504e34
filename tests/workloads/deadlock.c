/*
 *   deadlock [COUNT]   two threads that each hold the other's mutex, and COUNT in epoll_wait, which
 *                      fails with EINTR if its thread is ever stopped. The program then exits with
 * 4 deadlock server    a server with no client, and a pool that waits for its work deadlock spin a
 * thread that never leaves its CPU
 *
 * It is built with frame pointers, so its stacks need a register that /proc does not show.
 */
#include <netinet/in.h>
#include <pthread.h>
#include <sys/epoll.h>

#include "workload.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both_hold;
static int epoll;

static KEEP void *save(void *unused)
{
	pthread_mutex_lock(&first);
	pthread_barrier_wait(&both_hold);
	pthread_mutex_lock(&second); /* saves */
	return NULL;
}

static KEEP void *report(void *unused)
{
	pthread_mutex_lock(&second);
	pthread_barrier_wait(&both_hold);
	pthread_mutex_lock(&first); /* reports */
	return NULL;
}

static KEEP void *watch(void *unused)
{
	epoll_wait(epoll, &(struct epoll_event){}, 1, -1);
	_exit(4);
}

static KEEP void *await_work(void *unused)
{
	pthread_mutex_lock(&first);
	pthread_cond_wait(&has_work, &first);
	return NULL;
}

static KEEP void spin_for_ever(void)
{
	for (;;)
		__asm__ volatile("");
}

static pthread_t start(void *(*body)(void *))
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 128 << 10);
	if (pthread_create(&thread, &attributes, body, NULL) != 0)
		exit(2);
	return thread;
}

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static KEEP void serve(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (bind(listener, (void *)&address, sizeof(address)) != 0 || listen(listener, 1) != 0)
		exit(2);
	start(await_work);
	start(await_work);
	say_ready();
	exit(accept(listener, NULL, NULL) < 0);
}

int main(int argc, char **argv)
{
	pthread_t saver;

	alarm(120);
	if (is_mode(argc, argv, "server"))
		serve();
	if (is_mode(argc, argv, "spin")) {
		say_ready();
		spin_for_ever();
	}
	epoll = epoll_create1(0);
	for (long i = argument(argc, argv, 1, 0); i > 0; i--)
		start(watch);
	pthread_barrier_init(&both_hold, NULL, 3);
	saver = start(save);
	start(report);
	pthread_barrier_wait(&both_hold);
	say_ready();
	return pthread_join(saver, NULL); /* joins */
}
