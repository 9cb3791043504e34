#include "analysis/stacks/cpu.h"

#include "analysis/waits/wait_kind.h"

struct tally {
	uint64_t samples;
	uint64_t weight_ns;
};

int weighted_stack_compare(const void *left, const void *right)
{
	const struct weighted_stack *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->stack, b->stack);
}

void cpu_profile_add(struct cpu_profile *cpu, const struct record *record)
{
	struct tally *tally =
		table_get(&cpu->tallies, &(uint32_t){ record->sample.stack }, struct tally);

	tally->samples++;
	tally->weight_ns += record->sample.weight_ns;
	cpu->samples++;
	cpu->sampled_ns += record->sample.weight_ns;
}

static void count_stack(struct cpu_profile *cpu, const struct dictionary *dictionary,
			const struct tally *tally)
{
	uint32_t stack = *(const uint32_t *)table_key(tally);
	const struct frame *root;

	if (!stack)
		return;
	vec_push(&cpu->stacks, { stack, stack_is_spinning(dictionary, stack), tally->weight_ns });
	if (vec_last(&cpu->stacks)->is_spinning) {
		cpu->spinning_ns += tally->weight_ns;
		vec_push(&cpu->spinning_stacks, *vec_last(&cpu->stacks));
	}
	while (dictionary_caller(dictionary, stack))
		stack = dictionary_caller(dictionary, stack);
	root = dictionary_top(dictionary, stack);
	if (root->kind != FRAME_GAP)
		cpu->complete_samples += tally->samples;
	else if (strcmp(dictionary_string(dictionary, root->function), FRAME_TRUNCATED) == 0)
		cpu->truncated_samples += tally->samples;
}

/* Says which row a frame counts for. One with no function counts for none. */
typedef struct frame grouping(struct frame frame);

/* A native function's file varies with what is inlined in it, but Python's tells namesakes apart.
 */
static struct frame by_function(struct frame frame)
{
	bool is_python = frame.kind == FRAME_PYTHON;

	return (struct frame){ frame.function, frame.module, is_python ? frame.file : 0 };
}

static struct frame by_python_line(struct frame frame)
{
	return frame.kind == FRAME_PYTHON ? frame : (struct frame){};
}

static int compare_rows(const void *left, const void *right)
{
	const struct place_time *a = left, *b = right;

	return FIRST_OF(COMPARE(b->self_ns, a->self_ns), COMPARE(b->total_ns, a->total_ns),
			memcmp(&a->place, &b->place, sizeof(a->place)));
}

static place_time_vec sum_stacks(const weighted_stack_vec *stacks,
				 const struct dictionary *dictionary, grouping *group)
{
	scoped(memory) struct place_time **by_frame =
		xcalloc(dictionary->frames.count, sizeof(void *));
	scoped(table) struct table by_place = {};
	place_time_vec rows = {};

	for (size_t i = 0; i < dictionary->frames.count; i++) {
		struct frame place = group(dictionary->frames.items[i]);

		if (place.function)
			(by_frame[i] = table_get(&by_place, &place, struct place_time))->place =
				place;
	}
	vec_for_each(stack, stacks) {
		uint64_t self_ns = stack->weight;

		for (uint32_t id = stack->stack; id; id = dictionary_caller(dictionary, id)) {
			struct place_time *row = by_frame[dictionary->stacks.items[id].frame];

			if (!row || row->counted_for == stack->stack)
				continue;
			row->counted_for = stack->stack;
			row->total_ns += stack->weight;
			row->self_ns += self_ns;
			row->spinning_ns += stack->is_spinning ? self_ns : 0;
			if (self_ns > row->heaviest.weight)
				row->heaviest = *stack;
			self_ns = 0;
		}
	}
	table_for_each(struct place_time, row, &by_place) {
		if (row->counted_for)
			vec_push(&rows, *row);
	}
	vec_sort(&rows, compare_rows);
	return rows;
}

place_time_vec cpu_sum_functions(const weighted_stack_vec *stacks,
				 const struct dictionary *dictionary)
{
	return sum_stacks(stacks, dictionary, by_function);
}

void cpu_profile_finish(struct cpu_profile *cpu, const struct dictionary *dictionary)
{
	table_for_each(struct tally, tally, &cpu->tallies)
		count_stack(cpu, dictionary, tally);
	vec_sort(&cpu->spinning_stacks, weighted_stack_compare);
	cpu->functions = cpu_sum_functions(&cpu->stacks, dictionary);
	cpu->python_lines = sum_stacks(&cpu->stacks, dictionary, by_python_line);
}

void cpu_profile_cleanup(struct cpu_profile *cpu)
{
	vec_free(&cpu->stacks);
	vec_free(&cpu->spinning_stacks);
	vec_free(&cpu->functions);
	vec_free(&cpu->python_lines);
	table_clear(&cpu->tallies);
}
