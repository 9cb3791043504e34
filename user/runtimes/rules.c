#include "runtimes/rules.h"

#include <assert.h>
#include <fnmatch.h>

#define IS_KNOWN (1U << 31) /* beside a frame's marks, which may be none */
static_assert(MARK_LAST < IS_KNOWN, "the highest bit is not a mark");

#define PROBES(name)
#define RULES(name) extern const struct runtime_rules name##_rules;
#include "runtimes/list.def"
#undef RULES

static const struct runtime_rules *const all_rules[] = {
#define RULES(name) &name##_rules,
#include "runtimes/list.def"
};

/* Most globs begin with plain text, which is far quicker to compare than to match. */
static bool matches(const char *glob, const char *text)
{
	return !glob ||
	       (strncmp(glob, text, strcspn(glob, "*?[\\")) == 0 && fnmatch(glob, text, 0) == 0);
}

static bool rule_fits(const struct frame_rule *rule, const struct dictionary *dictionary,
		      const struct frame *frame)
{
	return (rule->file != NULL) == (frame->kind == FRAME_PYTHON) &&
	       matches(rule->function, dictionary_string(dictionary, frame->function)) &&
	       matches(rule->file, dictionary_string(dictionary, frame->file)) &&
	       matches(rule->module, dictionary_string(dictionary, frame->module));
}

static uint32_t marks_of_frame(const struct dictionary *dictionary, const struct frame *frame,
			       uint32_t wanted)
{
	uint32_t marks = 0;

	for (size_t i = 0; i < ARRAY_SIZE(all_rules); i++) {
		for (const struct frame_rule *rule = all_rules[i]->frames; rule && rule->marks;
		     rule++) {
			if (rule->marks & wanted && rule_fits(rule, dictionary, frame))
				marks |= rule->marks & wanted;
		}
	}
	return marks;
}

bool rules_frame_has(const struct dictionary *dictionary, const struct frame *frame, uint32_t marks)
{
	return marks_of_frame(dictionary, frame, marks);
}

bool rules_top_has(const struct dictionary *dictionary, uint32_t stack, uint32_t marks)
{
	return marks_of_frame(dictionary, dictionary_top(dictionary, stack), marks);
}

bool rules_is_cpu_operator(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(all_rules); i++) {
		for (const char *const *glob = all_rules[i]->cpu_operators; glob && *glob; glob++) {
			if (matches(*glob, name))
				return true;
		}
	}
	return false;
}

bool rules_is_library_path(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(all_rules); i++) {
		for (const char *const *part = all_rules[i]->library_paths; part && *part; part++) {
			if (strstr(path, *part))
				return true;
		}
	}
	return false;
}

static uint64_t add_frame(void *context, uint64_t marks, uint32_t frame)
{
	struct marker *marker = context;
	const struct dictionary *dictionary = marker->dictionary;
	uint32_t *known;

	while (marker->by_frame.count <= frame)
		vec_push(&marker->by_frame, 0);
	known = &marker->by_frame.items[frame];
	if (!*known)
		*known = IS_KNOWN | marks_of_frame(dictionary, &dictionary->frames.items[frame],
						   marker->wanted);
	return marks | (*known & ~IS_KNOWN);
}

uint32_t marker_of_stack(struct marker *marker, uint32_t stack)
{
	return stack_memo_get(&marker->by_stack, marker->dictionary, stack, add_frame, marker);
}

void marker_cleanup(struct marker *marker)
{
	vec_free(&marker->by_frame);
	stack_memo_cleanup(&marker->by_stack);
}
