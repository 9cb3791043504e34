/*
 * A child that uses much of its CPU time as it exits. Its parent prints the kernel's account of it.
 *   exiting memory    the child is the last to hold 512 MiB of pages, and has two threads
 *   exiting files     it is the last to hold a file of 512 MiB in memory
 *   exiting threads   it starts 2,000 threads that do nothing
 *   exiting exec      its second thread execs `exiting work`, which works for 100 ms
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "workload.h"

#define HELD_BYTES (setting("HELD_MIB", 512) << 20)
#define THREADS setting("THREADS", 2000)

static void check(int is_fine)
{
	if (!is_fine)
		exit(2);
}

static void *do_nothing(void *unused)
{
	return unused;
}

static void *wait_for_ever(void *unused)
{
	pause();
	return unused;
}

static void *exec_worker(void *unused)
{
	burn(20);
	execl("/proc/thread-self/exe", "exiting", "work", NULL);
	return unused;
}

/* The kernel charges a thread for the time that an idle CPU takes to wake for it. */
static void stay_on_this_cpu(void)
{
	cpu_set_t one = {};

	CPU_SET(sched_getcpu(), &one);
	check(sched_setaffinity(0, sizeof(one), &one) == 0);
}

static void run_child(int argc, char **argv)
{
	pthread_t thread;

	if (is_mode(argc, argv, "memory")) {
		pthread_create(&thread, NULL, wait_for_ever, NULL);
	} else if (is_mode(argc, argv, "exec")) {
		pthread_create(&thread, NULL, exec_worker, NULL);
		pthread_join(thread, NULL);
	} else if (is_mode(argc, argv, "threads")) {
		stay_on_this_cpu();
		for (int i = 0; i < THREADS; i++) {
			pthread_create(&thread, NULL, do_nothing, NULL);
			pthread_join(thread, NULL);
		}
	}
}

static double cpu_ns(const struct rusage *usage)
{
	return (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1e9 +
	       (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1e3;
}

int main(int argc, char **argv)
{
	int released[2], file = memfd_create("held", 0);
	void *pages = NULL;
	struct rusage usage;
	pid_t child;

	if (is_mode(argc, argv, "work")) {
		burn(100);
		return 0;
	}
	if (is_mode(argc, argv, "memory")) {
		pages = mmap(NULL, HELD_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			     -1, 0);
		check(pages != MAP_FAILED);
		madvise(pages, HELD_BYTES, MADV_NOHUGEPAGE);
		memset(pages, 1, HELD_BYTES);
	} else if (is_mode(argc, argv, "files")) {
		check(posix_fallocate(file, 0, HELD_BYTES) == 0);
	}
	check(pipe(released) == 0);
	child = fork();
	if (child == 0) {
		check(read(released[0], &(char){ 0 }, 1) == 1);
		run_child(argc, argv);
		_exit(0);
	}
	if (pages)
		munmap(pages, HELD_BYTES);
	close(file);
	check(write(released[1], "", 1) == 1 && wait4(child, NULL, 0, &usage) == child);
	printf("child=%d cpu_ns=%.0f family_ns=%.0f\n", child, cpu_ns(&usage),
	       cpu_ns(&usage) + clock_ms(CLOCK_PROCESS_CPUTIME_ID) * 1e6);
	return 0;
}
