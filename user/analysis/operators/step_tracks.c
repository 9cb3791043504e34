#include "analysis/operators/step_tracks.h"

#define MAX_TRACKS 1024
#define MAX_TRACKS_OF_WEIGHTS 256 /* so that they leave room for stronger evidence */
/* Fewer can be a warm-up, or chance. */
#define MIN_STEPS 3

const char *step_source_name(enum step_kind kind)
{
	if (kind == STEP_NAMED)
		return "named";
	return kind == STEP_WEIGHTS ? "weights" : "framework";
}

static bool rests_on_reuse(enum step_kind kind)
{
	return kind == STEP_GRAPH_RUN || kind == STEP_WEIGHTS;
}

struct step_track *step_track_get(struct table *tracks, struct track_key key, uint32_t rank,
				  uint64_t first_ns)
{
	struct step_track *track = table_find(tracks, &key);

	if (track || table_count(tracks) >= (key.weights ? MAX_TRACKS_OF_WEIGHTS : MAX_TRACKS))
		return track;
	track = table_get(tracks, &key, struct step_track);
	track->marker = (struct step_marker){ key.process, .name = key.name, .kind = key.kind };
	track->rank = rank;
	track->is_of_worker = key.is_of_worker;
	track->first_ns = first_ns;
	return track;
}

/* Another operator's weights can carry on, if they have come once in each of its passes. */
static void pass_on(struct table *tracks, const struct step_track *cut)
{
	table_for_each(struct step_track, heir, tracks) {
		if (heir->marker.kind == cut->marker.kind && !heir->marker.is_cut &&
		    heir->marker.process == cut->marker.process &&
		    heir->all.count + 1 >= cut->all.count && heir->all.count <= cut->all.count + 1)
			heir->first_ns = MIN(heir->first_ns, cut->first_ns);
	}
}

void step_tracks_cut(struct table *tracks, uint64_t process, uint32_t name)
{
	table_for_each(struct step_track, track, tracks) {
		if (track->marker.process != process || track->marker.name != name ||
		    track->marker.is_cut)
			continue;
		track->marker.is_cut = true;
		if (rests_on_reuse(track->marker.kind))
			pass_on(tracks, track);
	}
}

static bool is_eligible(const struct step_track *track)
{
	enum step_kind kind = track->marker.kind;

	if (track->all.count < (rests_on_reuse(kind) ? MIN_STEPS : 1))
		return false;
	return kind == STEP_NAMED ||
	       (!track->is_of_worker && (kind != STEP_GENERATED_TOKEN || track->is_proven));
}

/* A marker that lasts less than half as long as another belongs to a part of the job. */
static int compare_lengths(const struct step_track *a, const struct step_track *b)
{
	uint64_t a_ns = a->seen_ns - a->first_ns, b_ns = b->seen_ns - b->first_ns;

	return (b_ns / 2 > a_ns) - (a_ns / 2 > b_ns);
}

/* A process that has no rank comes after those that have. */
static int compare_owners(const struct step_track *a, const struct step_track *b)
{
	return COMPARE(a->is_of_worker, b->is_of_worker) ?: COMPARE(a->rank - 1, b->rank - 1);
}

static int compare_evidence(const struct step_track *a, const struct step_track *b)
{
	return COMPARE(a->all.count < MIN_STEPS, b->all.count < MIN_STEPS)
		       ?: COMPARE(a->marker.kind, b->marker.kind);
}

/* Of a model's weights the first are its input's. Later ones may be shared by layers, or skipped.
 */
static int compare_likes(const struct step_track *a, const struct step_track *b)
{
	return FIRST_OF(compare_lengths(a, b), COMPARE(a->first_ns, b->first_ns),
			COMPARE(a->marker.is_cut, b->marker.is_cut));
}

bool step_track_is_better(const struct step_track *a, const struct step_track *b)
{
	if (!is_eligible(a) || !b || !is_eligible(b))
		return is_eligible(a);
	return FIRST_OF(COMPARE(a->marker.kind != STEP_NAMED, b->marker.kind != STEP_NAMED),
			compare_owners(a, b), compare_evidence(a, b), compare_likes(a, b)) < 0;
}

void step_tracks_cleanup(struct table *tracks)
{
	table_for_each(struct step_track, track, tracks) {
		table_clear(&track->all.causes);
		table_clear(&track->undisturbed.causes);
		table_clear(&track->by_thread);
	}
	table_clear(tracks);
}
