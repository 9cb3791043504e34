/* Leaks. The pools say which line makes the memory, and Python's objects which name keeps it. */
#include <math.h>

#include "analysis/findings/findings.h"
#include "analysis/stacks/places.h"
#include "base/text.h"

#define MAX_LEAKS 3 /* of each pool, and of holders */
/* Holders that explain this much of the growth leave no room for another leak. */
#define MIN_EXPLAINED_SHARE 0.8
/* A pool's rate is measured while probes slow the program, so it matches a holder's only roughly.
 */
#define MAX_RATE_RATIO 3
/* Java, JavaScript and Go can take this long to grow a heap to its working size. */
#define MAX_WARM_UP_S 60

/* The holders of one name that leak, in all processes. The pools' rates are such sums too. */
struct leaking_name {
	struct holder sum; /* its process and contents are those of the one that grows fastest */
	double bytes_at_end;
	uint64_t processes;
};

typedef vec(struct leaking_name) leaking_name_vec;

/* A line's stack ends at that line, so it is its sites' stacks that show an import under it. */
static bool is_line_of_startup(const struct profile *profile, const struct leaks *leaks,
			       const struct leak *line)
{
	const struct dictionary *dictionary = &profile->dictionary;
	uint32_t frame = dictionary->stacks.items[line->stack].frame;
	uint64_t startup_bytes = 0;

	vec_for_each(site, &leaks->rows) {
		uint32_t stack = site->kind == line->kind ? site->stack : 0;

		while (stack && dictionary->stacks.items[stack].frame != frame)
			stack = dictionary_caller(dictionary, stack);
		if (stack &&
		    rules_stack_has(dictionary, site->stack, PHASE_LOADING | MARK_COMPILING))
			startup_bytes += site->bytes;
	}
	return startup_bytes > line->bytes / 2 || findings_is_startup_memory(profile, line->stack);
}

static bool is_near(double rate, double other)
{
	return rate * MAX_RATE_RATIO >= other && rate <= other * MAX_RATE_RATIO;
}

/* By its own name, or by the stacks that allocate about as much. */
static bool is_suppressed(const struct profile *profile, const struct holder *holder)
{
	if (!profile->options.suppressions)
		return false;
	for (int pool = 0; pool <= POOL_RESIDENT; pool++) {
		if (is_near(profile->memory.summaries[pool].leaks.suppressed_bytes_per_s,
			    holder->bytes_per_s))
			return true;
	}
	return suppressions_match(profile->options.suppressions, &profile->dictionary,
				  &(struct frame){ .function = holder->name });
}

/* The line that makes what the holder keeps, if a traced pool grows about as fast at one. */
static const struct leak *find_maker(const struct profile *profile, const leaking_name_vec *names,
				     const struct holder *holder)
{
	static const enum pool_kind pools[] = { POOL_TENSOR, POOL_HEAP };

	/* With two like holders, there is no telling whose line it is. */
	vec_for_each(other, names) {
		if (other->sum.name != holder->name &&
		    is_near(other->sum.bytes_per_s, holder->bytes_per_s))
			return NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(pools); i++) {
		const leak_vec *lines = &profile->memory.summaries[pools[i]].leaks.by_line;

		if (lines->count && is_near(lines->items->bytes_per_s, holder->bytes_per_s))
			return lines->items;
	}
	return NULL;
}

/* Resident memory went on growing after the last census, to the end of the work. */
static uint64_t bytes_at_end(const struct profile *profile, const struct holder *holder)
{
	uint64_t end_ns =
		footprints_find(&profile->memory.footprints, holder->process)->work_end_ns;
	double later_s = (double)(end_ns - MIN(holder->time_ns, end_ns)) / NS_PER_S;

	return (uint64_t)fmin((double)holder->bytes + holder->bytes_per_s * later_s,
			      (double)INT64_MAX);
}

static int fastest_first(const void *left, const void *right)
{
	const struct leaking_name *a = left, *b = right;

	return COMPARE(b->sum.bytes_per_s, a->sum.bytes_per_s) ?: COMPARE(a->sum.name, b->sum.name);
}

static leaking_name_vec leaking_names(const struct profile *profile)
{
	scoped(table) struct table by_name = {};
	leaking_name_vec names = {};

	vec_for_each(holder, &profile->memory.holders.rows) {
		struct leaking_name *name;

		if (!holder->is_leak)
			continue;
		name = table_get(&by_name, &holder->name, struct leaking_name);
		name->bytes_at_end += (double)bytes_at_end(profile, holder);
		if (!name->processes++) {
			name->sum = *holder;
			continue;
		}
		name->sum.bytes += holder->bytes;
		name->sum.objects += holder->objects;
		name->sum.bytes_per_s += holder->bytes_per_s;
		name->sum.time_ns = MAX(name->sum.time_ns, holder->time_ns);
	}
	table_for_each(const struct leaking_name, name, &by_name)
		vec_push(&names, *name);
	vec_sort(&names, fastest_first);
	return names;
}

/* maker may be NULL. */
static void offer_holder(finding_vec *findings, const struct profile *profile,
			 const struct leaking_name *name, const struct leak *maker)
{
	const struct holder *holder = &name->sum;
	struct finding finding =
		finding_at_site(profile, FINDING_LEAK, POOL_RESIDENT, maker ? maker->stack : 0,
				(uint64_t)fmin(name->bytes_at_end, (double)INT64_MAX));
	scoped(memory) char *where = string_printf(" over %lu processes", name->processes);

	finding.status = profile_source(profile, SOURCE_OBJECTS)->status;
	finding.holder = holder->name;
	/* A compiler keeps what it has compiled, and that finding has the remedy. */
	finding.is_minor = findings_have(findings, FINDING_RECOMPILATION);
	finding.frame = maker ? profile->dictionary.stacks.items[maker->stack].frame : 0;
	finding.process = name->processes > 1
				  ? NULL
				  : table_find(&profile->tasks.processes_by_id, &holder->process);
	finding.suggestion = "Stop adding to it, or give it a bound, as deque(maxlen=) and "
			     "lru_cache(maxsize=) do. If it keeps tensors, keep their item().";
	finding_add_evidence(&finding, "objects", (double)holder->objects);
	finding_add_evidence(&finding, "bytes_per_s", round(holder->bytes_per_s));
	findings_offer(
		findings, finding, "%s grows by %s a second%s, and at %s held %s in %s objects%s%s",
		profile_string(profile, holder->name),
		figure_bytes((uint64_t)holder->bytes_per_s).text, name->processes > 1 ? where : "",
		figure_duration(holder->time_ns).text, figure_bytes(holder->bytes).text,
		figure_count(holder->objects).text, holder->contents ? ", mostly " : "",
		profile_string(profile, holder->contents));
}

/* Whether the holders that leak account for the growth of every process that grows. */
static bool do_holders_explain_all(const struct profile *profile)
{
	const struct memory *memory = &profile->memory;
	double all_per_s = 0, explained_per_s = 0;

	table_for_each(const struct footprint, footprint, &memory->footprints.by_process) {
		all_per_s += footprint->growth.bytes_per_s;
		explained_per_s += footprint->growth.bytes_per_s *
				   fmin(holders_share_of_growth(&memory->holders, footprint), 1);
	}
	return explained_per_s && explained_per_s >= MIN_EXPLAINED_SHARE * all_per_s;
}

/* Probes that came late have seen only the end of a leak, and resident memory shows its start. */
static uint64_t whole_leak_bytes(const struct profile *profile, enum pool_kind pool,
				 const struct leak *leak)
{
	double bytes = (double)leak->bytes;

	if (leak->kind != LEAK_GROWING || pool > POOL_TENSOR ||
	    !profile->memory.pools[pool].was_stopped)
		return leak->bytes;
	table_for_each(const struct footprint, footprint, &profile->memory.footprints.by_process) {
		const struct growth *growth = &footprint->growth;

		if (is_near(growth->bytes_per_s, leak->bytes_per_s))
			bytes = fmax(bytes, fmin(growth->bytes_per_s, leak->bytes_per_s) *
						    (double)growth->span_ns / NS_PER_S);
	}
	return (uint64_t)fmin(bytes, (double)INT64_MAX);
}

static void offer_growing(finding_vec *findings, struct finding finding, enum pool_kind pool,
			  const struct leak *leak)
{
	finding_add_evidence(&finding, "bytes_per_s", round(leak->bytes_per_s));
	if (pool == POOL_RESIDENT)
		finding.suggestion = "This line first touched the pages, and may not be what keeps "
				     "them. Look at what is done with its result, or record with "
				     "--heap sampled.";
	findings_offer(findings, finding,
		       "The %s pool grows by %s a second, and holds %s from one place",
		       pool_name(pool), figure_bytes((uint64_t)leak->bytes_per_s).text,
		       figure_bytes((uint64_t)finding.gain_bytes).text);
}

static bool may_be_warming_up(const struct profile *profile, enum pool_kind pool,
			      const struct leak *leak)
{
	const struct dictionary *dictionary = &profile->dictionary;

	return pool == POOL_RESIDENT && (double)leak->bytes < leak->bytes_per_s * MAX_WARM_UP_S &&
	       !place_python_line(dictionary, leak->stack) &&
	       rules_stack_has(dictionary, leak->stack, MARK_COLLECTED_HEAP);
}

/* What is merely unfreed at exit is often meant to be. */
static void find_in_pool(finding_vec *findings, const struct profile *profile, enum pool_kind pool,
			 bool is_growth_explained)
{
	const struct leaks *leaks = &profile->memory.summaries[pool].leaks;

	for (size_t i = 0; i < MIN(leaks->by_line.count, MAX_LEAKS); i++) {
		const struct leak *leak = &leaks->by_line.items[i];
		struct finding finding = finding_at_site(profile, FINDING_LEAK, pool, leak->stack,
							 whole_leak_bytes(profile, pool, leak));

		/* Each compiled program is kept, and the threads that build it have no line. */
		if (is_line_of_startup(profile, leaks, leak) ||
		    (findings_have(findings, FINDING_RECOMPILATION) &&
		     !place_python_line(&profile->dictionary, leak->stack)))
			continue;
		if (!place_block_name(&profile->dictionary, leak->stack))
			finding.frame = profile->dictionary.stacks.items[leak->stack].frame;
		finding_add_evidence(&finding, "allocations", (double)leak->allocations);
		if (leak->kind == LEAK_GROWING) {
			finding.is_minor = may_be_warming_up(profile, pool, leak);
			if (!is_growth_explained)
				offer_growing(findings, finding, pool, leak);
		} else if (leak->allocations > 1 && leak->type != TYPE_WEIGHTS &&
			   !profile->memory.pools[pool].was_stopped) {
			finding.is_minor = true;
			findings_offer(
				findings, finding,
				"%s of the %s pool was never freed, in %s blocks from one place",
				figure_bytes(leak->bytes).text, pool_name(pool),
				figure_count(leak->allocations).text);
		}
	}
}

/* Untouched shared memory has no stack, so without a holder only its process is known. */
static void find_shared(finding_vec *findings, const struct profile *profile,
			const struct footprint *footprint)
{
	double grown_bytes =
		footprint->growth.bytes_per_s * (double)footprint->growth.span_ns / NS_PER_S;
	uint64_t bytes = footprint->untouched_growth_bytes;
	struct finding finding = finding_at_site(profile, FINDING_LEAK, POOL_RESIDENT, 0, bytes);

	if (!grown_bytes || (double)bytes < MIN_EXPLAINED_SHARE * grown_bytes ||
	    holders_share_of_growth(&profile->memory.holders, footprint) >= 0.5)
		return;
	finding.status = profile_source(profile, SOURCE_SHARED_MEMORY)->status;
	finding.process = table_find(&profile->tasks.processes_by_id, &footprint->process);
	finding.suggestion = "Let go of each segment when it has been used. A view of a loader's "
			     "batch keeps all of it, so keep a clone() or an item().";
	finding_add_evidence(&finding, "bytes_per_s", round(footprint->growth.bytes_per_s));
	findings_offer(findings, finding,
		       "A process keeps ever more shared memory mapped, %s more in %s",
		       figure_bytes(bytes).text, figure_duration(footprint->growth.span_ns).text);
}

void findings_look_for_leaks(finding_vec *findings, const struct profile *profile)
{
	scoped(vec) leaking_name_vec names = leaking_names(profile);
	bool is_explained = do_holders_explain_all(profile);
	size_t offered = 0;

	vec_for_each(name, &names) {
		if (!is_suppressed(profile, &name->sum) && offered++ < MAX_LEAKS)
			offer_holder(findings, profile, name,
				     is_explained ? find_maker(profile, &names, &name->sum) : NULL);
	}
	vec_for_each(footprint, &profile->memory.footprints.sharers) {
		if (footprint < profile->memory.footprints.sharers.items + MAX_LEAKS)
			find_shared(findings, profile, *footprint);
	}
	for (int pool = 0; pool < POOL_KINDS; pool++)
		find_in_pool(findings, profile, pool,
			     is_explained && pool != POOL_CUSTOM && pool <= POOL_RESIDENT);
}
