#include "analysis/operators/steps.h"

#include <fnmatch.h>

#include "thread_state.h"
#include "wait_reason.h"

#define MAX_EVENTS (1 << 17) /* that are kept to explain a step by */
#define MAX_DISTURBED_SHARE 0.1
/* Only the best track's steps are explained, but for the first few, while the best is in doubt. */
#define EARLY_STEPS 8

enum name_role {
	ROLE_UNKNOWN,
	ROLE_NONE,
	ROLE_WANTED,
	ROLE_OPTIMIZER,
	ROLE_LOADER,
};

struct thread_signs {
	bool is_worker;		/* a data loader's */
	uint64_t generating_ns; /* when it was last seen in a loop that generates tokens */
};

/* A pass of a decoder, from the lookup of its ids. */
struct pass {
	uint64_t start_ns; /* 0 if there has been none */
	uint64_t tokens;
	bool has_one_position;
};

static struct thread_signs signs_of(const struct steps *steps, uint64_t process, uint64_t tid)
{
	const struct thread_signs *signs =
		table_find(&steps->threads, (&(uint64_t[]){ process, tid }));

	return signs ? *signs : (struct thread_signs){};
}

static void read_stack(struct steps *steps, const struct dictionary *dictionary,
		       const struct record *record, uint32_t stack)
{
	struct thread_signs *signs;
	uint64_t marks;

	steps->stack_marker.wanted = MARK_LOADER_WORKER | MARK_GENERATES;
	steps->stack_marker.dictionary = dictionary;
	marks = marker_of_stack(&steps->stack_marker, stack);
	if (!marks)
		return;
	signs = table_get(&steps->threads, (&(uint64_t[]){ record->process, record_tid(record) }),
			  struct thread_signs);
	signs->is_worker |= (marks & MARK_LOADER_WORKER) != 0;
	if (marks & MARK_GENERATES)
		signs->generating_ns = record->time_ns;
}

static uint32_t rank_of(const struct steps *steps, uint64_t process)
{
	const uint32_t *rank = steps->ranks.head ? table_find(&steps->ranks, &process) : NULL;

	return rank ? *rank : 0;
}

static enum name_role role_of(struct steps *steps, const struct dictionary *dictionary,
			      uint32_t name)
{
	const char *text;

	while (steps->roles.count <= name)
		vec_push(&steps->roles, ROLE_UNKNOWN);
	if (steps->roles.items[name])
		return steps->roles.items[name];
	text = dictionary_string(dictionary, name);
	if (steps->wanted)
		steps->roles.items[name] =
			fnmatch(steps->wanted, text, 0) == 0 ? ROLE_WANTED : ROLE_NONE;
	else if (rules_is_step_operator(text))
		steps->roles.items[name] = ROLE_OPTIMIZER;
	else
		steps->roles.items[name] = rules_is_loader_operator(text) ? ROLE_LOADER : ROLE_NONE;
	return steps->roles.items[name];
}

/* With a marker that the user named, a decoder's track gives only tokens. */
static void nominate(struct steps *steps, const struct step_track *track)
{
	if (track != steps->best && (!steps->wanted || track->marker.kind == STEP_NAMED) &&
	    step_track_is_better(track, steps->best))
		steps->best = track;
}

/* The step ends with the latest event. */
static void add_step(struct steps *steps, struct step_track *track, uint64_t start_ns)
{
	const struct step_event *end = vec_last(&steps->events);
	struct step step = { start_ns, end + 1, end,
			     .has_helpers = track->marker.kind != STEP_NAMED,
			     .wants_causes =
				     track == steps->best || track->all.count < EARLY_STEPS };
	struct thread_steps *own;

	if (end->time_ns < start_ns)
		return;
	/* Its later events alone would give a wrong account of its time. */
	if (start_ns < steps->dropped_until_ns)
		step.wants_causes = false;
	while (step.first > steps->events.items && step.first[-1].time_ns > start_ns) {
		const struct step_event *event = --step.first;

		if (event->tid != end->tid || event->process != end->process)
			continue;
		step.delay_ns += event->delay_ns;
		if (event->is_lost)
			step.lost_ns += MIN(event->spent_ns, event->time_ns - start_ns);
	}
	step.lost_ns += step.delay_ns;
	track->from_ns = track->all.count ? MIN(track->from_ns, start_ns) : start_ns;
	track->to_ns = MAX(track->to_ns, end->time_ns);
	own = table_get(&track->by_thread, (&(uint64_t[]){ end->process, end->tid }),
			struct thread_steps);
	own->from_ns = own->count ? MIN(own->from_ns, start_ns) : start_ns;
	own->to_ns = MAX(own->to_ns, end->time_ns);
	own->count++;
	step_set_add(&track->all, &step);
	if ((double)step.delay_ns <= (double)(end->time_ns - start_ns) * MAX_DISTURBED_SHARE)
		step_set_add(&track->undisturbed, &step);
	nominate(steps, track);
}

/* The track of the latest event, which is a marker's call that began then. It may be NULL. */
static struct step_track *see_marker(struct steps *steps, struct track_key key, uint64_t start_ns)
{
	const struct step_event *call = vec_last(&steps->events);
	bool is_worker = signs_of(steps, call->process, call->tid).is_worker;
	struct step_track *track;

	/* A worker's first calls can come before any of its stacks. */
	key.is_of_worker = is_worker && !key.process;
	track = step_track_get(&steps->tracks, key, rank_of(steps, call->process), start_ns);
	if (!track)
		return NULL;
	track->is_of_worker |= is_worker;
	track->marker.process = call->process;
	track->marker.name = call->name;
	track->seen_ns = MAX(track->seen_ns, call->time_ns);
	if (call->node->scale && !track->marker.is_cut)
		step_tracks_cut(&steps->tracks, call->process, call->name);
	return track;
}

static void add_whole_step(struct steps *steps, struct track_key key, uint64_t start_ns)
{
	struct step_track *track = see_marker(steps, key, start_ns);

	if (!track)
		return;
	track->marker.is_whole_step = true;
	if (key.kind == STEP_DECODED_TOKEN &&
	    !(vec_last(&steps->events)->node->flags & NODE_IS_PIECE))
		track->marker.shape = vec_last(&steps->events)->node->shape;
	add_step(steps, track, start_ns);
}

/* Between two windows lie any number of steps, so a track that is cut takes no more. */
static void end_step(struct steps *steps, struct step_track *track)
{
	if (!track || track->marker.is_cut)
		return;
	if (track->end_ns)
		add_step(steps, track, track->end_ns);
	track->end_ns = vec_last(&steps->events)->time_ns;
}

/*
 * A decoder takes a prompt of many positions, and then one position for each token. A pass lasts
 * until the next lookup, if that is of one position. So the end of a sequence's last is not seen.
 */
static void add_pass(struct steps *steps, const struct record *record,
		     const struct weights_use *use)
{
	const struct call_node *node = vec_last(&steps->events)->node;
	struct pass *latest = table_get(
		&steps->passes,
		(&(uint64_t[]){ record->process, record->span.tid, record->span.weights }),
		struct pass);
	struct pass before = *latest;
	struct step_track *track;

	*latest =
		(struct pass){ record->time_ns, node->tokens, node->flags & NODE_HAS_ONE_POSITION };
	if (!latest->has_one_position)
		return;
	track = see_marker(steps,
			   (struct track_key){ record->process, STEP_GENERATED_TOKEN, node->name,
					       record->span.weights },
			   use->first_ns);
	if (!track || track->marker.is_cut)
		return;
	track->generation.untimed_batches++;
	track->generation.untimed_tokens += node->tokens;
	if (!before.start_ns || before.start_ns > record->time_ns)
		return;
	token_rate_add(before.has_one_position ? &track->generation : &track->prompt, before.tokens,
		       record->time_ns - before.start_ns);
	if (!before.has_one_position)
		return;
	track->generation.untimed_batches--;
	track->generation.untimed_tokens -= before.tokens;
	track->is_proven |=
		signs_of(steps, record->process, record->span.tid).generating_ns > before.start_ns;
	add_step(steps, track, before.start_ns);
}

static void add_weights(struct steps *steps, const struct record *record)
{
	const struct call_node *node = vec_last(&steps->events)->node;
	const struct weights_use *use = step_weights_add(&steps->weights, record);
	struct step_track *track;

	if (node->flags & NODE_IS_LOOKUP)
		add_pass(steps, record, use);
	if (steps->wanted || !use->begins_pass || use->uses < 2)
		return;
	track = see_marker(
		steps,
		(struct track_key){ record->process,
				    node->flags & NODE_IS_OF_GRAPH ? STEP_GRAPH_RUN : STEP_WEIGHTS,
				    node->name, record->span.weights },
		use->first_ns);
	if (track)
		track->end_ns = use->last_ns;
	end_step(steps, track);
}

static void add_call(struct steps *steps, const struct dictionary *dictionary,
		     const struct record *record)
{
	const struct call_node *node = vec_last(&steps->events)->node;
	uint64_t start_ns = record->time_ns - MIN(record->span.duration_ns, record->time_ns);
	enum name_role role = role_of(steps, dictionary, record->span.name);
	/* A subclass calls its base, and autocast calls an operator again with copies. */
	bool is_repeat = node->parent && node->parent->name == node->name;
	struct track_key key = { record->process, STEP_NAMED };

	if (role == ROLE_WANTED && !steps->is_wanted_end && node->kind < OP_INSTANT) {
		/* A server's processes share its requests, whereas ranks each take every step. */
		key.process = rank_of(steps, record->process) ? record->process : 0;
		add_whole_step(steps, key, start_ns);
	} else if (role != ROLE_NONE && !is_repeat) {
		if (role != ROLE_WANTED)
			key = (struct track_key){ record->process,
						  role == ROLE_LOADER ? STEP_LOADER
								      : STEP_OPTIMIZER,
						  node->name };
		end_step(steps, see_marker(steps, key, start_ns));
	} else if (!steps->wanted && !(node->flags & NODE_IS_LOOKUP) &&
		   (node->tokens == 1 || node->flags & NODE_HAS_ONE_POSITION)) {
		add_whole_step(
			steps,
			(struct track_key){ record->process, STEP_DECODED_TOKEN, node->name },
			start_ns);
	}
	if (record->span.weights && !is_repeat)
		add_weights(steps, record);
}

/* Returns false for a record that tells of no time that a step could have spent. */
static bool read_event(struct step_event *event, const struct call_tree *tree,
		       const struct dictionary *dictionary, const struct record *record)
{
	*event = (struct step_event){ record->time_ns, record->process, record_tid(record) };
	if (record->type == RECORD_SPAN) {
		event->node = call_tree_find(tree, record->span.node);
		event->name = record->span.name;
		event->spent_ns =
			event->node && event->node->kind < OP_INSTANT ? record->span.self_ns : 0;
		event->delay_ns = record->span.delay_ns;
		return event->node;
	}
	if (record->type == RECORD_SAMPLE) {
		event->cause = CAUSE_SAMPLED;
		event->name = dictionary_top(dictionary, record->sample.stack)->function;
		event->spent_ns = record->sample.weight_ns;
	} else if (record->type == RECORD_COLLECTION) {
		event->cause = CAUSE_GC;
		event->spent_ns = record->collection.duration_ns;
	} else if (record->type == RECORD_STATE && record->state.state != THREAD_RUNNING) {
		event->cause =
			record->state.state == THREAD_RUNNABLE ? CAUSE_RUN_QUEUE : CAUSE_BLOCKED;
		event->spent_ns = record->state.duration_ns;
		event->is_lost = record->state.party == PARTY_BYSTANDER ||
				 record->state.party == PARTY_RECORDER;
	}
	return event->spent_ns;
}

void steps_add(struct steps *steps, const struct call_tree *tree,
	       const struct dictionary *dictionary, const struct record *record)
{
	struct step_event event;

	if (record->type == RECORD_PROCESS && record->identity.rank)
		*table_get(&steps->ranks, &record->process, uint32_t) = record->identity.rank;
	if (!tree->nodes.head)
		return;
	if (record->type == RECORD_OP_CAVEAT && record->op_caveat.scale)
		step_tracks_cut(&steps->tracks, record->process, record->op_caveat.name);
	if (record->type == RECORD_SAMPLE)
		read_stack(steps, dictionary, record, record->sample.stack);
	if (record->type == RECORD_WAIT)
		read_stack(steps, dictionary, record, record->wait.stack);
	if (!read_event(&event, tree, dictionary, record))
		return;
	/* Once a rank has steps, those above it can no longer lead. */
	if (steps->best && steps->best->rank && !steps->best->is_of_worker &&
	    rank_of(steps, record->process) > steps->best->rank)
		return;
	if (steps->events.count >= MAX_EVENTS) {
		steps->dropped_until_ns = steps->events.items[MAX_EVENTS / 2 - 1].time_ns;
		vec_remove(&steps->events, 0, MAX_EVENTS / 2);
	}
	vec_push(&steps->events, event);
	if (event.node)
		add_call(steps, dictionary, record);
}

static void take_track(struct steps *steps, const struct step_track *track)
{
	steps->marker = track->marker;
	table_for_each(const struct thread_steps, own, &track->by_thread) {
		const uint64_t *thread = table_key(own);

		if (own->count > track->all.count / 2) {
			steps->marker.process = thread[0];
			steps->marker.tid = thread[1];
		}
	}
	steps->count = track->all.count + track->prompt.batches + track->generation.untimed_batches;
	steps->all = track->all;
	steps->all.causes = (struct table){};
	steps->shown =
		track->undisturbed.count > track->all.count / 2 ? &track->undisturbed : &track->all;
	steps->from_ns = track->from_ns;
	steps->to_ns = track->to_ns;
	steps->by_thread = &track->by_thread;
	steps->slowest = step_set_explain(steps->shown);
}

void steps_finish(struct steps *steps)
{
	steps->best = NULL;
	table_for_each(const struct step_track, track, &steps->tracks) {
		if (track->marker.kind == STEP_GENERATED_TOKEN &&
		    step_track_is_better(track, steps->decoder))
			steps->decoder = track;
		nominate(steps, track);
	}
	if (steps->best)
		take_track(steps, steps->best);
}

void steps_cleanup(struct steps *steps)
{
	step_tracks_cleanup(&steps->tracks);
	step_weights_cleanup(&steps->weights);
	vec_free(&steps->events);
	vec_free(&steps->roles);
	vec_free(&steps->slowest.differences);
	table_clear(&steps->ranks);
	table_clear(&steps->threads);
	table_clear(&steps->passes);
	marker_cleanup(&steps->stack_marker);
}
