/* Nothing is lost to a full disk or a damaged file, and no pipe keeps opscope from ending. */
#include <signal.h>
#include <sys/syscall.h>

#include "support/reports.h"

#define CAPTURE "\"$OPSCOPE_TESTS/fixtures/0.1.0/peak.capture\""
#define IN_SMALL_DISK(size) \
	"mkdir small; unshare -m bash -c 'mount -t tmpfs -o size=" size " none small; "
/* Well within the 15 s after which opscope gives up on an orderly stop. */
#define PROMPTLY_MS 8000

/* Makes a FIFO that is full, with a reader that never reads. */
static void start_stalled_reader(struct fixture *fx, const char *name)
{
	child_await(fx,
		    start(fx,
			  "sh -c 'mkfifo %s; exec 3<>%s; head -c 65536 /dev/zero >&3; echo full; "
			  "read never'",
			  name, name),
		    "full");
}

static void await_blocked(struct fixture *fx, const struct child *child, int call)
{
	eventually(fx, "grep '^%d ' /proc/%d/syscall && grep '^State:.S' /proc/%d/status", call,
		   child->pid, child->pid);
}

static int terminate(struct child *child)
{
	uint64_t start_ns = now_ns();
	int status = child_stop(child, SIGTERM);

	assert_between((double)(now_ns() - start_ns), 0, PROMPTLY_MS * MS);
	return status;
}

TEST(fifos_get_the_capture_and_the_reports)
{
	must(fx, "mkfifo c.ops a.txt b.json; cat c.ops >copy.ops & (cat a.txt >a; cat b.json >b) & "
		 "opscope record -o c.ops --report a.txt --report b.json -- spin 100 && wait");
	assert_null(strstr(fx->err, "wrote"));
	assert_contains(read_file(fx, "a"), "heavy");
	assert_true(cJSON_IsTrue(at(parse(fx, read_file(fx, "b")), "session.complete")));
	must(fx, "opscope report copy.ops -o b.json & cmp b.json b && wait $!");
	must(fx, "test -p c.ops -a -p a.txt -a -p b.json -a ! -e c.ops.old");
}

TEST(a_capture_can_be_piped_from_record_to_report)
{
	struct child *target = start(fx, "spin 60000");

	assert_contains(
		must(fx, "opscope record -q -d 1.2s -o - -p %d | opscope report -", target->pid),
		"heavy");
	assert_int_equal(run(fx, "opscope record -o - -- touch started | cat"), 125);
	assert_contains(fx->err, "mixed into the capture");
	assert_int_equal(run(fx, "opscope record -q -o - -p %d | true", target->pid), 1);
	assert_contains(fx->err, "Broken pipe");
}

TEST(standard_input_is_read_whole_and_can_be_merged)
{
	const char *direct = must(fx, "opscope report -f json " CAPTURE);

	assert_string_equal(must(fx, "opscope report -f json - <" CAPTURE), direct);
	assert_string_equal(must(fx, "cat " CAPTURE " | opscope report -f json -"), direct);
	must(fx, "opscope record -q -- true");
	assert_string_equal(
		must(fx, "cat opscope.ops | opscope report -f json - <(cat " CAPTURE ")"),
		must(fx, "opscope report -f json opscope.ops " CAPTURE));
	must(fx, "cat opscope.ops | opscope diff opscope.ops -");
	assert_int_equal(run(fx, "opscope report - </dev/zero"), 1);
	assert_contains(fx->err, "standard input is not an opscope capture");
	assert_int_equal(run(fx, "opscope report -"), 1);
	assert_contains(fx->err, "standard input is empty");
}

TEST(sigterm_ends_the_wait_for_a_fifos_reader)
{
	struct child *target = start(fx, "sleep 600"), *recorder, *reporter;

	must(fx, "mkfifo unread.txt");
	recorder = start_recording(fx, "--report unread.txt -p %d 2>log", target->pid);
	assert_int_equal(terminate(recorder), 1);
	assert_contains(read_file(fx, "log"), "nothing reads that FIFO");
	assert_true(cJSON_IsTrue(at(parse(fx, read_file(fx, "r.json")), "session.complete")));

	recorder = start(fx, "opscope record -o unread.txt -- true");
	reporter = start(fx, "opscope report -o unread.txt");
	await_blocked(fx, recorder, SYS_openat);
	assert_int_equal(terminate(recorder), 128 + SIGTERM);
	assert_int_equal(terminate(reporter), 128 + SIGTERM);
}

TEST(sigterm_ends_each_command_whose_output_has_stalled)
{
	static const char *const commands[] = {
		"record -q -o a.ops --report full.txt -- true",
		"record -q -o full.txt -- true",
		"record -o b.ops -- true 2>full.txt",
		"report " CAPTURE " >full.txt",
		"view --no-browser " CAPTURE " 2>full.txt",
		"agent --listen off -- true 2>full.txt",
		"sweep --idle 0 --no-profile --events -- true >full.txt 2>&1",
	};
	struct child *children[ARRAY_SIZE(commands)];
	uint64_t start_ns;

	start_stalled_reader(fx, "full.txt");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		children[i] = start(fx, "opscope %s", commands[i]);
		await_blocked(fx, children[i], SYS_write);
	}
	start_ns = now_ns();
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		kill(children[i]->pid, SIGTERM);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		child_wait(children[i]);
	assert_between((double)(now_ns() - start_ns), 0, PROMPTLY_MS * MS);
	must(fx, "opscope report a.ops && opscope report b.ops");
}

/* The signal comes before the write that stalls, and the recording still ends in good order. */
TEST(a_stalled_reader_holds_up_neither_the_recording_nor_its_end)
{
	struct child *target = start(fx, "spin 60000"), *recorder;

	start_stalled_reader(fx, "full.ops");
	recorder =
		start(fx, "opscope record -q -o full.ops --report r.json -p %d 2>log", target->pid);
	eventually(fx, "test $(stat -Lc %%s $(find /proc/%d/fd -lname '/tmp/#*')) -gt 500",
		   recorder->pid);
	assert_int_equal(terminate(recorder), 1);
	assert_contains(read_file(fx, "log"), "cannot write full.ops");
	assert_true(cJSON_IsTrue(at(parse(fx, read_file(fx, "r.json")), "session.complete")));
}

TEST(sigterm_ends_a_sweep_that_is_hashing_and_leaves_no_draft_of_a_report)
{
	struct child *sweep, *reporter;

	must(fx, "truncate -s 1T weights; mkfifo slow.ops; mkdir out");
	sweep = start(fx, "opscope sweep --input weights -- true");
	reporter = start(fx, "opscope report slow.ops -o out/r.html");
	eventually(fx, "ls -l /proc/%d/fd | grep weights", sweep->pid);
	eventually(fx, "ls -l /proc/%d/fd | grep /out/", reporter->pid);
	assert_int_equal(terminate(sweep), 128 + SIGTERM);
	assert_int_equal(terminate(reporter), 128 + SIGTERM);
	assert_string_equal(must(fx, "ls -A out"), "");
}

/* Hiding /proc takes the same route as a file system that has no unnamed files, such as NFS. */
TEST(a_draft_that_needs_a_name_is_renamed_or_removed)
{
	require_plain_build();
	must(fx, "mkdir out; unshare -m sh -ec 'mount -t tmpfs none /proc; opscope report -o "
		 "out/r.txt " CAPTURE "; ! opscope report -o out/none.txt absent.ops'");
	assert_string_equal(must(fx, "ls -A out"), "r.txt\n");
	assert_contains(read_file(fx, "out/r.txt"), "hold_three");
}

TEST(wrote_is_said_only_of_a_capture_that_is_there)
{
	const char *once_there = "until test -e out/x.ops; do sleep 0.05; done";

	must(fx, "mkdir out; opscope record -o out/x.ops -- sh -c '%s; rm out/*'", once_there);
	assert_contains(fx->err, "wrote out/x.ops");
	assert_contains(must(fx, "opscope report out/x.ops && rm out/x.ops"), "exit status 0");
	must(fx, "opscope record -o out/x.ops -- sh -c '%s; mv out/x.ops y.ops'", once_there);
	assert_contains(fx->err, "no longer at out/x.ops");
	assert_null(strstr(fx->err, "wrote"));
	assert_int_equal(run(fx,
			     "opscope record -o out/x.ops --report r.txt -- sh -c '%s; rm -r out'",
			     once_there),
			 125);
	assert_contains(fx->err, "cannot write out/x.ops");
	assert_null(strstr(fx->err, "wrote"));
	assert_contains(read_file(fx, "r.txt"), "exit status 0");
}

TEST(a_disk_that_is_full_or_fills_up_displaces_no_capture)
{
	assert_string_equal(
		must(fx,
		     IN_SMALL_DISK(
			     "256k") "cd small; echo last >x.ops; echo older >x.ops.old; "
				     "echo report >r.txt; cat /dev/zero >filler; "
				     "opscope record -o x.ops -- touch ../started; echo $?; "
				     "opscope report -o r.txt " CAPTURE "; echo $?; "
				     "cat x.ops x.ops.old r.txt; truncate -s -32K filler; "
				     "opscope record -o x.ops --heap exact -- sh -c \"until test "
				     "-e .x.ops.older; do sleep 0.1; done; exec allocate flood "
				     "400000\" >/dev/null; echo $?; cat x.ops x.ops.old; ls -A; "
				     "rm filler; opscope record -q -o x.ops -- true; cat "
				     "x.ops.old; ls -A' | xargs"),
		"125 1 last older report 125 last older filler r.txt x.ops x.ops.old x.ops.partial "
		"last r.txt x.ops x.ops.old x.ops.partial\n");
	assert_contains(fx->err, "the previous capture is unchanged");
	assert_int_not_equal(access("started", F_OK), 0);
}

/* The disk fills between two captures, and stays full while the next recorder starts. */
TEST(an_agent_on_a_full_disk_leaves_no_empty_capture)
{
	must(fx, IN_SMALL_DISK("1m") "opscope agent --listen off --period 1s -o small/a -- sh -c "
				     "\"spin 1300; cat /dev/zero >small/filler; sleep 3\"; cp -r "
				     "small/a .'");
	assert_contains(fx->err, "No space left");
	assert_string_equal(must(fx, "find a -type f '(' -size -100c -o ! -name '*Z.ops' ')'"), "");
	assert_contains(must(fx, "opscope report a"), "heavy");
	assert_string_equal(fx->err, "");
}

TEST(a_directorys_empty_and_damaged_captures_are_skipped_with_a_warning)
{
	const char *alone = must(fx, "opscope report -f json " CAPTURE);
	const cJSON *report;

	assert_string_equal(must(fx,
				 "mkdir d; cp " CAPTURE " d/good.ops; touch d/empty.ops; mkfifo "
				 "d/fifo.ops; ln -s none d/gone.ops; opscope report -f json d"),
			    alone);
	assert_contains(fx->err, "warning: d/empty.ops is empty; it is skipped");
	assert_contains(fx->err, "d/fifo.ops is not a regular file");
	report = parse(fx, must(fx, "head -c 40 d/good.ops >d/cut.ops; seq 99 >d/text.ops; opscope "
				    "report -f json d"));
	assert_contains(fx->err, "d/cut.ops is damaged");
	assert_contains(fx->err, "d/text.ops is not an opscope capture");
	assert_int_equal(number(report, "memory.heap.peak_bytes"), 5 * MIB);
	/* What those held is missing from the figures, so no gate may pass. */
	assert_true(cJSON_IsFalse(at(report, "session.complete")));
	assert_int_equal(run(fx, "opscope report --fail-on critical d"), 1);
	assert_int_equal(run(fx, "opscope report d/good.ops d/empty.ops"), 1);
	assert_int_equal(run(fx, "rm d/good.ops; opscope report d"), 1);
	assert_contains(fx->err, "every capture there is empty or damaged");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(fifos_get_the_capture_and_the_reports),
		IN_FIXTURE(a_capture_can_be_piped_from_record_to_report),
		IN_FIXTURE(standard_input_is_read_whole_and_can_be_merged),
		IN_FIXTURE(sigterm_ends_the_wait_for_a_fifos_reader),
		IN_FIXTURE(sigterm_ends_each_command_whose_output_has_stalled),
		IN_FIXTURE(a_stalled_reader_holds_up_neither_the_recording_nor_its_end),
		IN_FIXTURE(sigterm_ends_a_sweep_that_is_hashing_and_leaves_no_draft_of_a_report),
		IN_FIXTURE(a_draft_that_needs_a_name_is_renamed_or_removed),
		IN_FIXTURE(wrote_is_said_only_of_a_capture_that_is_there),
		IN_FIXTURE(a_disk_that_is_full_or_fills_up_displaces_no_capture),
		IN_FIXTURE(an_agent_on_a_full_disk_leaves_no_empty_capture),
		IN_FIXTURE(a_directorys_empty_and_damaged_captures_are_skipped_with_a_warning),
	};

	return RUN_TESTS(tests);
}
