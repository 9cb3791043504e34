/* A plan file: a JSON object whose keys are the long options of `opscope sweep`, and `command`. */
#include <ctype.h>

#include "cli/sweep_options.h"
#include "sweep/manifest.h"

static const struct argp_option *option_named(const char *path, const char *key)
{
	static const struct argp_option command = { "command", OPTION_COMMAND, "" };
	scoped(memory) char *name = xstrdup(key + strspn(key, "- "));

	for (char *at = name; *at; at++)
		*at = (char)(*at == '_' ? '-' : tolower(*at));
	while (*name && name[strlen(name) - 1] == ' ')
		name[strlen(name) - 1] = '\0';
	for (const struct argp_option *option = sweep_option_list; option->name || option->doc;
	     option++) {
		if (option->name && strcmp(option->name, name) == 0 && option->key < OPTION_PLAN)
			return option;
	}
	if (strcmp(name, command.name) != 0)
		cli_usage_error("%s has the key '%s', which is no option of a plan; `opscope sweep "
				"--help` lists them",
				path, key);
	return &command;
}

static void add_value(word_vec *given, const struct argp_option *option, const cJSON *value,
		      const char *path)
{
	if (!option->arg && !cJSON_IsBool(value))
		cli_usage_error("%s: '%s' takes true or false, without quotes", path, option->name);
	if (cJSON_IsString(value))
		words_add_copies(given, value->valuestring);
	else if (cJSON_IsBool(value) && option->key == OPTION_GPU)
		words_add_copies(given, cJSON_IsTrue(value) ? "on" : "off");
	else if (!option->arg)
		words_add_copies(given, cJSON_IsTrue(value) ? "" : NULL);
	else if (cJSON_IsNumber(value) || option->key == OPTION_BODY)
		words_add(given, cJSON_PrintUnformatted(value));
	else
		cli_usage_error("%s: '%s' takes text or a number, or for an axis a list of them",
				path, option->name);
}

static void add_option(word_vec *given, const struct argp_option *option, const cJSON *value,
		       const char *path)
{
	bool takes_list = (option->key >= OPTION_CPUS && option->key <= OPTION_SIZE) ||
			  option->key == OPTION_HEADER || option->key == OPTION_INPUT ||
			  option->key == OPTION_ENGINE_ARG || option->key == OPTION_COMMAND;
	const cJSON *item;

	if (option->key == OPTION_COMMAND && !cJSON_IsArray(value))
		cli_usage_error("%s: 'command' is a list of words, such as [\"./infer\", "
				"\"{size}\"], as no shell splits it",
				path);
	if (!cJSON_IsArray(value) || !takes_list) {
		add_value(given, option, value, path);
		return;
	}
	if (!value->child && option->key <= OPTION_SIZE)
		cli_usage_error("%s: '%s' is an empty list; give it a value, or leave it out", path,
				option->name);
	cJSON_ArrayForEach(item, value)
		add_value(given, option, item, path);
}

void sweep_options_read_file(struct sweep_options *options, const char *path)
{
	scoped(json) cJSON *file = NULL;
	bool is_in_file[SWEEP_OPTIONS] = {};
	const cJSON *value;
	struct error err;

	if (json_read_file(path, "a JSON file of a sweep's options", &file, &err) != 0)
		cli_usage_error("%s", err.text);
	cJSON_ArrayForEach(value, file) {
		const struct argp_option *option = option_named(path, value->string);

		if (is_in_file[option->key])
			cli_usage_error("%s has '%s' twice; keep one", path, option->name);
		is_in_file[option->key] = true;
		if (!options->given[option->key].count && !cJSON_IsNull(value))
			add_option(&options->given[option->key], option, value, path);
	}
}
