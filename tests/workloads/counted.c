/*
 * Allocates exactly 4,000 blocks in count_blocks(), in two halves, and does something first or in
 * between that makes the kernel drop probes.
 *   exec PROGRAM...   a thread that is not the main one execs the program
 *   main-exits        the main thread exits between the halves
 *   drops-pages       it drops the pages of malloc's code between the halves
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

#define HALF 2000

KEEP static void count_blocks(void)
{
	for (int i = 0; i < HALF; i++) {
		void *volatile block = malloc(100);

		free(block);
		/* In a burst, the first stacks could fill the ring before their rules are known. */
		if (i % 100 == 0)
			usleep(10000);
	}
}

static void *exec_program(void *words)
{
	usleep(20000);
	execvp(*(char **)words, words);
	exit(127);
}

static void *count_later(void *unused)
{
	usleep(100000);
	count_blocks();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (is_mode(argc, argv, "exec")) {
		pause_at("ready");
		pthread_create(&thread, NULL, exec_program, argv + 2);
		pause();
	}
	count_blocks();
	pause_at("halfway");
	if (is_mode(argc, argv, "main-exits")) {
		pthread_create(&thread, NULL, count_later, NULL);
		pthread_exit(NULL);
	}
	if (is_mode(argc, argv, "drops-pages")) {
		char *code = dlsym(RTLD_DEFAULT, "malloc");

		madvise(code - (uintptr_t)code % 4096, 8192, MADV_DONTNEED);
	}
	count_blocks();
	return 0;
}
