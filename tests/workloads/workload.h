/* What the workloads share. Each is a program whose true figures are known. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Keeps a function whole and under its own name. */
#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

/* Being artificial, it is not shown as a frame of its own. */
#define INLINE static inline __attribute__((always_inline, artificial))

INLINE double clock_ms(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Uses this much CPU time, nearly all of it in the caller's own code. */
INLINE void burn(double ms)
{
	for (double end_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID) + ms;
	     clock_ms(CLOCK_THREAD_CPUTIME_ID) < end_ms;) {
		for (int i = 0; i < 400000; i++)
			__asm__ volatile("");
	}
}

/* If PAUSE is set, prints the word and waits for a line, so that a test can attach or detach. */
INLINE void pause_at(const char *word)
{
	char line[32];
	int length = snprintf(line, sizeof(line), "%s\n", word);

	if (getenv("PAUSE") &&
	    (write(STDOUT_FILENO, line, length) < 0 || read(STDIN_FILENO, line, 1) != 1))
		exit(3);
}

/* If PRINT_CPU is set, prints the CPU time so far, which includes what probes have taken. */
INLINE void print_cpu_time(void)
{
	if (getenv("PRINT_CPU"))
		printf("cpu_ns=%.0f\n", clock_ms(CLOCK_PROCESS_CPUTIME_ID) * 1e6);
}

INLINE int is_mode(int argc, char **argv, const char *mode)
{
	return argc > 1 && strcmp(argv[1], mode) == 0;
}

INLINE long argument(int argc, char **argv, int index, long otherwise)
{
	return argc > index ? strtol(argv[index], NULL, 10) : otherwise;
}

INLINE long setting(const char *name, long otherwise)
{
	const char *text = getenv(name);

	return text ? strtol(text, NULL, 10) : otherwise;
}
