/*
 * Captures that release 0.1.0 wrote, and the JSON that it gave for them. Scripts rely on that JSON,
 * so each of its keys must still be given, with the same value. New keys may stand beside them.
 *
 * In tests/fixtures/0.1.0, NAME.json.zst is `opscope report -f json NAME*.capture`.
 * NAME.all.json.zst is the same with --all-frames.
 */
#include <fnmatch.h>
#include <glob.h>

#include "capture/reader.h"
#include "support/reports.h"

#define FIXTURES "\"$OPSCOPE_TESTS\"/fixtures/0.1.0/"
#define LAST_RECORD_OF_THE_RELEASE RECORD_HELD

/*
 * Where a report is meant to differ. The glob is matched against "NAME:PATH", as in
 * "peak:cpu.functions.0.self_ns". A correction that excuses no difference fails the test.
 */
static const struct correction {
	const char *glob;
	const char *reason;
} corrections[] = {
	{ "*:findings*", "findings about time are parts of the critical path" },
	{ "torch*:roofline.points.7.efficiency", "a point far above its roof has no efficiency" },
	{ "torch*:roofline.points.7.bound", "nor is it known which roof bounds such a point" },
	{ "*[!l]:cpu.functions*",
	  "the kernel's frames within probes are one function, [profiler]" },
	{ "torch:outside_ops.functions*", "likewise" },
	{ "torch*:steps.*", "steps end at the optimizer's step, and not at a call that repeats" },
	{ "annotated:steps", "a call that merely repeats is no evidence of steps" },
	{ "windows*:steps", "likewise" },
};

struct comparison {
	int values;
	int differences;
	bool is_used[ARRAY_SIZE(corrections)];
};

static void note_difference(struct comparison *comparison, const char *path, const cJSON *released,
			    const cJSON *current)
{
	scoped(memory) char *before = cJSON_PrintUnformatted(released);
	scoped(memory) char *after = cJSON_PrintUnformatted(current);

	for (size_t i = 0; i < ARRAY_SIZE(corrections); i++) {
		if (fnmatch(corrections[i].glob, path, 0) == 0) {
			comparison->is_used[i] = true;
			return;
		}
	}
	comparison->differences++;
	print_error("%s was %.200s, and is %.200s\n", path, before, after ?: "missing");
}

static bool is_same_value(const cJSON *released, const cJSON *current)
{
	if (!current || released->type != current->type)
		return false;
	if (cJSON_IsArray(released))
		return cJSON_GetArraySize(released) == cJSON_GetArraySize(current);
	return cJSON_IsObject(released) || cJSON_Compare(released, current, true);
}

/* The path ends in the separator that the next key follows. */
/* NOLINTNEXTLINE(misc-no-recursion): the fixtures are a few levels deep */
static void compare_members(struct comparison *comparison, const char *path, const cJSON *released,
			    const cJSON *current)
{
	const cJSON *before;
	int index = 0;

	cJSON_ArrayForEach(before, released) {
		const char *key = before->string;
		const cJSON *after = key ? cJSON_GetObjectItemCaseSensitive(current, key)
					 : cJSON_GetArrayItem(current, index);
		scoped(memory) char *here =
			key ? concat(path, key, NULL) : string_printf("%s%d", path, index++);
		scoped(memory) char *below = concat(here, ".", NULL);

		comparison->values++;
		if (is_same_value(before, after))
			compare_members(comparison, below, before, after);
		else
			note_difference(comparison, here, before, after);
	}
}

TEST(every_key_and_value_of_the_releases_json_is_still_given)
{
	scoped(memory) char *names = xstrdup(must(fx, "basename -s .json.zst " FIXTURES "*.zst"));
	struct comparison comparison = {};

	for (char *rest = names, *name; (name = strsep(&rest, "\n")) && *name;) {
		const cJSON *released =
			parse(fx, must(fx, "zstd -dc " FIXTURES "%s.json.zst", name));
		const cJSON *current =
			parse(fx, must(fx, "opscope report -f json %s " FIXTURES "%.*s*.capture",
				       strstr(name, ".all") ? "--all-frames" : "",
				       (int)strcspn(name, "."), name));

		compare_members(&comparison, fixture_keep(fx, concat(name, ":", NULL)), released,
				current);
	}
	print_message("compared %d values\n", comparison.values);
	assert_int_equal(comparison.differences, 0);
	for (size_t i = 0; i < ARRAY_SIZE(corrections); i++) {
		if (!comparison.is_used[i])
			fail_msg("nothing differs at %s, so remove its correction: %s",
				 corrections[i].glob, corrections[i].reason);
	}
}

/* It is of `record --heap exact --probe 'hold_*' -- allocate peak`. */
TEST(a_capture_of_the_release_gives_its_workloads_true_figures)
{
	const cJSON *report =
		parse(fx, must(fx, "opscope report -f json " FIXTURES "peak.capture"));

	assert_true(cJSON_IsTrue(at(report, "session.complete")));
	assert_text(report, "session.host.opscope_version", "0.1.0");
	assert_text(report, "session.command", "allocate peak");
	assert_figure(report, "memory.heap.peak_bytes", 5 * MIB);
	assert_int_equal(site_total(report, "hold_three", "peak_bytes"), 3 * MIB);
}

static void note_type(void *is_seen, struct record *record)
{
	((bool *)is_seen)[record->type] = true;
}

TEST(the_captures_hold_every_type_of_record_that_the_release_wrote)
{
	const char *pattern = must(fx, "printf '%%s*.capture' " FIXTURES);
	bool is_seen[RECORD_TYPES] = {};
	glob_t paths;

	assert_int_equal(glob(pattern, 0, NULL, &paths), 0);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		scoped(file) FILE *file = fopen(paths.gl_pathv[i], "re");
		scoped(dictionary) struct dictionary dictionary = {};

		dictionary_init(&dictionary);
		assert_int_equal(capture_read(file, paths.gl_pathv[i], &dictionary, note_type,
					      is_seen, &(struct error){}),
				 CAPTURE_WHOLE);
	}
	globfree(&paths);
	/* Strings, frames and stacks go to the dictionary, and the JSON's stacks show them. */
	for (int type = RECORD_SESSION; type <= LAST_RECORD_OF_THE_RELEASE; type++) {
		if (!is_seen[type])
			fail_msg("no capture has a record of type %d", type);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(every_key_and_value_of_the_releases_json_is_still_given),
		IN_FIXTURE(a_capture_of_the_release_gives_its_workloads_true_figures),
		IN_FIXTURE(the_captures_hold_every_type_of_record_that_the_release_wrote),
	};

	return RUN_TESTS(tests);
}
