/* Findings about the lines that compute, compile, collect garbage or sleep on the critical path. */
#include <math.h>

#include "analysis/findings/findings.h"
#include "analysis/path/stages.h"
#include "analysis/stacks/places.h"
#include "base/text.h"

#define MIN_SAMPLES 30
#define MAX_HOT_LINES 3
#define MIN_INTERPRETED_SHARE 0.25 /* of a line's time, for Python itself to be what is slow */

static void find_recompilation(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum_of_cause(profile, FOR_RECOMPILATION);
	struct finding finding = finding_on_path(profile, FINDING_RECOMPILATION, &sum);
	uint64_t builds = 0;

	table_for_each(const struct compile_site, site, &profile->path.compile_sites) {
		if (site->builds > builds) {
			builds = site->builds;
			finding.stack = site->stack;
		}
	}
	/* The compiler also runs the lines that it traces, which are not the ones to change. */
	finding.frame = place_frame(&profile->dictionary, finding.stack);
	FINDING_EVIDENCE(&finding, { "compilations", (double)builds },
			 { "compiling_ns", sum.total_ns });
	findings_offer(findings, finding,
		       "One call is compiled at least %s times, which takes %s after the first",
		       figure_count(builds).text, figure_duration((uint64_t)sum.total_ns).text);
}

static bool is_collecting(const struct piece *piece, const void *context)
{
	return piece->key.causes & FOR_COLLECTION && !(piece->key.causes & FOR_RECOMPILATION);
}

static void find_gc_pressure(finding_vec *findings, const struct profile *profile)
{
	struct path_sum sum = path_sum(profile, is_collecting, NULL);
	double seen_ns = sum.total_ns, collections;
	struct finding finding;

	/* Collections went on unseen while their probes rested. */
	sum.total_ns = fmin(sum.total_ns / profile_coverage(profile, SOURCE_GC),
			    fmax(sum.total_ns, (double)profile->path.kind_ns[PATH_CPU]));
	if (!seen_ns)
		return;
	collections = round((double)profile->path.collections * sum.total_ns / seen_ns);
	finding = finding_on_path(profile, FINDING_GC_PRESSURE, &sum);
	finding.status = MAX(finding.status, profile_source(profile, SOURCE_GC)->status);
	FINDING_EVIDENCE(&finding, { "collections", collections }, { "pause_ns", sum.total_ns },
			 { "max_pause_ns", (double)profile->path.max_collection_ns });
	findings_offer(findings, finding,
		       "Python pauses the work %s times to collect garbage, for %s in all",
		       figure_count((uint64_t)collections).text,
		       figure_duration((uint64_t)sum.total_ns).text);
}

struct team {
	const struct dictionary *dictionary;
	const struct history *leader;
};

static bool is_in_team(const struct piece *piece, const void *context)
{
	const struct team *team = context;

	return piece->key.causes & FOR_TEAM &&
	       piece->key.history->thread->process == team->leader->thread->process;
}

static bool waits_for_team(const struct piece *piece, const void *context)
{
	const struct team *team = context;

	return is_in_team(piece, team) && (piece->key.history != team->leader ||
					   (piece->key.kind == PATH_CPU &&
					    stack_is_spinning(team->dictionary, piece->key.stack)));
}

static bool leads_team(const struct piece *piece, const void *context)
{
	return piece->key.causes & FOR_TEAM && !(piece->key.history->marks & MARK_WORKER);
}

/* A process can have several pools. One that these calls do not use sleeps through the middle of
 * them. */
static bool takes_part(const struct history *member, const struct history *leader)
{
	uint64_t quarter_ns = (leader->team_to_ns - leader->team_from_ns) / 4;
	uint64_t from_ns = leader->team_from_ns + quarter_ns,
		 to_ns = leader->team_to_ns - quarter_ns;

	if (vec_count_until(&member->samples, time_ns, to_ns) >
	    vec_count_until(&member->samples, time_ns, from_ns))
		return true;
	for (size_t i = vec_count_until(&member->intervals, end_ns, from_ns);
	     i < member->intervals.count && member->intervals.items[i].end_ns <= to_ns; i++) {
		if (member->intervals.items[i].state == THREAD_RUNNING)
			return true;
	}
	return false;
}

/*
 * A team's calls would be quickest with their work shared evenly, and the rest of their time can be
 * won. Threads that spin while the program runs serial code waste CPU, but hold nothing up.
 */
static void find_imbalance(finding_vec *findings, const struct profile *profile)
{
	struct path_sum calls = path_sum(profile, leads_team, NULL);
	struct team team = { &profile->dictionary,
			     calls.largest ? calls.largest->key.history : NULL };
	double threads = 1, work_ns, spinning_ns;
	struct finding finding;

	if (!team.leader || profile->cpu.samples < MIN_SAMPLES)
		return;
	calls = path_sum(profile, is_in_team, &team);
	calls.total_ns -= calls.kind_ns[PATH_RUNQUEUE];
	spinning_ns = path_sum(profile, waits_for_team, &team).total_ns;
	work_ns = MAX(calls.total_ns - spinning_ns, 0);
	vec_for_each(each, &profile->histories.all) {
		const struct history *member = *each;

		if (member == team.leader ||
		    member->thread->process != team.leader->thread->process ||
		    (member->creator && member->creator != team.leader) ||
		    !(member->marks & MARK_WORKER || member->spinning_ns) ||
		    !takes_part(member, team.leader))
			continue;
		threads++;
		work_ns += (double)member->work_ns;
		spinning_ns += (double)member->spinning_ns;
	}
	if (threads == 1)
		return;
	calls.total_ns -= work_ns / threads;
	finding = finding_on_path(profile, FINDING_LOAD_IMBALANCE, &calls);
	FINDING_EVIDENCE(&finding, { "spinning_ns", spinning_ns },
			 { "sampled_ns", (double)profile->cpu.sampled_ns }, { "threads", threads });
	findings_offer(findings, finding,
		       "Parallel calls take %s longer than if their %.0f threads had equal work",
		       figure_duration((uint64_t)MAX(calls.total_ns, 0)).text, threads);
}

struct line_search {
	const struct profile *profile;
	uint32_t explained;	 /* the causes that other findings are about */
	bool wants_sleep;	 /* and not computing */
	vec(struct frame) found; /* lines that have their findings */
};

static bool is_same_line(const struct dictionary *dictionary, uint32_t frame, struct frame other)
{
	struct frame line = place_line_of(dictionary, frame);

	return memcmp(&line, &other, sizeof(line)) == 0;
}

static bool is_in_operator(const struct profile *profile, const struct piece *piece)
{
	return operators_outermost(&profile->operators, &profile->dictionary, piece->key.stack) ||
	       operators_outermost(&profile->operators, &profile->dictionary, piece->key.asker);
}

/*
 * Native code spreads its time over the lines of a function, so there the function is named. A
 * sleep with no line is a tool's, such as `timeout`'s, and nobody is going to change it.
 */
static bool is_unexplained(const struct piece *piece, const void *context)
{
	const struct line_search *search = context;
	const struct dictionary *dictionary = &search->profile->dictionary;

	if (piece->key.causes & search->explained || !piece->frame)
		return false;
	vec_for_each(line, &search->found) {
		if (is_same_line(dictionary, piece->frame, *line))
			return false;
	}
	if (search->wants_sleep)
		return piece->key.kind == PATH_SLEEP && dictionary->frames.items[piece->frame].line;
	return piece->key.kind <= PATH_RUNQUEUE &&
	       dictionary->frames.items[piece->frame].kind == FRAME_PYTHON &&
	       !is_in_operator(search->profile, piece);
}

/* Of that line's computing, the time in the interpreter, and not in the libraries that it calls. */
static double interpreted_ns(const struct profile *profile, uint32_t frame)
{
	const struct dictionary *dictionary = &profile->dictionary;
	double total_ns = 0;

	vec_for_each(piece, &profile->path.pieces) {
		if (piece_is_work(piece) && piece->key.kind <= PATH_RUNQUEUE &&
		    dictionary_top(dictionary, piece->key.stack)->kind >= FRAME_PYTHON &&
		    is_same_line(dictionary, piece->frame, place_line_of(dictionary, frame)))
			total_ns += (double)piece->total_ns;
	}
	return total_ns;
}

/* Some runtimes' operators show in no stack, so their time cannot be taken off a line's. */
static bool has_unplaced_operator(const finding_vec *findings)
{
	vec_for_each(finding, findings) {
		if (finding->operator_name && !finding->frame)
			return true;
	}
	return false;
}

/* To whoever wrote a script, the shell that started it is not "the work", though it leads. */
static const char *whereabouts_of(const struct profile *profile, const struct piece *piece)
{
	const struct thread_summary *thread = piece->key.history->thread,
				    *lead = profile->path.lead;

	if (thread == lead)
		return "";
	if (piece->key.is_asked_here || thread->process == lead->process)
		return " in another thread, while the work waits";
	if (profile->dictionary.frames.items[piece->frame].kind == FRAME_PYTHON &&
	    !place_python_line(&profile->dictionary, piece->key.asker))
		return "";
	return " in another process, while the work waits";
}

static void offer_line(finding_vec *findings, const struct profile *profile, struct path_sum line)
{
	const struct piece *piece = line.largest;
	bool is_asleep = piece->key.kind == PATH_SLEEP;
	struct finding finding;

	line.total_ns = line.line_ns;
	finding = finding_on_path(profile, FINDING_HOT_LINE, &line);
	if (is_asleep) {
		/* A service that sleeps between its rounds of work has no end to be late for. */
		finding.is_minor = piece->key.history->thread == profile->path.lead &&
				   !piece->key.history->requests && !profile_is_of_command(profile);
		finding.suggestion = "Sleep less, or wait for the event itself. If the sleep is "
				     "needed, let several overlap.";
	} else if (interpreted_ns(profile, piece->frame) < MIN_INTERPRETED_SHARE * line.total_ns) {
		if (has_unplaced_operator(findings))
			return;
		/* It may well be the program's real work, done as fast as it can be. */
		finding.is_minor = true;
		finding.suggestion = "The time is in native code that this line calls. Give that "
				     "less to do, call it less often, or keep its result.";
	}
	FINDING_EVIDENCE(&finding, { is_asleep ? "sleep_ns" : "computing_ns", line.total_ns });
	findings_offer(findings, finding, "One line %s for %s%s", is_asleep ? "sleeps" : "computes",
		       figure_duration((uint64_t)line.total_ns).text,
		       whereabouts_of(profile, piece));
}

static void find_hot_lines(finding_vec *findings, struct line_search search)
{
	vec_for_each(finding, findings) {
		if (finding->type == FINDING_STRAGGLER || finding->type == FINDING_GPU_IDLE)
			vec_push(&search.found,
				 place_line_of(&search.profile->dictionary, finding->frame));
	}
	for (int i = 0; i < MAX_HOT_LINES; i++) {
		struct path_sum line = path_sum(search.profile, is_unexplained, &search);
		size_t before = findings->count;

		if (line.largest)
			offer_line(findings, search.profile, line);
		if (findings->count == before)
			break;
		vec_push(&search.found,
			 place_line_of(&search.profile->dictionary, line.largest->frame));
	}
	vec_free(&search.found);
}

static void find_hot_function(finding_vec *findings, const struct line_search *search)
{
	const struct profile *profile = search->profile;
	scoped(table) struct table by_function = {};
	struct path_sum hottest = {};
	struct finding finding;

	vec_for_each(piece, &profile->path.pieces) {
		struct path_sum *sum;

		if (piece->key.kind != PATH_CPU || !piece->key.stack ||
		    piece->key.causes & search->explained ||
		    stack_is_spinning(&profile->dictionary, piece->key.stack))
			continue;
		sum = table_get(&by_function,
				&dictionary_top(&profile->dictionary, piece->key.stack)->function,
				struct path_sum);
		sum->total_ns += (double)piece->total_ns;
		if (!sum->largest || piece->total_ns > sum->largest->total_ns)
			sum->largest = piece;
		hottest = sum->total_ns > hottest.total_ns ? *sum : hottest;
	}
	if (!hottest.largest || profile->cpu.samples < MIN_SAMPLES)
		return;
	finding = finding_on_path(profile, FINDING_HOT_OPERATOR, &hottest);
	finding.is_minor = true;
	FINDING_EVIDENCE(&finding, { "self_ns", hottest.total_ns });
	findings_offer(
		findings, finding, "The function %s takes %s of CPU time by itself",
		profile_string(profile,
			       dictionary_top(&profile->dictionary, finding.stack)->function),
		figure_duration((uint64_t)hottest.total_ns).text);
}

/* A cause that is too small for a finding of its own is left to its lines. */
static uint32_t explained_causes(const finding_vec *findings)
{
	return (findings_have(findings, FINDING_IO_BOUND) ? FOR_LOADER : 0) |
	       (findings_have(findings, FINDING_SYNCHRONIZATION) ? FOR_GIL | FOR_CONTENDED_LOCK
								 : 0) |
	       (findings_have(findings, FINDING_BLOCKED_EVENT_LOOP) ? FOR_BLOCKED_LOOP : 0) |
	       (findings_have(findings, FINDING_GC_PRESSURE) ? FOR_COLLECTION : 0) |
	       (findings_have(findings, FINDING_STRAGGLER) ? FOR_COLLECTIVE : 0) |
	       (findings_have(findings, FINDING_GPU_IDLE) ? FOR_IDLE_GPU : 0) | FOR_RECOMPILATION;
}

void findings_look_at_lines(finding_vec *findings, const struct profile *profile)
{
	struct line_search search = { profile };

	find_recompilation(findings, profile);
	find_gc_pressure(findings, profile);
	find_imbalance(findings, profile);
	search.explained = explained_causes(findings);
	if (!findings_have(findings, FINDING_LAUNCH_OVERHEAD))
		find_hot_lines(findings, search);
	if (!profile->operators.rows.count && !findings_have(findings, FINDING_HOT_LINE) &&
	    !findings_have(findings, FINDING_GPU_IDLE))
		find_hot_function(findings, &search);
	search.wants_sleep = true;
	find_hot_lines(findings, search);
}
