/*
 * What an end-to-end test runs in: a directory of its own, and the processes that it has started.
 * cmocka leaves a failed test by longjmp, so the fixture owns everything that a test is given.
 * Commands are bash, with opscope and the workloads on PATH.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cjson/cJSON.h>
#include <cmocka.h>

#include "base/vec.h"

#define PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#define PYTHON "\"$OPSCOPE_CACHE/torch/bin/python\" "
#define ML "\"$OPSCOPE_TESTS\"/workloads/ml/"
#define TMUX "tmux -S socket "
#define MS 1e6
#define MIB (1 << 20)

struct child {
	pid_t pid; /* 0 once it has been waited for */
	int input;
	FILE *output;
};

struct fixture {
	const char *test; /* its name */
	char directory[64];
	const char *out; /* of the last run() */
	const char *err;
	vec(struct child *) children;
	vec(char *) texts;
	vec(cJSON *) documents;
};

/* Says so if it is not. */
bool is_in_guest(void);

int fixture_setup(void **state);
int timing_setup(void **state);
int fixture_teardown(void **state);

#define TEST(name)                                        \
	static void name##_in(struct fixture *fx);        \
	static void name(void **state)                    \
	{                                                 \
		((struct fixture *)*state)->test = #name; \
		name##_in(*state);                        \
	}                                                 \
	static void name##_in(struct fixture *fx)

#define IN_FIXTURE(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

/*
 * For a test that compares times, which other work on the machine can upset. tools/run-tests gives
 * it a second try if it fails in assert_between(), and not if it fails in any other way.
 */
#define TIMING_TEST(name) cmocka_unit_test_setup_teardown(name, timing_setup, fixture_teardown)

/* Ends the test as skipped. The arguments, as for printf, say what the machine lacks. */
#define skip_because(format, ...)                                      \
	do {                                                           \
		print_message("skipped: " format "\n", ##__VA_ARGS__); \
		skip();                                                \
	} while (0)

/* For a test that a sanitizer's own runtime would fail, or that looks at how opscope is built. */
#ifdef __SANITIZE_ADDRESS__
#define require_plain_build() skip_because("this is not the plain build")
#else
#define require_plain_build()
#endif

/* The environment's ONLY picks tests by name. */
#define RUN_TESTS(tests) \
	(cmocka_set_test_filter(getenv("ONLY") ?: "*"), cmocka_run_group_tests(tests, NULL, NULL))

/* Returns the exit status, 128+N for signal N. A command that hangs is killed. */
PRINTF(2) int run(struct fixture *fx, const char *format, ...);

/* Fails the test unless the command succeeds. Returns its standard output. */
PRINTF(2) const char *must(struct fixture *fx, const char *format, ...);

/* The command takes the shell's place, so the child's pid is the command's. */
PRINTF(2) struct child *start(struct fixture *fx, const char *format, ...);

/* Reads its output up to a line that begins with word, and returns the rest of that line. */
const char *child_await(struct fixture *fx, struct child *child, const char *word);
void child_proceed(const struct child *child);
int child_wait(struct child *child);
int child_stop(struct child *child, int signal);

/* Starts `opscope record -q --report r.json ARGUMENTS`, and returns once it is recording. */
PRINTF(2) struct child *start_recording(struct fixture *fx, const char *format, ...);

/* Sends it SIGSTOP, and returns once all of its threads have stopped. */
void child_suspend(struct fixture *fx, const struct child *child);

/* Fails the test unless the condition, a command, soon succeeds. */
PRINTF(2) void eventually(struct fixture *fx, const char *format, ...);

void start_tmux(struct fixture *fx);
/* Types the keys there, and waits for a line that matches. */
void press(struct fixture *fx, const char *keys, const char *shown);

const char *read_file(struct fixture *fx, const char *path);

/* Takes over text. */
const char *fixture_keep(struct fixture *fx, char *text);

void assert_contains_at(const char *text, const char *part, const char *file, int line);
void assert_between_at(double value, double low, double high, const char *file, int line);

#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)
#define assert_between(value, low, high) assert_between_at(value, low, high, __FILE__, __LINE__)
