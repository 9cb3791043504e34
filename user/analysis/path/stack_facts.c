#include "analysis/path/stack_facts.h"

#include "analysis/stacks/places.h"

#define WANTED_MARKS                                                                         \
	(PHASE_LOADING | PHASE_ENDING | MARK_BOOTS | MARK_LOADS_MODEL | MARK_COMPILING |     \
	 MARK_BUILDS | MARK_FORWARD | MARK_LOSS | MARK_BACKWARD | MARK_OPTIMIZER |           \
	 MARK_DATA_LOADER | MARK_LOADER_WORKER | MARK_COLLECTIVE | MARK_WORKER | MARK_TEAM | \
	 MARK_EVENT_LOOP | MARK_NOTEBOOK | MARK_GPU_WAIT)

/* A struct own_line, and what its callees need to know, packed into a stack_memo's value. */
union summary {
	struct {
		uint32_t frame;
		uint8_t ownership;
		bool is_line_in_loop;
		bool is_in_loop;
		bool has_gap : 1;
		bool has_script : 1;
	};
	uint64_t bits;
};

struct stack_facts stack_facts_begin(struct dictionary *dictionary, struct folding *folding)
{
	return (struct stack_facts){ dictionary, folding, { WANTED_MARKS, dictionary } };
}

/* Installed libraries seldom come with their lines, and their headers are under /usr. */
static bool is_own_native(const struct dictionary *dictionary, uint32_t id)
{
	const struct frame *frame = &dictionary->frames.items[id];

	return frame->kind == FRAME_NATIVE && frame->line &&
	       !starts_with(dictionary_string(dictionary, frame->file), "/usr/") &&
	       !rules_frame_marks(dictionary, id,
				  MARK_C_LIBRARY | MARK_STANDARD_LIBRARY | MARK_THREAD_POOL |
					  MARK_ALLOCATOR_WRAPPER);
}

static uint64_t add_frame(void *context, uint64_t callers, uint32_t id)
{
	const struct dictionary *dictionary = context;
	enum frame_kind kind = dictionary->frames.items[id].kind;
	union summary summary = { .bits = callers };
	enum ownership ownership = OWNS_NOTHING;
	uint64_t marks = rules_frame_marks(dictionary, id, MARK_EVENT_LOOP | MARK_NOTEBOOK);

	if (marks)
		summary.is_in_loop = marks & MARK_EVENT_LOOP;
	summary.has_gap |= kind == FRAME_GAP;
	summary.has_script |= kind == FRAME_PYTHON;
	if (place_is_own_python(dictionary, id))
		ownership = OWNS_PYTHON_LINE;
	else if (kind == FRAME_PYTHON && summary.ownership != OWNS_PYTHON_LINE)
		ownership = OWNS_LIBRARY_LINE;
	else if (!summary.has_script && is_own_native(dictionary, id))
		ownership = OWNS_NATIVE_LINE;
	if (ownership) {
		summary.ownership = ownership;
		summary.frame = id;
		/* A native line may be the loop's own, if its library has line numbers. */
		summary.is_line_in_loop = summary.is_in_loop && ownership == OWNS_PYTHON_LINE;
	}
	return summary.bits;
}

static union summary summary_of(struct stack_facts *facts, uint32_t stack)
{
	return (union summary){ .bits = stack_memo_get(&facts->own_lines, facts->dictionary, stack,
						       add_frame, facts->dictionary) };
}

struct own_line stack_own_line(struct stack_facts *facts, uint32_t stack)
{
	union summary summary = summary_of(facts, stack);

	return (struct own_line){ summary.ownership, summary.frame, summary.is_line_in_loop };
}

bool stack_is_in_profiler(struct stack_facts *facts, uint32_t stack)
{
	const struct frame *top;

	if (dictionary_top(facts->dictionary, stack)->kind != FRAME_KERNEL)
		return false;
	stack = folding_apply(facts->folding, facts->dictionary, stack);
	top = dictionary_top(facts->dictionary, stack);
	return strcmp(dictionary_string(facts->dictionary, top->function), FRAME_PROFILER) == 0;
}

/* A script's frames are all read, even where the native ones around them could not be. */
bool stack_is_whole(struct stack_facts *facts, uint32_t stack)
{
	union summary summary = summary_of(facts, stack);

	return stack && (summary.has_script || !summary.has_gap);
}

void stack_facts_cleanup(struct stack_facts *facts)
{
	marker_cleanup(&facts->marker);
	stack_memo_cleanup(&facts->own_lines);
}
