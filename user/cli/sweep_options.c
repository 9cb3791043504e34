#include "cli/sweep_options.h"

#include <ctype.h>
#include <fcntl.h>
#include <sched.h>

#include "base/place.h"
#include "base/proc.h"
#include "sweep/container.h"
#include "sweep/load.h"
#include "sweep/runner.h"

#define MIN_MEMORY_BYTES (4 << 20)
#define MAX_BODY_BYTES (64 << 20)
#define MAX_NEW_TOKENS 100000
#define RUNNER_URL "http://127.0.0.1:{port}/"

const struct argp_option sweep_option_list[] = {
	{ .doc = "Axes, each a list:" },
	{ "cpus", OPTION_CPUS, "N,...", 0, "Numbers of CPUs; all by default" },
	{ "memory", OPTION_MEMORY, "SIZE,...", 0,
	  "Limits on memory, such as 512M,2G; none by default" },
	{ "gpu", OPTION_GPU, "off,on", 0, "Whether GPUs are visible" },
	{ "size", OPTION_SIZE, "VALUE,...", 0, "Sizes of input, for {size}" },
	{ .doc = "Runs:" },
	{ "warmup", OPTION_WARMUP, "N", 0, "Untimed runs or requests in each cell (1)" },
	{ "repeat", OPTION_REPEAT, "N", 0, "Timed ones (10, or 50 for a server)" },
	{ "timeout", OPTION_TIMEOUT, "DURATION", 0,
	  "For a run, a request, or a server's start (5m)" },
	{ "idle", OPTION_IDLE, "DURATION", 0, "The length of the idle control (1s)" },
	{ "seed", OPTION_SEED, "N", 0, "For the order of the cells (1)" },
	{ "under", OPTION_UNDER, "COMMAND", 0,
	  "Give each cell's untimed run to this profiler, not to opscope" },
	{ "no-profile", OPTION_NO_PROFILE, NULL, 0, "No untimed run" },
	{ "as-root", OPTION_AS_ROOT, NULL, 0,
	  "Run the command as root, not as the user who ran sudo" },
	{ .doc = "A server:" },
	{ "url", OPTION_URL, "URL", 0,
	  "The command is a server, and this is a request; {port} is a free port" },
	{ "ready", OPTION_READY, "URL", 0,
	  "It is ready when this succeeds; by default, when --url has any answer" },
	{ "body", OPTION_BODY, "TEXT|@FILE", 0, "POST this" },
	{ "header", OPTION_HEADER, "LINE", 0, "Send this header too; repeatable" },
	{ "rate", OPTION_RATE, "N", 0, "Requests a second, whether or not it keeps up" },
	{ "concurrency", OPTION_CONCURRENCY, "N", 0,
	  "Without --rate, this many clients, each waiting for its answer (1)" },
	{ .doc = "A model or a container:" },
	{ "model", OPTION_MODEL, "NAME", 0,
	  "Serve this Hugging Face model, in place of a command" },
	{ "generate", OPTION_GENERATE, "N", 0,
	  "Have it generate this many tokens a request, and time the first" },
	{ "python", OPTION_PYTHON, "PROGRAM", 0,
	  "With this Python, which has torch and transformers (python3)" },
	{ "image", OPTION_IMAGE, "IMAGE", 0, "Run in a container of this image" },
	{ "engine", OPTION_ENGINE, "PROGRAM", 0,
	  "podman or docker; with --model alone, it builds the image" },
	{ "engine-arg", OPTION_ENGINE_ARG, "FLAG", 0,
	  "Give this to the engine's `run`, as in --engine-arg=--ipc=host; repeatable" },
	{ "rebuild-image", OPTION_REBUILD_IMAGE, NULL, 0, "Build that image again" },
	{ "weights", OPTION_WEIGHTS, "DIR", 0, "Mount this read-only, as {weights}" },
	{ .doc = "Results:" },
	{ "output", OPTION_OUTPUT, "DIR", 0, "Where they go, and resume from (opscope-sweep)" },
	{ "slo", OPTION_SLO, "[pN:]DURATION", 0,
	  "Name the smallest setting whose p95, or p50, p90 or p99, is within this" },
	{ "input", OPTION_INPUT, "PATH", 0,
	  "Hash this too, and resume only if it is unchanged; repeatable" },
	{ "plan", OPTION_PLAN, "FILE", 0, "Take the other options from a JSON file" },
	{ "audit", OPTION_AUDIT, "DIR", 0, "Only verify these results" },
	{ "tui", OPTION_TUI, NULL, 0, "Set up, follow and browse it in the terminal" },
	{ "events", OPTION_EVENTS, NULL, 0, "Tell of progress in JSON lines" },
	{},
};

static const char *keep(struct sweep_options *options, char *text)
{
	words_add(&options->made, text);
	return text;
}

/* An axis's values, split at commas or spaces. The unit in "2 GB" stays with its number. */
static text_vec values_of(struct sweep_options *options, enum sweep_option key, const char *option)
{
	text_vec values = {};

	vec_for_each(list, &options->given[key]) {
		for (char *rest = (char *)keep(options, xstrdup(*list)), *word;
		     (word = strsep(&rest, ",; \t\r\n"));) {
			if (key == OPTION_MEMORY && isalpha(*word) && values.count)
				*vec_last(&values) =
					keep(options, concat(*vec_last(&values), word, NULL));
			else if (*word)
				vec_push(&values, word);
		}
	}
	if (options->given[key].count && !values.count)
		cli_usage_error("%s has no value; give it a list, or leave it out", option);
	if (values.count > MAX_CELLS)
		cli_usage_error("%s has more than %d values; split the sweep", option, MAX_CELLS);
	return values;
}

#define ADD_ONCE(axis, value)                              \
	({                                                 \
		typeof((axis)->items[0]) added_ = (value); \
		bool is_new_ = true;                       \
		vec_for_each(known_, axis)                 \
			is_new_ &= *known_ != added_;      \
		if (is_new_)                               \
			vec_push(axis, added_);            \
	})

static void read_axes(struct sweep_options *options, struct plan *plan)
{
	scoped(vec) text_vec cpus = values_of(options, OPTION_CPUS, "--cpus");
	scoped(vec) text_vec memory = values_of(options, OPTION_MEMORY, "--memory");
	scoped(vec) text_vec gpu = values_of(options, OPTION_GPU, "--gpu");
	scoped(vec) text_vec sizes = values_of(options, OPTION_SIZE, "--size");
	scoped(vec) id_vec allowed = proc_allowed_cpus();

	vec_for_each(text, &cpus)
		ADD_ONCE(&plan->cpus, cli_count("--cpus", *text, CPU_SETSIZE));
	vec_for_each(text, &memory)
		ADD_ONCE(&plan->memory_bytes, cli_bytes("--memory", *text, MIN_MEMORY_BYTES) /
						      getpagesize() * getpagesize());
	vec_for_each(text, &gpu)
		ADD_ONCE(&plan->gpu,
			 cli_choice("--gpu", *text, (const char *[]){ "off", "on", NULL }));
	vec_for_each(text, &sizes) {
		const char **first = sizes.items;

		while (strcmp(*first, *text) != 0)
			first++;
		ADD_ONCE(&plan->sizes, *first);
	}
	if (!cpus.count)
		vec_push(&plan->cpus, allowed.count);
	if (!memory.count)
		vec_push(&plan->memory_bytes, 0);
	if (!gpu.count)
		vec_push(&plan->gpu, GPU_AS_IS);
	if (!sizes.count)
		vec_push(&plan->sizes, "");
	if (plan->cpus.count * plan->memory_bytes.count * plan->gpu.count * plan->sizes.count >
	    MAX_CELLS)
		cli_usage_error("the axes make more than %d cells; split the sweep", MAX_CELLS);
}

static uint64_t count_or(const struct sweep_options *options, enum sweep_option key,
			 const char *option, uint64_t most, uint64_t otherwise)
{
	const char *text = sweep_option(options, key);

	if (!text)
		return otherwise;
	if ((key == OPTION_WARMUP || key == OPTION_SEED) && strcmp(text, "0") == 0)
		return 0;
	return cli_count(option, text, most);
}

static void read_slo(const char *text, struct plan *plan)
{
	scoped(memory) char *percentile = xstrndup(text, strcspn(text, ":=<"));
	const char *limit = text + strlen(percentile);

	plan->slo_percentile =
		*limit ? (const uint32_t[]){ 50, 90, 95, 99 }[cli_choice(
				 "--slo", percentile,
				 (const char *[]){ "p50", "p90", "p95", "p99", NULL })]
		       : 95;
	plan->slo_ns = cli_duration_ns("--slo", *limit ? limit + strspn(limit, ":=<") : text);
	if (!plan->slo_ns)
		cli_usage_error("--slo %s can never be met; give a latency such as 100ms", text);
}

static void read_runs(const struct sweep_options *options, struct plan *plan)
{
	plan->warmup = count_or(options, OPTION_WARMUP, "--warmup", MAX_REPEATS, 1);
	plan->repeat =
		count_or(options, OPTION_REPEAT, "--repeat", MAX_REPEATS, plan->url ? 50 : 10);
	plan->seed = count_or(options, OPTION_SEED, "--seed", UINT32_MAX, 1);
	plan->timeout_ns =
		cli_duration_ns("--timeout", sweep_option(options, OPTION_TIMEOUT) ?: "5m");
	plan->idle_ns = cli_duration_ns("--idle", sweep_option(options, OPTION_IDLE) ?: "1s");
	plan->under = sweep_option(options, OPTION_UNDER);
	plan->profiles = !plan->under && !sweep_option(options, OPTION_NO_PROFILE);
	plan->as_root = sweep_option(options, OPTION_AS_ROOT);
	plan->directory = sweep_option(options, OPTION_OUTPUT) ?: "opscope-sweep";
	if (sweep_option(options, OPTION_SLO))
		read_slo(sweep_option(options, OPTION_SLO), plan);
	if (!plan->timeout_ns)
		cli_usage_error(
			"--timeout 0 would end every run at once; give a duration such as 10m");
	if (plan->under &&
	    (!plan->under[strspn(plan->under, " ")] || sweep_option(options, OPTION_NO_PROFILE)))
		cli_usage_error("--under needs a profiler's command, such as 'perf record -o "
				"{size}.data', and no --no-profile");
	vec_for_each(path, &options->given[OPTION_INPUT])
		vec_push(&plan->inputs, *path);
}

static const char *read_body(struct sweep_options *options, const char *text)
{
	scoped(file) FILE *file = NULL;
	size_t size_bytes;
	char *body;

	if (!text || *text != '@')
		return text;
	/* A pipe has no size to ask for. Pages of the buffer that stay unused cost nothing. */
	body = xmalloc(MAX_BODY_BYTES + 2);
	file = place_fopen_input(text + 1);
	size_bytes = file ? fread(body, 1, MAX_BODY_BYTES + 1, file) : 0;
	if (!file || ferror(file))
		cli_usage_error("cannot read the body in %s: %m; check its path", text + 1);
	body[size_bytes] = '\0';
	if (strlen(body) != size_bytes || size_bytes > MAX_BODY_BYTES)
		cli_usage_error("%s is binary, or over 64 MiB; a body is text, so encode it",
				text + 1);
	return keep(options, xrealloc(body, size_bytes + 1));
}

static void check_url(const struct plan *plan, const char *option, const char *url)
{
	scoped(memory) char *filled =
		url ? setting_fill(&(struct setting){ 1, .size = "1", .port = 1 }, plan, url)
		    : NULL;

	if (filled && !load_port_of(filled))
		cli_usage_error("%s takes a URL such as http://127.0.0.1:{port}/infer, not '%s'",
				option, url);
}

static void read_server(struct sweep_options *options, struct plan *plan)
{
	const char *rate = sweep_option(options, OPTION_RATE);

	plan->url = plan->model ? RUNNER_URL "infer" : sweep_option(options, OPTION_URL);
	plan->ready_url = plan->model ? RUNNER_URL : sweep_option(options, OPTION_READY);
	plan->body = read_body(options, sweep_option(options, OPTION_BODY));
	plan->rate = rate ? cli_real("--rate", rate, MAX_REPEATS) : 0;
	plan->concurrency =
		count_or(options, OPTION_CONCURRENCY, "--concurrency", MAX_IN_FLIGHT, 1);
	vec_for_each(header, &options->given[OPTION_HEADER])
		vec_push(&plan->headers, *header);
	check_url(plan, "--url", plan->url);
	check_url(plan, "--ready", plan->ready_url);
	for (enum sweep_option key = OPTION_READY; key <= OPTION_CONCURRENCY && !plan->url; key++) {
		if (sweep_option(options, key))
			cli_usage_error("--ready, --body, --header, --rate and --concurrency are "
					"for a server; add --url");
	}
	if (rate && sweep_option(options, OPTION_CONCURRENCY))
		cli_usage_error(
			"--rate and --concurrency are two ways to send requests; choose one");
}

static void read_container(struct sweep_options *options, struct plan *plan)
{
	const char *weights = sweep_option(options, OPTION_WEIGHTS);
	scoped(memory) char *program = NULL;
	scoped(fd) int directory = weights ? place_open_input(weights, O_DIRECTORY) : -1;

	plan->engine = sweep_option(options, OPTION_ENGINE);
	vec_for_each(argument, &options->given[OPTION_ENGINE_ARG])
		vec_push(&plan->engine_arguments, *argument);
	plan->rebuilds_image = sweep_option(options, OPTION_REBUILD_IMAGE);
	plan->image =
		sweep_option(options, OPTION_IMAGE)
			?: (plan->model && (plan->engine || plan->rebuilds_image) ? RUNNER_IMAGE
										  : NULL);
	if (weights && directory < 0)
		cli_usage_error("--weights takes a directory that you can read, and '%s' is none",
				weights);
	plan->weights = weights ? keep(options, resolve_path(weights)) : NULL;
	if (!plan->image && (plan->engine || plan->rebuilds_image))
		cli_usage_error(
			"--engine and --rebuild-image are for a container; add --image or --model");
	if (!plan->image && plan->engine_arguments.count)
		cli_usage_error("--engine-arg is for a container; add --image or --engine");
	if (!plan->image)
		return;
	container_restrict_path();
	if (!plan->engine)
		plan->engine = container_find_engine();
	program = plan->engine ? proc_find_program(plan->engine) : NULL;
	if (!program || *plan->image == '-')
		cli_usage_error(program ? "--image takes an image's name"
					: "a container needs podman or docker, and there is "
					  "neither; install one, or give its path with --engine");
}

static void read_command(struct sweep_options *options, struct plan *plan)
{
	uint32_t new_tokens = count_or(options, OPTION_GENERATE, "--generate", MAX_NEW_TOKENS, 0);

	if (new_tokens && !plan->model)
		cli_usage_error("--generate is for a model; add --model");
	plan->new_tokens = new_tokens ? keep(options, string_printf("%u", new_tokens)) : NULL;
	vec_for_each(word, &options->given[OPTION_COMMAND])
		vec_push(&plan->command, *word);
	if (plan->model && (plan->command.count || sweep_option(options, OPTION_URL) || plan->body))
		cli_usage_error(
			"--model brings its own server; leave out the command, --url and --body");
	if (!plan->model && !plan->command.count && !plan->image)
		cli_usage_error("nothing to run; add `-- COMMAND`, --image or --model");
	if (plan->model)
		vec_append(&plan->command,
			   ((const char *[]){ sweep_option(options, OPTION_PYTHON) ?: "python3",
					      "-c", runner_script, plan->model, "{port}", "{size}",
					      plan->new_tokens ?: "", "{weights}" }),
			   plan->weights ? 8 : 7);
}

static bool mentions(const struct plan *plan, const char *placeholder)
{
	bool is_there =
		strstr(plan->url ?: "", placeholder) || strstr(plan->body ?: "", placeholder);

	vec_for_each(word, &plan->command)
		is_there |= strstr(*word, placeholder) != NULL;
	vec_for_each(header, &plan->headers)
		is_there |= strstr(*header, placeholder) != NULL;
	vec_for_each(argument, &plan->engine_arguments)
		is_there |= strstr(*argument, placeholder) != NULL;
	return is_there;
}

static void check_placeholders(const struct plan *plan)
{
	const struct {
		const char *name;
		bool is_given;
	} values[] = { { "{size}", *plan->sizes.items[0] },
		       { "{memory}", plan->memory_bytes.items[0] },
		       { "{gpu}", plan->gpu.items[0] != GPU_AS_IS },
		       { "{weights}", plan->weights } };

	for (size_t i = 0; i < ARRAY_SIZE(values) && !plan->model; i++) {
		if (mentions(plan, values[i].name) && !values[i].is_given)
			cli_usage_error("%s has nothing to stand for; add --%.*s", values[i].name,
					(int)strlen(values[i].name) - 2, values[i].name + 1);
	}
	if (plan->sizes.count > 1 && !mentions(plan, "{size}"))
		cli_say("warning: nothing has {size} in it, so every size runs the same");
}

void sweep_options_make_plan(struct sweep_options *options, struct plan *plan)
{
	plan->model = sweep_option(options, OPTION_MODEL);
	read_axes(options, plan);
	read_container(options, plan);
	read_server(options, plan);
	read_runs(options, plan);
	read_command(options, plan);
	check_placeholders(plan);
}

void sweep_options_cleanup(struct sweep_options *options)
{
	for (int i = 0; i < SWEEP_OPTIONS; i++)
		words_cleanup(&options->given[i]);
	words_cleanup(&options->made);
}
