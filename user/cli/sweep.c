/* opscope sweep */
#include "sweep/sweep.h"

#include "base/place.h"
#include "cli/sweep_options.h"
#include "host/features.h"
#include "record/launch.h"
#include "sweep/manifest.h"
#include "sweep/tui.h"

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct sweep_options *options = state->input;

	if (key == ARGP_KEY_ARG) {
		for (state->next--; state->next < state->argc; state->next++)
			words_add_copies(&options->given[OPTION_COMMAND], state->argv[state->next]);
		return 0;
	}
	if (key < OPTION_OUTPUT || key >= SWEEP_OPTIONS)
		return ARGP_ERR_UNKNOWN;
	words_add_copies(&options->given[key], text ?: "");
	return 0;
}

static const struct argp parser = {
	sweep_option_list,
	parse_option,
	"-- COMMAND [ARGUMENT...]\n--model NAME\n--plan FILE | --audit DIR | --tui",
	"Measures one workload at each mix of limits and input sizes, and says why each is as slow "
	"as it is. The same command again resumes. Needs root."
	"\v{cpus}, {memory}, {gpu}, {size}, {port} and {weights} are replaced anywhere in the "
	"command and the request.\n\nExamples:\n"
	"  sudo opscope sweep --cpus 1,2,4 --size 16,256 -- ./infer --tokens {size}\n"
	"  sudo env PATH=\"$PATH\" opscope sweep --cpus 1,2 --slo 100ms \\\n"
	"       --model distilbert/distilgpt2 -o model-sweep\n"
	"  sudo opscope sweep --memory 1G,2G --url 'http://127.0.0.1:{port}/' \\\n"
	"       --rate 20 -o server-sweep -- ./server --port {port}",
};

static bool is_in_form(enum sweep_option key)
{
	return (key >= OPTION_CPUS && key <= OPTION_REPEAT) || key == OPTION_SLO ||
	       key == OPTION_URL || key == OPTION_MODEL || key == OPTION_IMAGE ||
	       key == OPTION_OUTPUT;
}

static void fill_field(struct form_field *field, const word_vec *given)
{
	scoped(vec) vec(char) words = {};
	scoped(memory) char *command = NULL;

	vec_for_each(word, given) {
		vec_append(&words, *word, strlen(*word));
		vec_push(&words, *field->option && word < vec_last(given) ? ',' : '\0');
	}
	command = text_command_line(words.items, words.count);
	if (words.count &&
	    snprintf(field->text, sizeof(field->text), "%s",
		     *field->option ? words.items : command) >= (int)sizeof(field->text))
		cli_usage_error("--tui takes at most %zu bytes in a field; run it without",
				sizeof(field->text) - 1);
}

static int run_tui(const struct sweep_options *options, struct error *err)
{
	scoped(vec) vec(struct form_field) fields = {};
	scoped(words) word_vec others = {};

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		cli_usage_error("--tui needs a terminal; from a script, use --events");
	for (const struct argp_option *option = sweep_option_list; option->name || option->doc;
	     option++) {
		if (option->name && is_in_form(option->key))
			fill_field(vec_push(&fields, { option->name, option->doc }),
				   &options->given[option->key]);
		for (size_t i = 0; !is_in_form(option->key) && option->key < OPTION_PLAN &&
				   i < options->given[option->key].count;
		     i++)
			words_add(&others, concat("--", option->name, option->arg ? "=" : "",
						  options->given[option->key].items[i], NULL));
	}
	fill_field(
		vec_push(&fields,
			 { "", "What to run, with quotes as in a shell, unless there is a model" }),
		&options->given[OPTION_COMMAND]);
	return tui_run(fields.items, fields.count, &others, err);
}

static int run_plan(struct sweep_options *options, struct error *err)
{
	scoped(plan) struct plan plan = {};
	int result;

	sweep_options_make_plan(options, &plan);
	if (plan.profiles && features_check_privilege(err) != 0)
		return error_set(err, -EPERM,
				 "profiling each cell needs root and BPF; run it with sudo, or add "
				 "--no-profile");
	result = sweep_run(&plan, sweep_option(options, OPTION_EVENTS), err);
	if (result > 0)
		cli_say("stopped; the same command resumes from %s", plan.directory);
	else if (!result)
		cli_say("wrote and audited %s; open %s/report.html", plan.directory,
			plan.directory);
	return result;
}

static bool is_roots_alone(const char *directory)
{
	WITH_DIRECTORY(place, directory);

	return place.is_roots;
}

static int audit(const char *directory, struct error *err)
{
	if (!is_roots_alone(directory))
		owner_drop_root();
	return manifest_audit(directory, err)
		       ?: puts("Every cell is there, and every file is as it was written.") < 0;
}

int sweep_main(int argc, char **argv)
{
	scoped(sweep_options) struct sweep_options options = {};
	struct error err;
	int result;

	argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &options);
	if (sweep_option(&options, OPTION_PLAN))
		sweep_options_read_file(&options, sweep_option(&options, OPTION_PLAN));
	if (sweep_option(&options, OPTION_AUDIT))
		result = audit(sweep_option(&options, OPTION_AUDIT), &err);
	else
		result = sweep_option(&options, OPTION_TUI) ? run_tui(&options, &err)
							    : run_plan(&options, &err);
	if (result >= 0)
		return result ? EXIT_BY_SIGNAL + result : EXIT_SUCCESS;
	cli_say("%s", err.text);
	return EXIT_FAILURE;
}
