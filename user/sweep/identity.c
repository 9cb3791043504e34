#include "sweep/identity.h"

#include <fnmatch.h>
#include <sys/utsname.h>

#include "base/digest.h"
#include "base/proc.h"
#include "base/secrets.h"
#include "report/json_value.h"
#include "sweep/container.h"
#include "sweep/runner.h"

static cJSON *text_or_null(const char *text)
{
	scoped(memory) char *valid = text ? text_as_utf8(text, strlen(text)) : NULL;

	return valid ? cJSON_CreateString(valid) : cJSON_CreateNull();
}

#define LIST_OF(vector, item, value)                        \
	({                                                  \
		cJSON *list_ = cJSON_CreateArray();         \
		vec_for_each(item, vector)                  \
			cJSON_AddItemToArray(list_, value); \
		list_;                                      \
	})

/* A header can hold a token, and a body can be large, so only their digests are kept. */
static cJSON *digest_or_null(const char *text)
{
	return text_or_null(text ? digest_of_bytes(text, strlen(text)).hex : NULL);
}

static cJSON *describe_plan(const struct plan *plan)
{
	return JSON_OBJECT(
		{ "cpus", LIST_OF(&plan->cpus, cpus, json_real(*cpus)) },
		{ "memory_bytes",
		  LIST_OF(&plan->memory_bytes, bytes, json_real((double)*bytes ?: NAN)) },
		{ "gpu", LIST_OF(&plan->gpu, gpu,
				 json_text(setting_gpu(&(struct setting){ .gpu = *gpu }))) },
		{ "size", LIST_OF(&plan->sizes, size, text_or_null(*size)) },
		{ "command", plan->model ? cJSON_CreateNull()
					 : LIST_OF(&plan->command, word, text_or_null(*word)) },
		{ "model", text_or_null(plan->model) }, { "url", text_or_null(plan->url) },
		{ "ready", text_or_null(plan->ready_url) },
		{ "body_sha256", digest_or_null(plan->body) },
		{ "header_sha256", LIST_OF(&plan->headers, header, digest_or_null(*header)) },
		{ "rate", json_real(plan->rate ?: NAN) },
		{ "concurrency", json_real(plan->concurrency) },
		{ "image", text_or_null(plan->image) }, { "engine", text_or_null(plan->engine) },
		{ "warmup", json_real(plan->warmup) }, { "repeat", json_real(plan->repeat) },
		{ "seed", json_real(plan->seed) },
		{ "timeout_ns", json_real((double)plan->timeout_ns) },
		{ "under", text_or_null(plan->under) },
		{ "profiles", cJSON_CreateBool(plan->profiles) });
}

static void mask_command(cJSON *command)
{
	scoped(vec) text_vec words = {};
	const cJSON *word;
	char **masked;

	cJSON_ArrayForEach(word, command)
		vec_push(&words, cJSON_GetStringValue(word) ?: "");
	masked = secrets_mask_words(words.items, words.count);
	for (int i = 0; masked[i]; i++)
		cJSON_ReplaceItemInArray(command, i, cJSON_CreateString(masked[i]));
	freeargv(masked);
}

/* Secrets are left out of a sweep's identity, so a renewed one does not stop a resume. */
static void mask_plan(cJSON *plan)
{
	static const char *const keys[] = { "url", "ready", "under", "model", "image" };

	mask_command(member(plan, "command"));
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const char *text = cJSON_GetStringValue(member(plan, keys[i]));
		char **masked = secrets_mask_words(&text, text ? 1 : 0);

		if (text)
			cJSON_ReplaceItemInObjectCaseSensitive(plan, keys[i],
							       cJSON_CreateString(*masked));
		freeargv(masked);
	}
}

static cJSON *describe_machine(void)
{
	scoped(memory) char *model = proc_cpu_model();
	struct utsname names;

	uname(&names);
	return JSON_OBJECT({ "cpu_model", text_or_null(model) },
			   { "cpus", json_real((double)sysconf(_SC_NPROCESSORS_ONLN)) },
			   { "memory_gib", json_real(round((double)sysconf(_SC_PHYS_PAGES) *
							   getpagesize() / (1 << 30))) },
			   { "kernel", text_or_null(names.release) });
}

static int add_input(cJSON *inputs, const char *path, struct error *err)
{
	struct digest digest = digest_of_tree(path);

	if (!*digest.hex)
		return error_set(err, -ENOENT, "cannot read %s; check its path and permissions",
				 path);
	result_set_text(inputs, path, digest.hex);
	return 0;
}

/* Hashes only the program and its scripts, as other arguments can name files that it writes. */
static int add_programs(cJSON *inputs, const struct plan *plan, struct error *err)
{
	const char *name = plan->command.items[0];
	scoped(memory) char *program = proc_find_program(name);
	int result = program ? add_input(inputs, program, err) : 0;

	if (!program && !strchr(name, '{'))
		return error_set(err, -ENOENT,
				 "cannot run %s: not found, or not executable; give its path, or "
				 "keep your PATH with `sudo env PATH=\"$PATH\" opscope ...`",
				 name);
	vec_for_each(word, &plan->command) {
		if (!result && fnmatch("*.@(py|sh|js)", *word, FNM_EXTMATCH) == 0 &&
		    access(*word, R_OK) == 0)
			result = add_input(inputs, *word, err);
	}
	return result;
}

int identity_of(const struct plan *plan, cJSON **identity, struct error *err)
{
	cJSON *inputs = cJSON_CreateObject();
	scoped(memory) char *image = NULL;
	scoped(json) cJSON *made =
		JSON_OBJECT({ "plan", describe_plan(plan) }, { "environment", describe_machine() },
			    { "inputs", inputs });
	int result = plan->engine ? container_prepare_image(plan, &image, err)
				  : add_programs(inputs, plan, err);
	scoped(memory) char *text = NULL;

	if (image)
		result_set_text(inputs, "image", image);
	/* Like a header, one can hold a secret. */
	for (size_t i = 0; i < plan->engine_arguments.count; i++) {
		scoped(memory) char *name = string_printf("engine-arg %zu", i + 1);

		cJSON_AddItemToObject(inputs, name,
				      digest_or_null(plan->engine_arguments.items[i]));
	}
	if (plan->new_tokens)
		result_set_text(inputs, "generate", plan->new_tokens);
	if (plan->model)
		result_set_text(inputs, "runner",
				digest_of_bytes(runner_script, strlen(runner_script)).hex);
	if (!result && plan->weights)
		result = add_input(inputs, plan->weights, err);
	for (size_t i = 0; !result && i < plan->inputs.count; i++)
		result = add_input(inputs, plan->inputs.items[i], err);
	mask_plan(member(made, "plan"));
	/* As it will be read back, with null for NAN. */
	text = cJSON_PrintUnformatted(made);
	*identity = cJSON_Parse(text);
	return result;
}

static const char *first_difference(const cJSON *one, const cJSON *other)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, one) {
		if (item->string && !cJSON_Compare(item, member(other, item->string), true))
			return item->string;
	}
	return NULL;
}

int identity_check(cJSON *stored, const cJSON *now, const char *directory, struct error *err)
{
	const cJSON *part;

	if (!cJSON_Compare(member(stored, "plan"), member(now, "plan"), true))
		mask_plan(member(stored, "plan"));
	cJSON_ArrayForEach(part, now) {
		const char *key = first_difference(member(stored, part->string), part)
					  ?: first_difference(part, member(stored, part->string));

		if (key)
			return error_set(err, -EEXIST,
					 "%s holds another sweep, which differs in its %s (%s); "
					 "repeat that one, or choose another -o",
					 directory, part->string, key);
	}
	return 0;
}
