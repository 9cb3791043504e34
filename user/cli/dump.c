/* opscope dump */
#include "analysis/stacks/folding.h"
#include "cli/dump_output.h"
#include "cli/recording.h"

enum key {
	KEY_ALL_FRAMES = KEYS_AFTER_TARGET,
};

struct dump_options {
	struct recording_options target;
	bool as_json;
	bool keeps_all_frames;
};

static const struct argp_option known_options[] = {
	{ .doc = "Target:" },
	TARGET_OPTIONS("Every process of the host"),
	{ .doc = "Output:" },
	{ "format", 'f', "FORMAT", 0, "text (the default) or json" },
	{ "all-frames", KEY_ALL_FRAMES, NULL, 0, "Keep the interpreter's own frames" },
	{},
};

static void check_target(const struct recording_options *target)
{
	int count = recording_count_targets(target);

	if (!count)
		cli_usage_error("nothing to dump; add a PID, `--cgroup PATH`, `--container ID` or "
				"`-a`");
	if (count > 1)
		cli_usage_error("more than one target was given; choose one of pids, --cgroup, "
				"--container and -a");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct dump_options *options = state->input;

	switch (key) {
	case ARGP_KEY_ARG:
		cli_pids("PID", text, &options->target.config.pids);
		break;
	case 'f':
		options->as_json = cli_choice("-f", text, (const char *[]){ "text", "json", NULL });
		break;
	case KEY_ALL_FRAMES:
		options->keeps_all_frames = true;
		break;
	case ARGP_KEY_END:
		check_target(&options->target);
		break;
	default:
		return recording_parse_target(&options->target, key, text);
	}
	return 0;
}

static const struct argp parser = {
	known_options,
	parse_option,
	"PID[,PID...]\n--cgroup PATH | --container ID | -a",
	"Prints where every thread of the targets is now, with its native and Python frames, and "
	"stops none of them. Threads with like stacks are grouped, and the odd one out comes first."
	"\vExamples:\n  sudo opscope dump 4242\n  sudo opscope dump --container 3f9a -f json",
};

static void fold_stacks(struct dump *dump)
{
	scoped(folding) struct folding folding = {};

	vec_for_each(thread, &dump->threads)
		thread->stack = folding_apply(&folding, &dump->dictionary, thread->stack);
}

int dump_main(int argc, char **argv)
{
	scoped(dump) struct dump dump = {};
	struct dump_options options = {};
	struct error err;
	int result;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	if (geteuid() != 0)
		result = error_set(&err, -EPERM, "reading threads needs root; run it with sudo");
	else
		result = recording_prepare(&options.target, &err)
				 ?: dump_take(&dump, &options.target.config, &err);
	recording_options_cleanup(&options.target);
	if (result) {
		cli_say("%s", err.text);
		return EXIT_FAILURE;
	}
	if (!options.keeps_all_frames)
		fold_stacks(&dump);
	if (options.as_json)
		dump_write_json(stdout, &dump);
	else
		dump_write_text(stdout, &dump);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		cli_say("cannot write the threads: %s; free some space", strerror(errno));
		return EXIT_FAILURE;
	}
	table_for_each(const void, problem, &dump.library.problems)
		cli_say("%s", (const char *)table_key(problem));
	return EXIT_SUCCESS;
}
