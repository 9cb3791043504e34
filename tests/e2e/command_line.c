/* Options, exit codes, and what is said about bad input. */
#include "support/reports.h"

#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups "

static void assert_refused(struct fixture *fx, const char *command, int status, const char *message)
{
	assert_int_equal(run(fx, "%s", command), status);
	assert_contains(fx->err, message);
	assert_ptr_equal(strchr(fx->err, '\n'), fx->err + strlen(fx->err) - 1);
	assert_int_not_equal(access("started", F_OK), 0);
}

TEST(help_has_examples_and_version_is_one_line)
{
	assert_contains(must(fx, "opscope --help"), "sudo opscope record -- python");
	assert_contains(must(fx, "opscope record --help"), "Examples:");
	assert_contains(must(fx, "opscope report --help"), "Examples:");
	must(fx, "opscope --version | grep -Ex 'opscope [0-9]+\\.[0-9]+\\.[0-9]+'");
}

TEST(each_option_stands_under_its_own_heading)
{
	assert_string_equal(
		must(fx, "for command in record report view diff top dump sweep agent; do opscope "
			 "$command --help; done | grep -A1 '^ [A-Z].*:$' | grep -c '^$' || true"),
		"0\n");
}

TEST(it_installs_with_a_manual_completion_and_a_unit)
{
	must(fx, "MAKEFLAGS= make -sC \"$OPSCOPE_TESTS/..\" -o all install "
		 "BUILD=\"$WORKLOADS/../..\" DESTDIR=$PWD/root PREFIX=/opt");
	assert_contains(must(fx, "PATH=$PWD/root/opt/bin:/usr/bin; opscope record -q -- "
				 "\"$WORKLOADS/spin\" 100; opscope report"),
			"heavy");
	assert_contains(must(fx, "man --warnings -l root/opt/share/man/man1/opscope.1"),
			"--token-file");
	assert_string_equal(fx->err, "");
	assert_string_equal(must(fx, ". root/opt/share/bash-completion/completions/opscope; "
				     "COMP_WORDS=(opscope re); COMP_CWORD=1; _opscope opscope; "
				     "echo ${COMPREPLY[@]}; "
				     "COMP_WORDS=(opscope agent --tok); COMP_CWORD=2; _opscope "
				     "opscope; echo ${COMPREPLY[@]}"),
			    "record report\n--token-file\n");
	must(fx, "grep '^ExecStart=/opt/bin/opscope agent' "
		 "root/opt/lib/systemd/system/opscope-agent.service");
}

/*
 * `make dist` is too slow for every run, so this foresees its link. A later glibc keeps each
 * symbol's old versions, but for stat() and its kin, which 2.28 has in a static archive.
 */
TEST(glibc_2_28_or_the_portable_build_has_each_function_that_is_called)
{
	require_plain_build();
	must(fx, "{ nm -D --defined-only /lib/x86_64-linux-gnu/lib[cm].so.6 | "
		 "sed -En 's/.* (.*[^@])@+GLIBC_2[.](1?[0-9]|2[0-8])([.].*)?$/\\1/p'; "
		 "sed -En 's/^[a-z].* [*]?([a-z_0-9]+)[(].*/\\1/p' "
		 "\"$OPSCOPE_TESTS/../packaging/portable/glibc.c\"; "
		 "printf '%%s\\n' {stat,lstat,fstat,fstatat,mknod,mknodat}{,64}; } | sort -u >old");
	must(fx, "nm -Du \"$(command -v opscope)\" | sed -n 's/.* \\(.*\\)@GLIBC_.*/\\1/p' | "
		 "sort -u >called; grep -x ioctl called");
	assert_string_equal(must(fx, "comm -23 called old"), "");
}

/*
 * Some files of libiberty, such as lrealpath.c, are under the plain GPL. Read the head of a file
 * before adding it here, and keep packaging/portable/notices.txt true.
 */
TEST(no_file_under_the_plain_gpl_is_linked_from_libiberty)
{
	require_plain_build();
	must(fx, "nm -g --defined-only \"$WORKLOADS/../../opscope\" | awk '{ print $3 }' >symbols; "
		 "nm -gA --defined-only $(gcc -print-file-name=libiberty.a) 2>/dev/null | "
		 "awk -F'[: ]' 'NR == FNR { has[$1]; next } $NF in has { print $2 }' symbols - | "
		 "sed 's/[.]o$//' | sort -u >linked; grep -x cp-demangle linked");
	assert_string_equal(
		must(fx,
		     "printf '%%s\\n' argv concat cp-demangle lbasename rust-demangle "
		     "safe-ctype strsignal xexit xmalloc xmemdup xstrdup xstrndup | sort | comm "
		     "-23 linked -"),
		"");
}

TEST(wrong_usage_names_the_remedy)
{
	static const char *const cases[][2] = {
		{ "opscope recrod", "--help" },
		{ "opscope record", "add `-- COMMAND`" },
		{ "opscope record -p 1 -- touch started", "choose one" },
		{ "opscope record -d 5x -- touch started", "such as 500ms" },
		{ "opscope record -d 1,5 -- touch started", "such as 500ms" },
		{ "opscope record -d 0 -- touch started", "leave it out" },
		{ "opscope record -F 0 -- touch started", "from 1 to 20000" },
		{ "opscope record --heap all -- touch started", "auto, exact, off" },
		{ "opscope record --budget nan -- touch started", "percentage" },
		{ "opscope record -p ''", "pgrep" },
		{ "opscope record -p python", "whole number" },
		{ "opscope record --probe libc.so.6: -- touch started", "lacks a function" },
		{ "opscope record --report r.docx -- touch started", ".pftrace" },
		{ "opscope record -o r.json --report ./r.json -- touch started",
		  "different names" },
		{ "opscope report a.ops -o ./a.ops -f json", "would be lost" },
		{ "opscope report a.ops -f xml", "text, html" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(fx, cases[i][0], 2, cases[i][1]);
}

TEST(bad_input_is_refused_before_the_command_starts)
{
	must(fx,
	     "cp \"$(command -v opscope)\" . && echo precious >opscope.ops && echo text >notes");
	assert_refused(fx, AS_NOBODY "./opscope record -- touch started", 125, "sudo");
	assert_refused(fx,
		       "unshare -m sh -c 'mount -t tmpfs none /sys/kernel/btf; opscope record -- "
		       "touch started'",
		       125, "CONFIG_DEBUG_INFO_BTF");
	assert_refused(fx, "opscope record -o missing/x.ops -- touch started", 125,
		       "cannot write missing/x.ops");
	assert_refused(fx, "opscope record -o . -- touch started", 125, "a directory");
	assert_refused(fx, "opscope record --report missing/r.json -- touch started", 125,
		       "cannot write");
	assert_refused(fx, "opscope record --probe 'libc.so.6:no_such*' -- touch started", 125,
		       "matches no function");
	assert_refused(fx, "opscope record --probe 'libnone.so:f' -- touch started", 125,
		       "give its path");
	assert_refused(fx, "opscope record -p 4194303", 1, "no process 4194303");
	assert_refused(fx, "opscope record -- no-such-program", 127, "PATH");
	assert_refused(fx, "opscope record -- ./notes", 126, "cannot run ./notes");
	assert_refused(fx, "opscope report notes", 1, "not an opscope capture");
	assert_refused(fx, "opscope report absent.ops", 1, "cannot read absent.ops");
	assert_string_equal(must(fx, "cat opscope.ops; ls"),
			    "precious\nnotes\nopscope\nopscope.ops\n");
}

TEST(options_may_be_typed_loosely)
{
	const cJSON *report =
		record(fx, "--heap=EXACT --ops ' Off' -F Auto -d '1.5 S' --budget 2.5%% true");

	assert_string_equal(text(report, "session.config.heap"), "exact");
	assert_string_equal(text(report, "session.config.ops"), "off");
	assert_int_equal(number(report, "session.config.duration_ns"), 1500 * MS);
	assert_between(number(report, "session.config.budget_percent"), 2.5, 2.5);
	assert_string_equal(
		must(fx, "opscope report -o R.JSON && cmp R.JSON r.json && opscope report -f Json"),
		read_file(fx, "r.json"));
}

TEST(a_glob_that_never_matched_is_warned_of)
{
	must(fx, "opscope record -q --probe 'no_such*' --probe heavy -- spin 10");
	assert_contains(fx->err, "'no_such*' never matched");
	assert_null(strstr(fx->err, "heavy"));
}

TEST(the_previous_capture_is_kept)
{
	must(fx, "opscope record -q -- echo first && opscope record -q -- echo second");
	assert_contains(must(fx, "opscope report opscope.ops.old"), "echo first");
	assert_contains(must(fx, "opscope report"), "echo second");
}

TEST(under_sudo_the_command_and_the_files_are_the_users)
{
	const char *as_if = "SUDO_UID=65534 SUDO_GID=65534 opscope record -q";

	assert_string_equal(must(fx, "%s --as-root -- id -u", as_if), "0\n");
	assert_string_equal(
		must(fx, "%s --report r.txt -- sh -c 'id -u; id -G; echo $USER'", as_if),
		"65534\n65534\nnobody\n");
	assert_string_equal(must(fx, "stat -c '%%a %%u' opscope.ops; stat -c %%u r.txt"),
			    "600 65534\n65534\n");
	assert_contains(must(fx, "cp \"$(command -v opscope)\" . && " AS_NOBODY "./opscope report"),
			"exit status 0");
}

TEST(the_capabilities_in_the_manual_suffice)
{
	const cJSON *report;

	must(fx, "capabilities=$(grep -o 'CAP_[A-Z_]*' \"$OPSCOPE_TESTS/../docs/security.md\" | "
		 "sed 's/CAP_/,+/' | tr -d '\\n'); "
		 "SUDO_UID=65534 SUDO_GID=65534 setpriv --bounding-set=-all${capabilities,,} "
		 "opscope record -q --report r.json --heap exact -- dd if=/dev/zero of=/dev/null "
		 "bs=1M count=5000");
	report = parse(fx, read_file(fx, "r.json"));
	assert_string_equal(text(source(report, "heap"), "status"), "exact");
	assert_string_equal(text(source(report, "stacks"), "status"), "exact");
	row(report, "cpu.functions", "function", "vfs_read");
}

TEST(doctor_tries_each_source_and_works_without_root)
{
	const cJSON *report = parse(fx, must(fx, "opscope doctor -f json"));

	assert_true(cJSON_IsTrue(at(report, "can_record")));
	assert_string_equal(text(row(report, "checks", "name", "cpu"), "status"), "ok");
	report = parse(fx, must(fx, "cp \"$(command -v opscope)\" . && " AS_NOBODY
				    "./opscope doctor -f json"));
	assert_true(cJSON_IsFalse(at(report, "can_record")));
	assert_contains(text(row(report, "checks", "name", "privilege"), "detail"), "sudo");
}

TEST(progress_shows_only_on_a_terminal)
{
	assert_contains(must(fx, "TERM=xterm script -qec 'opscope record -- sleep 1.5' /dev/null"),
			"recording 1 process");
	must(fx, "TERM=xterm opscope record -- sleep 1.5");
	assert_null(strstr(fx->err, "recording 1 process"));
	assert_contains(fx->err, "exit status 0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(help_has_examples_and_version_is_one_line),
		IN_FIXTURE(each_option_stands_under_its_own_heading),
		IN_FIXTURE(it_installs_with_a_manual_completion_and_a_unit),
		IN_FIXTURE(glibc_2_28_or_the_portable_build_has_each_function_that_is_called),
		IN_FIXTURE(no_file_under_the_plain_gpl_is_linked_from_libiberty),
		IN_FIXTURE(wrong_usage_names_the_remedy),
		IN_FIXTURE(bad_input_is_refused_before_the_command_starts),
		IN_FIXTURE(options_may_be_typed_loosely),
		IN_FIXTURE(a_glob_that_never_matched_is_warned_of),
		IN_FIXTURE(the_previous_capture_is_kept),
		IN_FIXTURE(under_sudo_the_command_and_the_files_are_the_users),
		IN_FIXTURE(the_capabilities_in_the_manual_suffice),
		IN_FIXTURE(doctor_tries_each_source_and_works_without_root),
		IN_FIXTURE(progress_shows_only_on_a_terminal),
	};

	return RUN_TESTS(tests);
}
