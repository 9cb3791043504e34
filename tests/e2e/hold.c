/* A program is held with ptrace as it loads, and must never be able to tell. */
#include <signal.h>

#include "support/reports.h"

TEST(no_program_finds_itself_traced)
{
	static const char *const modes[] = { "epoll", "traceme", "attach", "status" };

	build(fx, "musl-gcc", "untraced.c", "-o musl");
	record(fx, "-- untraced epoll");
	record(fx, "-- untraced-static traceme");
	record(fx, "-- ./musl epoll");
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++)
		record(fx, "-- env %s %s", i % 2 ? "untraced" : "untraced-static", modes[i]);
}

/* It stops its own threads with ptrace, to look for leaks. */
TEST(a_preloaded_sanitizer_checks_for_leaks)
{
	record(fx, "-- env LD_PRELOAD=$(gcc -print-file-name=libasan.so) /usr/bin/python3 -S -c 1");
	assert_string_equal(fx->err, "");
}

TEST(a_stopped_recorder_does_not_hold_an_exec)
{
	struct child *target = start(fx, "sh -c 'echo ready; read x; exec untraced status'");
	struct child *recorder;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "-p %d", target->pid);
	child_suspend(fx, recorder);
	child_proceed(target);
	assert_int_equal(child_wait(target), 0);
	kill(recorder->pid, SIGCONT);
	assert_int_equal(child_wait(recorder), 0);
}

TEST(a_set_user_id_program_keeps_its_rights)
{
	must(fx, "cp /usr/bin/id id; chmod u+s id");
	must(fx, "SUDO_UID=65534 SUDO_GID=65534 opscope record -q -- env ./id -u");
	assert_string_equal(fx->out, must(fx, "setpriv --reuid 65534 ./id -u"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(no_program_finds_itself_traced),
		IN_FIXTURE(a_preloaded_sanitizer_checks_for_leaks),
		IN_FIXTURE(a_stopped_recorder_does_not_hold_an_exec),
		IN_FIXTURE(a_set_user_id_program_keeps_its_rights),
	};

	return RUN_TESTS(tests);
}
