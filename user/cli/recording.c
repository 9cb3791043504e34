#include "cli/recording.h"

#include <assert.h>

#include "base/cgroup.h"
#include "device_ring.h"
#include "host/features.h"
#include "record/injected.h"
#include "sweep/container.h"

#define MIN_LARGE_BYTES (16 << 10)

enum key {
	KEY_DELAY = KEYS_AFTER_TARGET,
	KEY_HEAP,
	KEY_TENSORS,
	KEY_CUSTOM,
	KEY_STEP,
	KEY_STEP_END,
	KEY_NVTX,
	KEY_LARGE,
	KEY_OPS,
	KEY_GPU,
	KEY_HOOKS,
	KEY_DEVICE_TIME,
	KEY_SCHEDULER,
	KEY_WITHOUT,
	KEY_PROBE,
	KEY_BUDGET,
	KEY_AS_ROOT,
};

static const struct argp_option known_options[] = {
	{ .doc = "Target, if no command is given:" },
	TARGET_OPTIONS("The whole host; the heap is then off unless --heap is given"),
	{ .doc = "When:" },
	{ "duration", 'd', "DURATION", 0,
	  "Stop after 500ms, 10s or 5m; a command is left to finish" },
	{ "delay", KEY_DELAY, "DURATION", 0, "Start this much later, to skip start-up" },
	{ .doc = "What:" },
	{ "frequency", 'F', "HZ", 0, "CPU samples a second, or auto (the default)" },
	{ "heap", KEY_HEAP, "MODE", 0,
	  "malloc and its kin: auto (the default), exact, sampled (for a command) or off" },
	{ "tensors", KEY_TENSORS, "MODE", 0,
	  "PyTorch's and ggml's allocators: auto (the default), exact or off" },
	{ "custom", KEY_CUSTOM, "MODE", 0,
	  "Blocks declared with opscope.h: auto (the default), exact or off" },
	{ "large", KEY_LARGE, "SIZE", 0, "Watch how blocks of this size and up are used (1M)" },
	{ "ops", KEY_OPS, "MODE", 0,
	  "Operators: auto (the default), exact, all (exact, and with views too) or off" },
	{ "gpu", KEY_GPU, "MODE", 0,
	  "Calls of CUDA and of GPU drivers: auto (the default), exact or off" },
	{ "hooks", KEY_HOOKS, "MODE", 0,
	  "Switches, I/O, page faults and Python's collector: auto (the default) or exact" },
	{ "probe", KEY_PROBE, "[FILE:]GLOB", 0, "Also time these functions; repeatable" },
	{ "step", KEY_STEP, "[FILE:]GLOB", 0,
	  "The function, operator or scope that is one step; found by default" },
	{ "step-end", KEY_STEP_END, "[FILE:]GLOB", 0,
	  "Or one that ends each step, which then runs from one call to the next" },
	{ "nvtx", KEY_NVTX, NULL, 0,
	  "Have a command's NVTX 3 report its ranges, by giving it a library" },
	{ "device-time", KEY_DEVICE_TIME, NULL, 0,
	  "Time kernels on NVIDIA's GPUs, by giving a command a library; for -p, see `opscope "
	  "env`" },
	{ "budget", KEY_BUDGET, "PERCENT", 0, "How much the auto modes may slow the targets (5)" },
	{ "without", KEY_WITHOUT, "SOURCE[,...]", 0,
	  "Leave out these sources, as `opscope doctor` names them" },
	{ .doc = "Other:" },
	{ "scheduler", KEY_SCHEDULER, "HOOKS", 0,
	  "Watch it by tracepoints (the default) or kprobes" },
	{ "as-root", KEY_AS_ROOT, NULL, 0,
	  "Run the command as root, not as the user who ran sudo" },
	{},
};

/* By enum mode. */
static const char *const usual_modes[] = { "auto", "exact", "", "off", NULL };

static void add_selector(struct config *config, const char *text)
{
	struct error err;

	if (selector_parse(vec_push(&config->selectors, { 0 }), text, &err) != 0)
		cli_usage_error("%s", err.text);
}

/* The first source follows the processes, which no recording can do without. */
static void leave_out(struct config *config, char *list)
{
	const char *names[SOURCE_IDS + 1] = {};

	static_assert(SOURCE_PROCESSES == 0, "the choices are the sources after it");
	for (enum source_id id = 0; id < SOURCE_IDS; id++)
		names[id] = source_id_name(id);
	for (char *name; (name = strsep(&list, ", "));) {
		if (*name)
			config->is_left_out[cli_choice("--without", name, names + 1) + 1] = true;
	}
}

error_t recording_parse_target(struct recording_options *options, int key, char *text)
{
	struct config *config = &options->config;

	switch (key) {
	case 'p':
		cli_pids("-p", text, &config->pids);
		break;
	case KEY_CGROUP:
		options->cgroup = text;
		break;
	case KEY_CONTAINER:
		config->container = text;
		break;
	case 'a':
		config->is_whole_host = true;
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

int recording_count_targets(const struct recording_options *options)
{
	const struct config *config = &options->config;

	return !!config->command + !!config->pids.count + !!options->cgroup + !!config->container +
	       config->is_whole_host;
}

static void check_arguments(const struct recording_options *options)
{
	const char *injected = getenv(DEVICE_LIBRARY_VARIABLE) ?: "";
	const struct config *config = &options->config;
	int targets = recording_count_targets(options);

	if (!targets)
		cli_usage_error("nothing to record; add `-- COMMAND`, `-p PID`, `--cgroup PATH`, "
				"`--container ID` or `-a`");
	if (targets > 1)
		cli_usage_error("more than one target was given; choose one of a command, -p, "
				"--cgroup, --container and -a, and join several pids with commas");
	if (options->wants_nvtx && !config->command)
		cli_usage_error("--nvtx sets a variable for a command, so it needs `-- COMMAND`");
	if (config->times_device && config->gpu == MODE_OFF)
		cli_usage_error("--device-time and --gpu off contradict each other; drop one");
	if (config->times_device && config->command && *injected &&
	    !starts_with(lbasename(injected), DEVICE_LIBRARY "-"))
		cli_usage_error(DEVICE_LIBRARY_VARIABLE
				" names another tool's library, and CUDA loads only one; unset it, "
				"or drop --device-time");
	if (config->heap == MODE_SAMPLED && !config->command)
		cli_usage_error("--heap sampled preloads a library, so it needs `-- COMMAND`; for "
				"what is running already, use --heap auto or exact");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct recording_options *options = state->input;
	struct config *config = &options->config;

	switch (key) {
	case 'd':
		config->duration_ns = cli_duration_ns("-d", text);
		if (!config->duration_ns)
			cli_usage_error(
				"-d %s would record nothing; leave it out to record until the end",
				text);
		break;
	case KEY_DELAY:
		config->delay_ns = cli_duration_ns("--delay", text);
		break;
	case 'F':
		config->rate_hz = strcasecmp(text, "auto") == 0
					  ? 0
					  : cli_count("-F, unless auto,", text, MAX_RATE_HZ);
		break;
	case KEY_HEAP:
		options->has_heap_mode = true;
		config->heap =
			cli_choice("--heap", text,
				   (const char *[]){ "auto", "exact", "", "off", "sampled", NULL });
		break;
	case KEY_TENSORS:
		config->tensors = cli_choice("--tensors", text, usual_modes);
		break;
	case KEY_CUSTOM:
		config->custom = cli_choice("--custom", text, usual_modes);
		break;
	case KEY_STEP:
	case KEY_STEP_END:
		if (config->step)
			cli_usage_error(
				"--step or --step-end was given twice; a run has one kind of step");
		config->is_step_end = key == KEY_STEP_END;
		add_selector(config, text);
		vec_last(&config->selectors)->is_step = true;
		config->step = vec_last(&config->selectors)->glob;
		break;
	case KEY_NVTX:
		options->wants_nvtx = true;
		break;
	case KEY_DEVICE_TIME:
		config->times_device = true;
		break;
	case KEY_LARGE:
		config->large_bytes = cli_bytes("--large", text, MIN_LARGE_BYTES);
		break;
	case KEY_OPS:
		config->ops = cli_choice("--ops", text,
					 (const char *[]){ "auto", "exact", "all", "off", NULL });
		break;
	case KEY_GPU:
		config->gpu = cli_choice("--gpu", text, usual_modes);
		break;
	case KEY_HOOKS:
		config->hooks =
			cli_choice("--hooks", text, (const char *[]){ "auto", "exact", NULL });
		break;
	case KEY_SCHEDULER:
		config->by_kprobes = cli_choice("--scheduler", text,
						(const char *[]){ "tracepoints", "kprobes", NULL });
		break;
	case KEY_WITHOUT:
		leave_out(config, text);
		break;
	case KEY_PROBE:
		add_selector(config, text);
		break;
	case KEY_BUDGET:
		config->budget_percent = cli_percent("--budget", text);
		break;
	case KEY_AS_ROOT:
		config->as_root = true;
		break;
	case ARGP_KEY_ARG:
		config->command = state->argv + state->next - 1;
		state->next = state->argc;
		break;
	case ARGP_KEY_END:
		check_arguments(options);
		if (config->is_whole_host && !options->has_heap_mode)
			config->heap = MODE_OFF;
		break;
	default:
		return recording_parse_target(options, key, text);
	}
	return 0;
}

const struct argp recording_parser = { known_options, parse_option };

static int check_pid(uint32_t pid, struct error *err)
{
	uint64_t process = proc_number("Tgid:", "/proc/%u/status", pid);

	if (!process || pid == (uint32_t)getpid())
		return error_set(err, -ESRCH,
				 "there is no process %u; find its id with `pgrep -a NAME`", pid);
	if (process != pid)
		return error_set(err, -EINVAL, "%u is a thread; give its process, with `-p %lu`",
				 pid, process);
	if (!proc_live_thread((pid_t)pid))
		return error_set(err, -ESRCH,
				 "process %u has exited, or is a kernel thread; choose another",
				 pid);
	return 0;
}

/* Only an engine knows names, and it is asked only if no id begins with the text. */
static int find_container(struct config *config, struct error *err)
{
	int result = cgroup_find_container(CGROUP_ROOT, config->container, &config->cgroup, err);
	scoped(memory) char *id = NULL;

	if (result != -ENOENT)
		return result;
	config->cgroup = container_cgroup_of_task(config->container);
	if (config->cgroup)
		return 0;
	id = container_id_named(config->container);
	if (id && cgroup_find_container(CGROUP_ROOT, id, &config->cgroup, err) == 0)
		return 0;
	return id ? error_set(err, -ENOENT,
			      "the container '%s' is not running on this host; start it",
			      config->container)
		  : result;
}

int recording_prepare(struct recording_options *options, struct error *err)
{
	int result = features_check_privilege(err) ?: features_check_btf(err) ?: features_check_helpers(err);

	if (!result && options->cgroup)
		result = cgroup_find(options->cgroup, &options->config.cgroup, err);
	if (!result && options->config.container)
		result = find_container(&options->config, err);
	if (!result && options->config.heap == MODE_SAMPLED)
		result = injected_install(INJECTED_SAMPLER, &options->config.preload, err);
	if (!result && options->wants_nvtx)
		result = injected_install(INJECTED_NVTX, &options->config.nvtx, err);
	if (!result && options->config.times_device && options->config.command)
		result = injected_install(INJECTED_DEVICE_TIME, &options->config.device_library,
					  err);
	for (size_t i = 0; !result && i < options->config.pids.count; i++)
		result = check_pid(options->config.pids.items[i], err);
	return result;
}

void recording_options_cleanup(struct recording_options *options)
{
	vec_for_each(selector, &options->config.selectors)
		selector_cleanup(selector);
	vec_free(&options->config.selectors);
	vec_free(&options->config.pids);
	free(options->config.cgroup);
	free(options->config.preload);
	free(options->config.nvtx);
	free(options->config.device_library);
}
