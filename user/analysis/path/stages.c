/*
 * Imports and exits are start-up wherever they come. Loading a model is start-up until the thread
 * has run one. Compiling is start-up the first time at each site.
 */
#include "analysis/path/stages.h"

#include "analysis/stacks/places.h"
#include "analysis/waits/wait_kind.h"

#define STARTUP_MARKS (PHASE_LOADING | PHASE_ENDING | MARK_BOOTS)

struct search {
	struct history *history;
	struct stack_facts *facts;
	struct table *sites;
	struct compile_site *building; /* the site whose build the thread was last seen in */
	uint64_t seen_ns;	       /* until when the thread has been seen */
	uint64_t unknown_ns; /* until when it has been seen in stacks that tell no stage */
	uint32_t stack;	     /* the last that did */
	bool is_in_span;     /* the last of its stages goes on */
	bool has_run_model;
};

static struct compile_site *site_of(struct search *search, uint32_t stack)
{
	struct dictionary *dictionary = search->facts->dictionary;
	struct compile_site *site;

	while (stack_marks(search->facts, stack) & MARK_COMPILING)
		stack = dictionary_caller(dictionary, stack);
	/* The same lines can be reached through different functions of the interpreter. */
	stack = folding_apply(search->facts->folding, dictionary, stack);
	site = table_get(search->sites, (&(uint64_t[]){ (uintptr_t)search->history, stack }),
			 struct compile_site);
	site->stack = stack;
	return site;
}

/* Returns false for the program's work, and else sets the span's kind and site. */
static bool find_stage(struct search *search, uint32_t stack, uint64_t marks, struct span *span)
{
	struct compile_site *site = marks & MARK_COMPILING ? site_of(search, stack) : NULL;
	bool is_building = site && marks & MARK_BUILDS;

	if (is_building && search->building != site)
		site->builds++;
	search->building = is_building ? site : NULL;
	*span = (struct span){ .kind = SPAN_STARTUP };
	if (marks & STARTUP_MARKS)
		return true;
	if (site && site->builds > is_building)
		*span = (struct span){ .kind = SPAN_LATER_COMPILATION, .site = site };
	if (site || (marks & MARK_LOADS_MODEL && !search->has_run_model))
		return true;
	search->has_run_model |= (marks & (MARK_FORWARD | MARK_BACKWARD)) != 0;
	return false;
}

/*
 * An incomplete stack may have lost the frames that mark a stage, so Python's stages go on through
 * it. A native program's do not: if it has no unwind tables, only its start and exit can be told.
 */
static bool spans_unknown_stacks(const struct search *search, uint32_t stack)
{
	return place_python_line(search->facts->dictionary, stack);
}

static void see_unknown(struct search *search, uint64_t from_ns, uint64_t to_ns)
{
	search->unknown_ns = MAX(search->unknown_ns, to_ns);
	if (search->is_in_span && !spans_unknown_stacks(search, search->stack)) {
		vec_last(&search->history->stages)->end_ns = MAX(from_ns, search->seen_ns);
		search->is_in_span = false;
	}
}

/* The thread was in this stack for that time, and stays in its stage until it is seen in another.
 */
static void see(struct search *search, uint32_t stack, uint64_t from_ns, uint64_t to_ns)
{
	span_vec *stages = &search->history->stages;
	uint64_t marks = stack_marks(search->facts, stack);
	struct span span;
	bool has_span;

	search->history->marks |= marks;
	if (!(marks & STARTUP_MARKS) && !stack_is_whole(search->facts, stack)) {
		see_unknown(search, from_ns, to_ns);
		return;
	}
	if (search->unknown_ns > search->seen_ns && !spans_unknown_stacks(search, stack))
		search->seen_ns = search->unknown_ns;
	search->stack = stack;
	has_span = find_stage(search, stack, marks, &span);
	span.start_ns = search->seen_ns ? MAX(from_ns, search->seen_ns) : 0;
	span.end_ns = UINT64_MAX;
	search->seen_ns = MAX(search->seen_ns, to_ns);
	if (search->is_in_span && has_span && vec_last(stages)->kind == span.kind &&
	    vec_last(stages)->site == span.site)
		return;
	if (search->is_in_span)
		vec_last(stages)->end_ns = span.start_ns;
	if (has_span)
		vec_push(stages, span);
	search->is_in_span = has_span;
}

static void see_sample(struct search *search, const struct sighting *sample)
{
	struct history *history = search->history;

	see(search, sample->stack, sample->time_ns - MIN(sample->weight_ns / 2, sample->time_ns),
	    sample->time_ns);
	if (search->is_in_span && vec_last(&history->stages)->kind == SPAN_STARTUP)
		return;
	if (stack_marks(search->facts, sample->stack) & MARK_TEAM) {
		history->team_from_ns = history->team_from_ns ?: sample->time_ns;
		history->team_to_ns = sample->time_ns;
	}
	if (stack_is_spinning(search->facts->dictionary, sample->stack))
		history->spinning_ns += sample->weight_ns;
	else
		history->work_ns += sample->weight_ns;
}

void stages_find(struct history *history, struct stack_facts *facts, struct table *sites)
{
	struct search search = { history, facts, sites };
	size_t next = 0;

	vec_for_each(wait, &history->intervals) {
		if (!wait->stack || wait->is_guessed)
			continue;
		while (next < history->samples.count &&
		       history->samples.items[next].time_ns < wait->end_ns)
			see_sample(&search, &history->samples.items[next++]);
		see(&search, wait->stack, interval_start_ns(history, wait), wait->end_ns);
	}
	while (next < history->samples.count)
		see_sample(&search, &history->samples.items[next++]);
	if (!history->samples.count)
		history->work_ns = history->thread->state_ns[THREAD_RUNNING];
}
