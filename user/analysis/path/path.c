#include "analysis/path/path.h"

#include "analysis/path/gil.h"
#include "analysis/path/lead.h"
#include "analysis/path/stages.h"
#include "analysis/path/walk.h"
#include "analysis/profile.h"
#include "analysis/stacks/places.h"

/* With more of it unknown than this, the path is partial. */
#define MAX_UNKNOWN_SHARE 0.01

const char *path_kind_name(enum path_kind kind)
{
	return (const char *[PATH_KINDS]){ "cpu",     "runqueue", "sleep",   "lock",  "disk",
					   "network", "pipe",	  "gpu",     "other", "unknown",
					   "idle",    "startup",  "profiler" }[kind];
}

const char *phase_name(enum phase phase)
{
	return (const char *[PHASES]){ "data",	    "forward",	     "backward",
				       "optimizer", "communication", "other" }[phase];
}

/*
 * A pool's thread, or a child, that runs none of the program's own lines does the asker's work. But
 * an event loop waits for all of its tasks, and the line that started it has asked for nothing.
 */
static uint32_t frame_of(struct stack_facts *facts, const struct piece_key *key)
{
	struct own_line own = stack_own_line(facts, key->stack);
	struct own_line asker = stack_own_line(facts, key->asker);
	bool is_idle_loop =
		stack_marks(facts, key->asker) & MARK_EVENT_LOOP && !asker.is_in_event_loop;

	if (asker.ownership > own.ownership && !(is_idle_loop && own.frame) &&
	    (key->is_asked_here || own.ownership < OWNS_NATIVE_LINE))
		return asker.frame;
	return own.frame ?: place_frame(facts->dictionary, key->stack ?: key->asker);
}

static uint32_t as_shown(struct profile *profile, uint32_t stack)
{
	return profile->options.keeps_all_frames
		       ? stack
		       : folding_apply(&profile->folding, &profile->dictionary, stack);
}

static struct piece piece_of(struct walk *walk, const uint64_t *total_ns)
{
	struct piece piece = { *(const struct piece_key *)table_key(total_ns), *total_ns };

	piece.frame = frame_of(walk->facts, &piece.key);
	piece.key.stack = as_shown(walk->profile, piece.key.stack);
	piece.key.asker = as_shown(walk->profile, piece.key.asker);
	return piece;
}

static void add_piece(struct path *path, struct walk *walk, const uint64_t *total_ns)
{
	struct piece piece = piece_of(walk, total_ns);

	vec_push(&path->pieces, piece);
	path->total_ns += piece.total_ns;
	path->kind_ns[piece.key.kind] += piece.total_ns;
	if (!piece_is_work(&piece))
		return;
	path->work_ns += piece.total_ns;
	if (piece.key.phase < PHASES)
		path->phase_ns[piece.key.phase] += piece.total_ns;
	if (piece.key.kind == PATH_CPU)
		piece.key.history->path_ns += piece.total_ns;
}

static void walk_from(struct path *path, struct profile *profile, struct stack_facts *facts,
		      struct history *lead)
{
	scoped(walk) struct walk walk = { profile, facts, lead, profile->options.wants_timeline };

	vec_free(&path->pieces);
	*path = (struct path){ .lead = lead->thread, .compile_sites = path->compile_sites };
	profile->timeline.lanes[LANE_PATH].slices.count = 0;
	vec_for_each(history, &profile->histories.all)
		(*history)->path_ns = 0;
	walk_run(&walk, lead_of_root(profile));
	table_for_each(const uint64_t, total_ns, &walk.pieces) {
		if (*total_ns)
			add_piece(path, &walk, total_ns);
	}
	path->collections = walk.collections;
	path->max_collection_ns = walk.max_collection_ns;
}

static int compare_parts(const void *left, const void *right)
{
	const struct path_part *a = left, *b = right;

	return FIRST_OF(COMPARE(b->total_ns, a->total_ns), COMPARE(a->kind, b->kind),
			COMPARE(a->thread->tid, b->thread->tid), COMPARE(a->frame, b->frame));
}

static void list_parts(struct path *path)
{
	scoped(table) struct table parts = {};

	vec_for_each(piece, &path->pieces) {
		struct path_part key = { piece->key.history->thread, piece->key.kind,
					 piece->frame };

		*table_get(&parts, &key, uint64_t) += piece->total_ns;
	}
	table_for_each(const uint64_t, total_ns, &parts)
		vec_push(&path->parts, *(const struct path_part *)table_key(total_ns))->total_ns =
			*total_ns;
	vec_sort(&path->parts, compare_parts);
}

static void judge(struct path *path, const struct profile *profile)
{
	const struct source_quality *sched = profile_source(profile, SOURCE_SCHED);

	path->status = STATUS_ESTIMATED;
	path->reason =
		profile_coverage(profile, SOURCE_SCHED) < 1
			? "CPU time is shared among lines by samples, and waits by the turns "
			  "in which switches were followed"
			: "CPU time is shared among lines by samples";
	if ((double)path->kind_ns[PATH_UNKNOWN] > MAX_UNKNOWN_SHARE * (double)path->total_ns) {
		path->status = STATUS_PARTIAL;
		path->reason = "the capture lacks what its threads did for some of the time";
	} else if (sched->status == STATUS_PARTIAL) {
		path->status = STATUS_PARTIAL;
		path->reason = sched->reason;
	}
}

void path_find(struct path *path, struct profile *profile)
{
	scoped(stack_facts) struct stack_facts facts =
		stack_facts_begin(&profile->dictionary, &profile->folding);
	struct history *lead;

	*path = (struct path){ STATUS_UNAVAILABLE, "no thread was seen to run or to wait" };
	if (profile->histories.events > MAX_HISTORY_EVENTS) {
		path->reason =
			"the capture has over 50 million switches and samples; report a part "
			"of it, with --from and --to or with --pid";
		return;
	}
	if (profile->waits.kinds[KIND_GIL].count)
		gil_find_holders(&profile->histories, &profile->waits.marker);
	histories_finish(&profile->histories);
	vec_for_each(history, &profile->histories.all)
		stages_find(*history, &facts, &path->compile_sites);
	lead = lead_first(profile);
	if (!lead)
		return;
	walk_from(path, profile, &facts, lead);
	lead = lead_in_place_of(profile, path);
	if (lead)
		walk_from(path, profile, &facts, lead);
	list_parts(path);
	judge(path, profile);
}

piece_vec path_pieces_from(struct profile *profile, struct history *lead)
{
	scoped(stack_facts) struct stack_facts facts =
		stack_facts_begin(&profile->dictionary, &profile->folding);
	scoped(walk) struct walk walk = { profile, &facts, lead };
	piece_vec pieces = {};

	walk_run(&walk, NULL);
	table_for_each(const uint64_t, total_ns, &walk.pieces)
		vec_push(&pieces, piece_of(&walk, total_ns));
	return pieces;
}

void path_cleanup(struct path *path)
{
	vec_free(&path->pieces);
	vec_free(&path->parts);
	table_clear(&path->compile_sites);
}

struct path_sum path_sum(const struct profile *profile, piece_test *test, const void *context)
{
	scoped(table) struct table lines = {};
	struct path_sum sum = {};

	vec_for_each(piece, &profile->path.pieces) {
		struct frame place = place_line_of(&profile->dictionary, piece->frame);
		struct path_sum *line;

		if (!piece_is_work(piece) || !test(piece, context))
			continue;
		sum.total_ns += (double)piece->total_ns;
		sum.kind_ns[piece->key.kind] += (double)piece->total_ns;
		line = table_get(&lines, &place, struct path_sum);
		line->line_ns += (double)piece->total_ns;
		if (!line->largest || piece->total_ns > line->largest->total_ns)
			line->largest = piece;
		if (line->line_ns > sum.line_ns) {
			sum.line_ns = line->line_ns;
			sum.largest = line->largest;
		}
	}
	return sum;
}

static bool has_cause(const struct piece *piece, const void *cause)
{
	return piece->key.causes & *(const enum path_cause *)cause;
}

struct path_sum path_sum_of_cause(const struct profile *profile, enum path_cause cause)
{
	return path_sum(profile, has_cause, &cause);
}
