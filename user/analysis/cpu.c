#include "analysis/cpu.h"

struct tally {
	uint64_t samples;
	uint64_t weight_ns;
};

void cpu_profile_add(struct cpu_profile *cpu, const struct record *record)
{
	struct tally *tally =
		table_get(&cpu->tallies, &(uint32_t){ record->sample.stack }, struct tally);

	tally->samples++;
	tally->weight_ns += record->sample.weight_ns;
	cpu->samples++;
	cpu->sampled_ns += record->sample.weight_ns;
}

struct function_index {
	struct table by_name;
	struct function_time **by_frame;
};

static struct function_time *function_of(struct function_index *index,
					 const struct dictionary *dictionary, uint32_t stack)
{
	struct function_time **function = &index->by_frame[dictionary->stacks.items[stack].frame];
	const struct frame *frame = dictionary_top(dictionary, stack);

	if (!*function) {
		*function = table_get(&index->by_name,
				      (&(uint32_t[]){ frame->function, frame->module }),
				      struct function_time);
		(*function)->function = frame->function;
		(*function)->module = frame->module;
	}
	return *function;
}

static void add_stack(struct cpu_profile *cpu, struct function_index *index,
		      const struct dictionary *dictionary, const struct tally *tally)
{
	uint32_t stack = *(const uint32_t *)table_key(tally);
	const struct frame *root = NULL;

	if (!stack)
		return;
	vec_push(&cpu->stacks, { stack, tally->weight_ns });
	function_of(index, dictionary, stack)->self_ns += tally->weight_ns;
	for (; stack; stack = dictionary_caller(dictionary, stack)) {
		struct function_time *function = function_of(index, dictionary, stack);

		if (function->counted_for != cpu->stacks.count)
			function->total_ns += tally->weight_ns;
		function->counted_for = cpu->stacks.count;
		root = dictionary_top(dictionary, stack);
	}
	if (root->kind != FRAME_GAP)
		cpu->complete_samples += tally->samples;
	else if (strcmp(dictionary_string(dictionary, root->function), FRAME_TRUNCATED) == 0)
		cpu->truncated_samples += tally->samples;
}

static int compare_functions(const void *left, const void *right)
{
	const struct function_time *a = left, *b = right;

	return COMPARE(b->self_ns, a->self_ns) ?: COMPARE(b->total_ns, a->total_ns) ?: COMPARE(a->function, b->function);
}

void cpu_profile_finish(struct cpu_profile *cpu, const struct dictionary *dictionary)
{
	struct function_index index = { .by_frame =
						xcalloc(dictionary->frames.count, sizeof(void *)) };

	table_for_each(struct tally, tally, &cpu->tallies)
		add_stack(cpu, &index, dictionary, tally);
	table_for_each(struct function_time, function, &index.by_name)
		vec_push(&cpu->functions, *function);
	vec_sort(&cpu->functions, compare_functions);
	table_clear(&index.by_name);
	free(index.by_frame);
}

void cpu_profile_cleanup(struct cpu_profile *cpu)
{
	vec_free(&cpu->stacks);
	vec_free(&cpu->functions);
	table_clear(&cpu->tallies);
}
