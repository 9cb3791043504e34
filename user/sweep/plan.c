#include "sweep/plan.h"

setting_vec plan_settings(const struct plan *plan)
{
	setting_vec settings = {};

	vec_for_each(size, &plan->sizes) {
		vec_for_each(gpu, &plan->gpu) {
			vec_for_each(cpus, &plan->cpus) {
				vec_for_each(memory_bytes, &plan->memory_bytes)
					vec_push(&settings, { *cpus, *memory_bytes, *gpu, *size,
							      settings.count + 1 });
			}
		}
	}
	return settings;
}

void plan_cleanup(struct plan *plan)
{
	vec_free(&plan->cpus);
	vec_free(&plan->memory_bytes);
	vec_free(&plan->gpu);
	vec_free(&plan->sizes);
	vec_free(&plan->command);
	vec_free(&plan->headers);
	vec_free(&plan->engine_arguments);
	vec_free(&plan->inputs);
}

struct memory_text setting_memory(const struct setting *setting)
{
	const char *units[] = { "", "K", "M", "G", "T" }, **unit = units;
	uint64_t amount = setting->memory_bytes;
	struct memory_text memory = {};

	for (; amount && amount % 1024 == 0 && unit + 1 < units + ARRAY_SIZE(units); unit++)
		amount /= 1024;
	if (amount)
		snprintf(memory.text, sizeof(memory.text), "%lu%s", amount, *unit);
	return memory;
}

const char *setting_gpu(const struct setting *setting)
{
	return (const char *[]){ "off", "on", "" }[setting->gpu];
}

char *setting_name(const struct setting *setting)
{
	return string_printf("cpus=%u%s%s%s%s%s%s", setting->cpus,
			     setting->memory_bytes ? " memory=" : "", setting_memory(setting).text,
			     *setting_gpu(setting) ? " gpu=" : "", setting_gpu(setting),
			     *setting->size ? " size=" : "", setting->size);
}

char *setting_fill(const struct setting *setting, const struct plan *plan, const char *text)
{
	scoped(memory) char *cpus = string_printf("%u", setting->cpus);
	scoped(memory) char *port = string_printf("%u", setting->port);
	struct memory_text memory = setting_memory(setting);
	const char *weights = plan->engine ? "/weights" : (plan->weights ?: "");
	const char *values[][2] = { { "{cpus}", cpus },
				    { "{memory}", memory.text },
				    { "{gpu}", setting_gpu(setting) },
				    { "{size}", setting->size },
				    { "{port}", port },
				    { "{weights}", weights } };
	vec(char) filled = {};

	while (*text) {
		size_t i = 0;

		while (i < ARRAY_SIZE(values) && !starts_with(text, values[i][0]))
			i++;
		if (i < ARRAY_SIZE(values)) {
			vec_append(&filled, values[i][1], strlen(values[i][1]));
			text += strlen(values[i][0]);
		} else {
			vec_push(&filled, *text++);
		}
	}
	vec_push(&filled, '\0');
	return filled.items;
}

void words_add(word_vec *words, char *word)
{
	vec_push(words, word);
	vec_push(words, NULL);
	words->count--;
}

void words_cleanup(word_vec *words)
{
	vec_for_each(word, words)
		free(*word);
	vec_free(words);
}
