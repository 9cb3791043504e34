/*
 * Programs that do little but what opscope hooks, so that following all of it would cost too much.
 *
 *   costly calls N              N system calls that no source is interested in
 *   costly reads N              N reads of 3 bytes from /dev/zero
 *   costly faults N             N page faults: touch_one() has a quarter, and touch_three() the
 * rest costly workers N MS BLOCKS  forks N workers in turn. Each rests, and then makes the blocks
 * costly turns N              two threads pass a byte through pipes, N times each way costly
 * dispatch N THREADS   N calls of operate(), beside threads that only spin. A third number is the
 * products in a call, of about a nanosecond each costly steps N THREADS      N steps beside such
 * threads. Of each, operate() takes 8 parts, and operate_briefly() and operate_again() take 1 each,
 * in 10 calls
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define BRIEF_PRODUCTS 30000L
#define PAGE_BYTES 4096L
#define BLOCK_PAGES 10000L

static int there[2], back[2];

static void *answer(void *unused)
{
	char byte;

	while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		continue;
	return unused;
}

KEEP static void take_turns(long count)
{
	pthread_t thread;
	char byte = 0;

	if (pipe(there) || pipe(back) || pthread_create(&thread, NULL, answer, NULL))
		exit(1);
	while (count-- && write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1)
		continue;
	close(there[1]);
	pthread_join(thread, NULL);
}

KEEP static void read_zeros(long count)
{
	int zeros = open("/dev/zero", O_RDONLY);
	char bytes[3];

	while (count-- && read(zeros, bytes, sizeof(bytes)) == sizeof(bytes))
		continue;
}

static void make_blocks(long count, bool is_shown)
{
	double start_ms = clock_ms(CLOCK_PROCESS_CPUTIME_ID);

	for (long i = 0; i < count; i++) {
		void *volatile block = malloc(32);

		free(block);
	}
	if (is_shown)
		printf("last_pair_ns=%.0f\n",
		       (clock_ms(CLOCK_PROCESS_CPUTIME_ID) - start_ms) * 1e6 / (double)count);
}

static void run_workers(long count, long rest_ms, long blocks)
{
	while (count--) {
		if (!fork()) {
			usleep(rest_ms * 1000);
			make_blocks(blocks, count == 0);
			exit(0);
		}
		wait(NULL);
	}
}

KEEP static void touch_one(char *pages)
{
	pages[0] = 1;
}

KEEP static void touch_three(char *pages)
{
	pages[0] = pages[PAGE_BYTES] = pages[2 * PAGE_BYTES] = 1;
}

static void fault(long count)
{
	for (; count > 0; count -= BLOCK_PAGES) {
		char *block = mmap(NULL, BLOCK_PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		madvise(block, BLOCK_PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
		for (long page = 0; page < BLOCK_PAGES; page += 4) {
			touch_one(block + page * PAGE_BYTES);
			touch_three(block + (page + 1) * PAGE_BYTES);
		}
		munmap(block, BLOCK_PAGES * PAGE_BYTES);
	}
}

/* A chain of products has a steady speed. That of a volatile counter changes by half. */
static inline __attribute__((always_inline)) void multiply(long products)
{
	unsigned long product = 3;

	while (products--) {
		product *= product;
		__asm__ volatile("" : "+r"(product));
	}
}

KEEP void operate(long products)
{
	multiply(products);
}

KEEP void operate_briefly(void)
{
	multiply(BRIEF_PRODUCTS);
}

/* One more, or the compiler would merge the two. */
KEEP void operate_again(void)
{
	multiply(BRIEF_PRODUCTS + 1);
}

static void *spin(void *unused)
{
	for (;;)
		__asm__ volatile("");
	return unused;
}

static void start_spinning(long threads)
{
	pthread_t thread;

	while (threads--)
		pthread_create(&thread, NULL, spin, NULL);
}

static void dispatch(long count, long threads, long products)
{
	start_spinning(threads);
	while (count--)
		operate(products);
}

static void take_steps(long count, long threads)
{
	double start_ms = clock_ms(CLOCK_MONOTONIC);

	start_spinning(threads);
	while (count--) {
		operate(80 * BRIEF_PRODUCTS);
		for (int i = 0; i < 10; i++) {
			operate_briefly();
			operate_again();
		}
	}
	printf("elapsed=%.0f\n", (clock_ms(CLOCK_MONOTONIC) - start_ms) * 1e6);
}

int main(int argc, char **argv)
{
	long count = argument(argc, argv, 2, 0);
	struct rusage usage;

	pause_at("ready");
	if (is_mode(argc, argv, "turns"))
		take_turns(count);
	else if (is_mode(argc, argv, "reads"))
		read_zeros(count);
	else if (is_mode(argc, argv, "faults"))
		fault(count);
	else if (is_mode(argc, argv, "workers"))
		run_workers(count, argument(argc, argv, 3, 0), argument(argc, argv, 4, 0));
	else if (is_mode(argc, argv, "dispatch"))
		dispatch(count, argument(argc, argv, 3, 0), argument(argc, argv, 4, 40000));
	else if (is_mode(argc, argv, "steps"))
		take_steps(count, argument(argc, argv, 3, 0));
	while (is_mode(argc, argv, "calls") && count--)
		syscall(SYS_getppid);
	getrusage(RUSAGE_SELF, &usage);
	printf("switches=%ld\ncpu_ns=%.0f\nthread_ns=%.0f\n", usage.ru_nvcsw + usage.ru_nivcsw,
	       clock_ms(CLOCK_PROCESS_CPUTIME_ID) * 1e6, clock_ms(CLOCK_THREAD_CPUTIME_ID) * 1e6);
	return 0;
}
