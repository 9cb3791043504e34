/* A secret on a command line reaches the command, and no file or message of ours. */
#include "capture/reader.h"
#include "support/reports.h"
#include "sweep/manifest.h"

#define SECRET "hunter2"
#define SWEEP "opscope sweep --cpus 1 --idle 0 --warmup 0 --repeat 1 "

static void ignore_record(void *context, struct record *record)
{
}

/* Reads its strings as they are stored, since a report would mask them again. */
static void assert_capture_is_clean(const char *path)
{
	scoped(file) FILE *file = fopen(path, "re");
	scoped(dictionary) struct dictionary dictionary = {};
	struct error err;
	int masks = 0;

	dictionary_init(&dictionary);
	assert_int_equal(capture_read(file, path, &dictionary, ignore_record, NULL, &err), 0);
	vec_for_each(string, &dictionary.strings) {
		if (strstr(*string, "hunter"))
			fail_msg("%s holds %s", path, *string);
		masks += strstr(*string, "***") != NULL;
	}
	assert_int_not_equal(masks, 0);
}

TEST(a_launched_commands_and_its_childrens_secrets_are_in_no_capture_or_report)
{
	/* The last command is cut off at 4,096 bytes, before the "@" of its URL. */
	must(fx, "opscope record --report r.json --report r.html --report r.md --report r.pftrace "
		 "-- env HF_TOKEN=" SECRET " sh -c 'echo $HF_TOKEN; /bin/true --max-tokens 128 "
		 "--api-key $HF_TOKEN; /bin/true $(printf %%04071d 0) db://u:$HF_TOKEN@host'");
	assert_string_equal(fx->out, SECRET "\n");
	assert_null(strstr(fx->err, "hunter"));
	assert_capture_is_clean("opscope.ops");
	assert_int_equal(run(fx, "grep -a hunter r.*"), 1);
	row(parse(fx, read_file(fx, "r.json")), "processes", "command",
	    "/bin/true --max-tokens 128 --api-key ***");
	assert_int_equal(run(fx, "opscope record -- HF_TOKEN=" SECRET " true"), 127);
	assert_contains(fx->err, "cannot run HF_TOKEN=***");
}

TEST(a_running_processs_secrets_are_masked_too)
{
	struct child *target = start(fx, "sh -c 'echo ready; read go' x --password=" SECRET);

	child_await(fx, target, "ready");
	must(fx, "opscope record -q -d 100ms -p %d", target->pid);
	assert_capture_is_clean("opscope.ops");
}

/* As version 0.1.0 wrote it. */
static void unmask_manifest(const char *secret)
{
	scoped(json) cJSON *manifest = NULL;
	struct error err;

	assert_int_equal(manifest_read("opscope-sweep", &manifest, &err), 0);
	cJSON_ReplaceItemInArray(member(member(member(manifest, "identity"), "plan"), "command"), 4,
				 cJSON_CreateString(secret));
	cJSON_ReplaceItemInObject(manifest, "title", cJSON_CreateString("sh --token " SECRET));
	assert_int_equal(manifest_write("opscope-sweep", manifest, &err), 0);
}

TEST(a_sweep_keeps_secrets_out_of_its_results_and_still_resumes)
{
	const char *sweep = SWEEP "--size 0,1 -- sh job.sh {size} --token";
	const char *search = "grep -r --exclude=*.log hunter opscope-sweep";

	must(fx, "echo 'echo $3 >>ran; echo \"$3 has expired\"; exit $1' >job.sh; %s " SECRET,
	     sweep);
	assert_null(strstr(fx->out, SECRET));
	assert_int_equal(run(fx, "%s", search), 1);
	assert_contains(read_file(fx, "opscope-sweep/summary.csv"), "*** has expired");
	assert_capture_is_clean("opscope-sweep/cells/1.ops");

	must(fx, "%s renewed", sweep);
	unmask_manifest(SECRET);
	must(fx, "%s " SECRET, sweep);
	assert_int_equal(run(fx, "%s", search), 1);
	assert_string_equal(must(fx, "xargs <ran"), SECRET " " SECRET " " SECRET "\n");
	assert_int_equal(run(fx, "%s " SECRET " more", sweep), 1);
	assert_contains(fx->err, "differs in its plan (command)");
}

TEST(a_sweeps_urls_are_masked_in_its_results_and_messages)
{
	must(fx, SWEEP "--no-profile --url 'http://me:" SECRET "@127.0.0.1:{port}/' --ready "
		       "'http://127.0.0.1:{port}/health?api_key=" SECRET "' --timeout 1s --header "
		       "'Authorization: " SECRET "' --events -- server {port} 0 >events");
	assert_int_equal(run(fx, "grep -r --exclude=*.log hunter opscope-sweep events"), 1);
	assert_int_equal(run(fx, SWEEP "--url ftp://me:" SECRET "@127.0.0.1/ -- true"), 2);
	assert_contains(fx->err, "ftp://me:***@127.0.0.1/");
}

TEST(a_failed_cells_last_line_is_masked_before_it_is_cut)
{
	must(fx,
	     "printf '%%s\\n' 'bad hunter3 hunter4 hunter5' 'sent Authorization: Bearer hunter6' "
	     "'ran --token hunter7' \"TOKEN=$(seq -s_ 200)hunter8\" >lines");
	must(fx,
	     SWEEP "--no-profile --size 1,2,3,4 --url 'http://me:hunter3@127.0.0.1:{port}/' "
		   "--header 'Authorization: Bearer hunter4' --body '{\"api_key\": \"hunter5\"}' "
		   "--events -- sh -c 'sed -n {size}p lines; exit 1' >events");
	must(fx, SWEEP "-o under --under 'env HF_TOKEN=hunter9' -- sh -c '! printenv HF_TOKEN'");
	assert_string_equal(
		must(fx, "grep -rl --exclude=*.log hunter opscope-sweep under events; :"), "");
	assert_contains(read_file(fx, "events"), "exit status 1: bad *** *** ***");
	assert_contains(read_file(fx, "under/summary.csv"), "exit status 1: ***");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(
			a_launched_commands_and_its_childrens_secrets_are_in_no_capture_or_report),
		IN_FIXTURE(a_running_processs_secrets_are_masked_too),
		IN_FIXTURE(a_sweep_keeps_secrets_out_of_its_results_and_still_resumes),
		IN_FIXTURE(a_sweeps_urls_are_masked_in_its_results_and_messages),
		IN_FIXTURE(a_failed_cells_last_line_is_masked_before_it_is_cut),
	};

	return RUN_TESTS(tests);
}
