/* Python frames, on Debian's interpreter and on each that tools/setup has installed. */
#include <glob.h>

#include "support/reports.h"

#define SCRIPT "\"$OPSCOPE_TESTS/workloads/frames.py\""
#define DEBIAN "/usr/bin/python3"

static int line_of(struct fixture *fx, const char *comment)
{
	return (int)strtol(must(fx, "grep -n '# %s$' " SCRIPT, comment), NULL, 10);
}

static const char *three_frames(struct fixture *fx)
{
	return fixture_keep(
		fx, string_printf("_start;*<module> (frames.py:%d);top (frames.py:%d);middle "
				  "(frames.py:%d);leaf (frames.py:%d)*",
				  line_of(fx, "starts"), line_of(fx, "calls directly"),
				  line_of(fx, "calls through C"), line_of(fx, "spins")));
}

static void check_supported(struct fixture *fx, const char *python)
{
	const cJSON *report = record(fx, "--heap off -- %s -S " SCRIPT " top", python);

	print_message("%s\n", python);
	assert_between(stack_share(fx, "", three_frames(fx)), 0.7, 1);
	assert_between(whole_stack_share(report), 0.98, 1);
	assert_string_equal(text(source(report, "stacks"), "status"), "exact");
	assert_int_equal(number(report, "cpu.python_lines.0.line"), line_of(fx, "spins"));
	assert_contains(text(report, "cpu.python_lines.0.file"), "/tests/workloads/frames.py");
	/* With every frame kept, sorted() and a new call of the loop lie between the last two. */
	assert_between(stack_share(fx, "--all-frames",
				   "*;middle (frames.py:*);*;*;_PyEval_EvalFrameDefault;leaf (*"),
		       0.7, 1);

	/* Each function runs for 4 ms, so the rate must not fall. */
	record(fx, "--heap off -F 2000 -- %s -S " SCRIPT " discarded", python);
	assert_between(strtod(must(fx, "opscope report -qf folded | grep -o 'made_1.. "
				       "(<string>:2);leaf' | sort -u | wc -l"),
			      NULL),
		       98, 100);
}

static void check_unsupported(struct fixture *fx, const char *command, const char *version)
{
	const cJSON *report = record(fx, "--heap off -- %s", command);
	const char *reason = text(source(report, "stacks"), "reason");

	assert_contains(reason, version);
	assert_null(strstr(strstr(reason, version) + 1, version));
	assert_int_equal(cJSON_GetArraySize(at(report, "cpu.python_lines")), 0);
	assert_between(stack_share(fx, "", "_start;*;_PyEval_EvalFrameDefault*"), 0.6, 1);
}

TEST(debians_stripped_static_and_shared_builds)
{
	check_supported(fx, DEBIAN);
	build(fx, "gcc", "embed-python.c",
	      ""
	      "$(x86_64-linux-gnu-python3-config --embed --ldflags) -o embedded");
	check_supported(fx, "env PYTHONHOME=/usr ./embedded");
}

TEST(a_future_version_is_named)
{
	build(fx, "gcc", "future-python.c", "-rdynamic -o future");
	check_unsupported(fx, "./future", "Python 3.99");
}

TEST(every_other_version_is_read_or_named)
{
	const char *pattern =
		fixture_keep(fx, concat(getenv("OPSCOPE_CACHE"), "/python-*/bin/python", NULL));
	glob_t found = {};

	if (glob(pattern, 0, NULL, &found) != 0)
		skip_because("tools/setup needs micromamba to install other versions of Python");
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *command =
			fixture_keep(fx, concat(found.gl_pathv[i], " -S " SCRIPT " top", NULL));

		if (strstr(command, "python-3.8/"))
			check_unsupported(fx, command, "Python 3.8 or older");
		else
			check_supported(fx, found.gl_pathv[i]);
	}
	globfree(&found);
}

TEST(threads_have_frames_without_the_gil_and_above_native_ones)
{
	record(fx, "--heap off -- " DEBIAN " " SCRIPT " threads");
	assert_between(
		stack_share(fx, "",
			    "*;Thread.run (threading.py:*);größe_測定 (frames.py:*);deflate*"),
		0.5, 1);
}

TEST(allocations_have_python_lines_when_attached)
{
	struct child *target = start(fx, "env PAUSE=1 " DEBIAN " " SCRIPT " top"), *recorder;
	const cJSON *site;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "--heap exact -p %d", target->pid);
	child_proceed(target);
	assert_int_equal(child_wait(recorder), 0);
	site = at(parse(fx, read_file(fx, "r.json")), "memory.heap.sites.0");
	assert_between(number(site, "peak_bytes"), 3000001, 3000100);
	assert_string_equal(text(site, "stack.0.function"), "leaf");
	assert_int_equal(number(site, "stack.0.line"), line_of(fx, "allocates"));
	assert_string_equal(text(site, "stack.1.function"), "middle");
}

TEST(a_forked_child_has_them_too)
{
	record(fx, "--heap off -- " DEBIAN " " SCRIPT " fork");
	assert_between(
		stack_share(fx, "", "_start;*;fork (frames.py:*);top (*);middle (*);leaf (*"), 0.7,
		1);
}

TEST(deep_recursion_is_whole_up_to_the_limit_and_then_counted)
{
	const cJSON *report;

	for (int depth = 100; depth <= 500; depth += 400) {
		assert_between(whole_stack_share(record(
				       fx, "--heap off -- " DEBIAN " " SCRIPT " deep %d", depth)),
			       0.98, 1);
		assert_int_equal(
			strtol(must(fx,
				    "opscope report -qf folded --top 1 | grep -o 'deep (' | wc -l"),
			       NULL, 10),
			depth);
	}
	report = record(fx, "--heap off -- " DEBIAN " -S " SCRIPT " deep 5000");
	assert_between(number(report, "cpu.truncated_stack_samples") /
			       number(report, "cpu.samples"),
		       0.7, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(debians_stripped_static_and_shared_builds),
		IN_FIXTURE(a_future_version_is_named),
		IN_FIXTURE(every_other_version_is_read_or_named),
		IN_FIXTURE(threads_have_frames_without_the_gil_and_above_native_ones),
		IN_FIXTURE(allocations_have_python_lines_when_attached),
		IN_FIXTURE(a_forked_child_has_them_too),
		IN_FIXTURE(deep_recursion_is_whole_up_to_the_limit_and_then_counted),
	};

	return RUN_TESTS(tests);
}
