/* Small things that every module uses: allocation that cannot fail, scope guards, and time. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define HAVE_DECL_BASENAME 1
#define HAVE_DECL_ASPRINTF 1
#define HAVE_DECL_VASPRINTF 1
#include <libiberty/libiberty.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

/* For qsort: negative, zero or positive. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The first of three or four that is not zero, which is the last to be evaluated. */
#define FIRST_OF(a, b, c, ...) ((a) ?: (b) ?: (c)__VA_OPT__(?: (__VA_ARGS__)))

#define scoped(kind) __attribute__((cleanup(kind##_cleanup)))

static inline void fd_cleanup(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void memory_cleanup(void *pointer)
{
	free(*(void **)pointer);
}

static inline void file_cleanup(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void directory_cleanup(DIR **directory)
{
	if (*directory)
		closedir(*directory);
}

/* Takes a descriptor away from its scope guard. */
static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* The caller frees it. Not libiberty's xasprintf, which misreads %zu. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *string_printf(const char *format, ...);
__attribute__((format(printf, 1, 0), returns_nonnull)) char *string_vprintf(const char *format,
									    va_list arguments);

/* In a function whose last parameters are `format, ...`: what they print. The caller frees it. */
#define STRING_OF_ARGUMENTS(format)                               \
	({                                                        \
		va_list arguments_;                               \
		va_start(arguments_, format);                     \
		char *text_ = string_vprintf(format, arguments_); \
		va_end(arguments_);                               \
		text_;                                            \
	})

/* As realpath(), or a copy of a path that does not resolve. The caller frees it. */
char *resolve_path(const char *path);

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now = {};

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t time_ns)
{
	return (struct timespec){ (time_t)(time_ns / NS_PER_S), (long)(time_ns % NS_PER_S) };
}

static inline uint64_t now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

/* How much a counter has risen since *seen, which then catches up. */
static inline uint64_t take_delta(uint64_t counter, uint64_t *seen)
{
	uint64_t rise = counter > *seen ? counter - *seen : 0;

	*seen += rise;
	return rise;
}
