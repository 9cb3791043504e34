#include "analysis/operators/operator_samples.h"

#include "analysis/stacks/places.h"
#include "runtimes/rules.h"

static const struct {
	const char *name;
	uint64_t mark;
} outside_kinds[OUTSIDE_KINDS] = {
	[OUTSIDE_LOADING] = { "imports and exit", MARK_IMPORT_OR_EXIT },
	[OUTSIDE_COMPILING] = { "compiling", MARK_COMPILING },
	[OUTSIDE_COMPILED] = { "torch.compile", MARK_COMPILED },
	[OUTSIDE_TORCHSCRIPT] = { "TorchScript", MARK_GRAPH_INTERPRETER },
	[OUTSIDE_WORKERS] = { "OpenMP workers", MARK_WORKER },
	[OUTSIDE_AUTOGRAD] = { "autograd engine", MARK_BACKWARD },
	[OUTSIDE_OTHER] = { "Python and other" },
};

struct caller_key {
	uint32_t name, line, own_line;
};

const char *outside_kind_name(enum outside_kind kind)
{
	return outside_kinds[kind].name;
}

static enum outside_kind outside_kind_of(uint64_t marks)
{
	enum outside_kind kind = OUTSIDE_LOADING;

	while (kind < OUTSIDE_OTHER && !(marks & outside_kinds[kind].mark))
		kind++;
	return kind;
}

void operator_callers_add(struct table *callers, const struct dictionary *dictionary, uint32_t name,
			  uint32_t call, uint64_t sampled_ns)
{
	uint32_t line = call, own_line = place_python_line(dictionary, call);
	struct caller_key key = { name };

	while (line && dictionary_top(dictionary, line)->kind != FRAME_PYTHON)
		line = dictionary_caller(dictionary, line);
	key.line = dictionary->stacks.items[line].frame;
	if (place_is_own_python(dictionary, dictionary->stacks.items[own_line].frame))
		key.own_line = dictionary->stacks.items[own_line].frame;
	if (line)
		*table_get(callers, &key, uint64_t) += sampled_ns;
}

/* Each operator on the stack counts once, for the Python lines around its outermost call. */
static bool add_callers(struct table *callers, struct operators *operators,
			const struct dictionary *dictionary, const struct weighted_stack *sample)
{
	scoped(table) struct table calls = {};

	for (uint32_t id = sample->stack; id; id = dictionary_caller(dictionary, id)) {
		uint32_t name = operators_of_frame(operators, dictionary, id);

		if (name)
			*table_get(&calls, &name, uint32_t) = id;
	}
	table_for_each(const uint32_t, call, &calls) {
		const uint32_t *name = table_key(call);
		struct operator_time *row = table_find(&operators->by_name, name);

		if (row)
			row->sampled_ns += sample->weight;
		operator_callers_add(callers, dictionary, *name, *call, sample->weight);
	}
	return calls.head;
}

static int compare_callers(const void *left, const void *right)
{
	const struct operator_caller *a = left, *b = right;

	return FIRST_OF(COMPARE(b->sampled_ns, a->sampled_ns), COMPARE(a->line, b->line),
			COMPARE(a->own_line, b->own_line));
}

void operator_callers_list(const struct table *callers, struct operators *operators)
{
	table_for_each(const uint64_t, sampled_ns, callers) {
		const struct caller_key *key = table_key(sampled_ns);
		struct operator_time *row = table_find(&operators->by_name, &key->name);

		if (row)
			vec_push(&row->callers, { key->line, key->own_line, *sampled_ns });
	}
	vec_for_each(row, &operators->rows)
		vec_sort(&(*row)->callers, compare_callers);
}

void operator_samples_add(struct operators *operators, struct outside *outside,
			  const struct cpu_profile *cpu, const struct dictionary *dictionary)
{
	scoped(marker) struct marker marker = { MARK_OPERATOR_LIBRARY, dictionary };
	scoped(vec) weighted_stack_vec stacks = {};
	scoped(table) struct table callers = {};

	for (size_t i = 0; i < OUTSIDE_KINDS; i++)
		marker.wanted |= outside_kinds[i].mark;
	vec_for_each(sample, &cpu->stacks) {
		if (marker_of_stack(&marker, sample->stack) & MARK_OPERATOR_LIBRARY)
			outside->is_known = true;
	}
	if (!outside->is_known && !operators->by_function.head)
		return;
	vec_for_each(sample, &cpu->stacks) {
		enum outside_kind kind;

		if (add_callers(&callers, operators, dictionary, sample) || !outside->is_known)
			continue;
		kind = outside_kind_of(marker_of_stack(&marker, sample->stack));
		outside->sampled_ns += sample->weight;
		outside->kind_ns[kind] += sample->weight;
		if (kind != OUTSIDE_LOADING && kind != OUTSIDE_WORKERS)
			vec_push(&stacks, *sample);
	}
	outside->functions = cpu_sum_functions(&stacks, dictionary);
	operator_callers_list(&callers, operators);
}
