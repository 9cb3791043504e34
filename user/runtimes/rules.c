#include "runtimes/rules.h"

#include <fnmatch.h>

#define PROBES(name)
#define RULES(name) extern const struct runtime_rules name##_rules;
#include "runtimes/list.def"
#undef RULES

static const struct runtime_rules *const all_rules[] = {
#define RULES(name) &name##_rules,
#include "runtimes/list.def"
};

/* A glob's first plain text is far quicker to look for than the whole is to match. */
static bool matches(const char *glob, const char *text)
{
	const char *plain;
	size_t length;

	if (!glob)
		return true;
	plain = glob + strspn(glob, "*");
	length = strcspn(plain, "*?[\\");
	if (plain == glob ? strncmp(plain, text, length) != 0
			  : !memmem(text, strlen(text), plain, length))
		return false;
	return fnmatch(glob, text, 0) == 0;
}

static bool rule_fits(const struct frame_rule *rule, const struct dictionary *dictionary,
		      const struct frame *frame)
{
	return (rule->file != NULL) == (frame->kind == FRAME_PYTHON) &&
	       matches(rule->function, dictionary_string(dictionary, frame->function)) &&
	       matches(rule->file, dictionary_string(dictionary, frame->file)) &&
	       matches(rule->module, dictionary_string(dictionary, frame->module));
}

static uint64_t marks_of_frame(const struct dictionary *dictionary, const struct frame *frame,
			       uint64_t wanted)
{
	uint64_t marks = 0;

	for (size_t i = 0; i < ARRAY_SIZE(all_rules); i++) {
		for (const struct frame_rule *rule = all_rules[i]->frames; rule && rule->marks;
		     rule++) {
			if (rule->marks & wanted && rule_fits(rule, dictionary, frame))
				marks |= rule->marks & wanted;
		}
	}
	return marks;
}

/* The answers are kept in the dictionary, whose frames never change. */
uint64_t rules_frame_marks(const struct dictionary *dictionary, uint32_t frame, uint64_t wanted)
{
	frame_marks_vec *cache = (frame_marks_vec *)&dictionary->frame_marks;
	struct frame_marks *known;

	while (cache->count <= frame)
		vec_push(cache, { 0 });
	known = &cache->items[frame];
	if (wanted & ~known->tested)
		known->found |= marks_of_frame(dictionary, &dictionary->frames.items[frame],
					       wanted & ~known->tested);
	known->tested |= wanted;
	return known->found & wanted;
}

bool rules_top_has(const struct dictionary *dictionary, uint32_t stack, uint64_t marks)
{
	return rules_frame_marks(dictionary, dictionary->stacks.items[stack].frame, marks);
}

static bool matches_any(const char *const *globs, const char *text)
{
	while (globs && *globs && !matches(*globs, text))
		globs++;
	return globs && *globs;
}

bool rules_is_library_script(const char *file)
{
	for (size_t i = 0; i < ARRAY_SIZE(all_rules); i++) {
		for (const struct frame_rule *rule = all_rules[i]->frames; rule && rule->marks;
		     rule++) {
			if (rule->marks & MARK_LIBRARY_SCRIPT && !rule->function &&
			    matches(rule->file, file))
				return true;
		}
	}
	return false;
}

char *rules_operator_of_stack(const struct dictionary *dictionary, uint32_t stack)
{
	char *name = NULL;

	for (size_t i = 0; !name && i < ARRAY_SIZE(all_rules); i++) {
		if (all_rules[i]->operator_of_stack)
			name = all_rules[i]->operator_of_stack(dictionary, stack);
	}
	return name;
}

long rules_block_of_node(const char *operator_name, const char *label)
{
	long block = -1;

	for (size_t i = 0; block < 0 && i < ARRAY_SIZE(all_rules); i++) {
		if (all_rules[i]->block_of_node)
			block = all_rules[i]->block_of_node(operator_name, label);
	}
	return block;
}

bool rules_is_cpu_operator(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(all_rules); i++) {
		if (matches_any(all_rules[i]->cpu_operators, name))
			return true;
	}
	return false;
}

bool rules_is_step_operator(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(all_rules); i++) {
		if (matches_any(all_rules[i]->step_operators, name))
			return true;
	}
	return false;
}

bool rules_is_loader_operator(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(all_rules); i++) {
		if (matches_any(all_rules[i]->loader_operators, name))
			return true;
	}
	return false;
}

static uint64_t add_frame(void *context, uint64_t marks, uint32_t frame)
{
	const struct marker *marker = context;

	return marks | rules_frame_marks(marker->dictionary, frame, marker->wanted);
}

bool rules_stack_has(const struct dictionary *dictionary, uint32_t stack, uint64_t marks)
{
	while (stack && !rules_top_has(dictionary, stack, marks))
		stack = dictionary_caller(dictionary, stack);
	return stack;
}

uint64_t marker_of_stack(struct marker *marker, uint32_t stack)
{
	return stack_memo_get(&marker->by_stack, marker->dictionary, stack, add_frame, marker);
}

void marker_cleanup(struct marker *marker)
{
	stack_memo_cleanup(&marker->by_stack);
}
