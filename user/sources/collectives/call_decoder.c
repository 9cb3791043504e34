#include "sources/collectives/call_decoder.h"

/* Such as a reducer's wait, a call within it, and that call's own on another group. */
#define MAX_DEPTH 4

struct group {
	uint64_t id; /* 0 until its first call */
	uint64_t calls;
	uint64_t collectives; /* since it was made, without sends and receives */
	bool is_counted;      /* it was seen to be made, and no event has been lost since */
	uint64_t class_name;
	uint32_t gloo_tag;
	char backend[COLLECTIVE_NAME_BYTES];
};

struct open_function {
	enum collective_role role;
	uint16_t function;
	uint64_t frame;
	uint64_t start_ns;
	/* What is written as it returns. A call has no group until its back end has been seen. */
	struct record record;
	char backend[COLLECTIVE_NAME_BYTES];
	char group_name[GROUP_NAME_BYTES];
	bool is_silent; /* its time is a part of its caller's */
};

struct open_functions {
	struct open_function stack[MAX_DEPTH];
	size_t depth;
};

static struct open_function *innermost(struct open_functions *open)
{
	return open->depth ? &open->stack[open->depth - 1] : NULL;
}

/* A reducer waits through futures, for every call that nobody else has waited for. */
static struct recent_call *awaited_by(struct call_decoder *decoder,
				      const struct collective_event *event)
{
	for (size_t age = 1; age <= MIN(decoder->calls, RECENT_CALLS); age++) {
		struct recent_call *call = &decoder->recent[(decoder->calls - age) % RECENT_CALLS];

		if (event->role == ROLE_AWAITS_WORK ? call->work == event->object
						    : !call->is_awaited)
			return call;
	}
	return NULL;
}

static void begin_wait(struct call_decoder *decoder, struct open_function *wait, bool is_nested,
		       const struct collective_event *event)
{
	struct recent_call *call = awaited_by(decoder, event);

	wait->record.type = RECORD_COLLECTIVE_WAIT;
	wait->record.collective_wait.tid = event->head.tid;
	wait->is_silent = is_nested && (!call || call->is_awaited);
	if (!call)
		return;
	wait->record.collective_wait.group = call->group;
	wait->record.collective_wait.serial = call->serial;
	call->is_awaited = true;
	for (size_t i = 0; event->role == ROLE_AWAITS_BUCKETS && i < RECENT_CALLS; i++)
		decoder->recent[i].is_awaited = true;
}

/* A function that has thrown an exception has no exit. A wait for a Work calls none of ours. */
static void forget_abandoned(struct open_functions *open, uint64_t frame)
{
	while (open->depth && (innermost(open)->frame <= frame || open->depth == MAX_DEPTH ||
			       innermost(open)->role == ROLE_AWAITS_WORK))
		open->depth--;
}

static void enter(struct call_decoder *decoder, struct open_functions *open,
		  const struct collective_event *event)
{
	const struct open_function *caller;
	struct open_function *entered;

	forget_abandoned(open, event->frame);
	caller = innermost(open);
	entered = &open->stack[open->depth++];
	*entered = (struct open_function){ event->role, event->function, event->frame,
					   event->head.time_ns };
	if (event->role != ROLE_CALLS) {
		begin_wait(decoder, entered, caller, event);
		entered->is_silent |= caller && caller->role == ROLE_AWAITS_BUCKETS;
		return;
	}
	entered->record.type = RECORD_COLLECTIVE;
	entered->record.collective.tid = event->head.tid;
	entered->record.collective.bytes = event->bytes + 1;
}

/* A back end can be made, unseen, at the address of one that has gone. */
static struct group *group_of(struct call_decoder *decoder, const struct collective_event *event)
{
	struct group *group = table_get(&decoder->groups, &event->object, struct group);
	scoped(memory) char *backend = NULL;

	if (group->id && (group->class_name != event->class_name ||
			  (strcmp(group->backend, "gloo") == 0 && decoder->reads_gloo_tag &&
			   event->gloo_tag < group->gloo_tag)))
		*group = (struct group){};
	group->gloo_tag = event->gloo_tag;
	if (group->id)
		return group;
	group->id = ++*decoder->last_group;
	group->class_name = event->class_name;
	backend = c10d_backend_name(&decoder->process->space, event->class_name);
	snprintf(group->backend, sizeof(group->backend), "%s", backend);
	return group;
}

/*
 * Gloo tags each collective's messages with a count that every rank keeps, so that holds wherever
 * the recording began. For another back end, the calls must have been counted from the first.
 */
static void set_group(struct call_decoder *decoder, struct open_function *open,
		      const struct collective_event *event)
{
	const struct c10d_function *function = &decoder->functions->items[open->function];
	typeof(open->record.collective) *call = &open->record.collective;
	struct group *group = group_of(decoder, event);
	bool is_gloo = strcmp(group->backend, "gloo") == 0;
	bool has_tag = is_gloo && decoder->reads_gloo_tag;

	if (!group->calls && !group->is_counted && !decoder->process->is_older &&
	    (!has_tag || event->gloo_tag))
		source_caveat(decoder->source, CAVEAT_COLLECTIVES_PROBED_LATE);
	call->group = group->id;
	call->serial = ++group->calls;
	call->flags =
		function->flags | (function->is_for_cpu || is_gloo ? 0 : COLLECTIVE_IS_QUEUED);
	/* With nothing to send, a back end may return at once. */
	if (call->bytes == 1 && function->cookie.input != INPUT_NONE)
		call->flags &= ~COLLECTIVE_NEEDS_ALL;
	if (event->rank >= 0 && event->rank < event->size) {
		call->rank = event->rank;
		call->size = event->size;
	}
	memcpy(open->backend, group->backend, sizeof(open->backend));
	memcpy(open->group_name, event->group_name, sizeof(open->group_name) - 1);
	if (call->flags & COLLECTIVE_IS_POINT_TO_POINT)
		return;
	group->collectives++;
	if (has_tag)
		call->sequence = event->gloo_tag + 1ULL;
	else if (group->is_counted)
		call->sequence = group->collectives;
}

static void write_function(struct call_decoder *decoder, struct open_function *open,
			   uint64_t time_ns)
{
	struct source *source = decoder->source;
	struct record *record = &open->record;

	record->time_ns = MAX(time_ns, open->start_ns);
	record->process = decoder->process->id;
	if (open->role == ROLE_CALLS) {
		record->collective.duration_ns = record->time_ns - open->start_ns;
		record->collective.name =
			source_string(source, decoder->functions->items[open->function].name);
		record->collective.backend = source_string(source, open->backend);
		record->collective.group_name = source_string(source, open->group_name);
		source_set_idle(source, CAVEAT_NONE);
	} else {
		record->collective_wait.duration_ns = record->time_ns - open->start_ns;
	}
	if (!open->is_silent)
		source_write_record(source, record);
}

static void leave(struct call_decoder *decoder, struct open_functions *open,
		  const struct collective_event *event)
{
	size_t depth = open->depth;
	struct open_function *left;

	while (depth && open->stack[depth - 1].function != event->function)
		depth--;
	if (!depth)
		return;
	open->depth = depth - 1;
	left = &open->stack[open->depth];
	write_function(decoder, left, event->head.time_ns);
	if (left->role == ROLE_CALLS && event->object)
		decoder->recent[decoder->calls++ % RECENT_CALLS] =
			(struct recent_call){ event->object, left->record.collective.group,
					      left->record.collective.serial };
}

/* The events that were lost may have been this process's. */
static void forget_for_loss(struct call_decoder *decoder)
{
	table_for_each(struct group, group, &decoder->groups)
		group->is_counted = false;
	table_clear(&decoder->threads);
	decoder->calls = 0;
}

void call_decoder_add(struct call_decoder *decoder, const struct collective_event *event)
{
	struct open_functions *open;
	struct open_function *last;

	if (event->function >= decoder->functions->count)
		return;
	if (event->losses != decoder->losses)
		forget_for_loss(decoder);
	decoder->losses = event->losses;
	open = table_get(&decoder->threads, &event->head.tid, struct open_functions);
	last = innermost(open);
	if (event->role == ROLE_MAKES_BACKEND) {
		*table_get(&decoder->groups, &event->object, struct group) =
			(struct group){ .is_counted = true };
	} else if (event->role == ROLE_FINDS_BACKEND) {
		if (last && last->role == ROLE_CALLS && !last->record.collective.group)
			set_group(decoder, last, event);
	} else if (event->is_exit) {
		leave(decoder, open, event);
	} else {
		enter(decoder, open, event);
	}
	if (!open->depth)
		table_remove(&decoder->threads, open);
}

void call_decoder_cut(struct call_decoder *decoder, uint64_t time_ns)
{
	table_for_each(struct open_functions, open, &decoder->threads) {
		if (open->stack->role == ROLE_CALLS)
			continue;
		open->stack->record.collective_wait.is_cut = true;
		write_function(decoder, open->stack, time_ns);
	}
	table_clear(&decoder->threads);
}

void call_decoder_cleanup(struct call_decoder *decoder)
{
	table_clear(&decoder->groups);
	table_clear(&decoder->threads);
}
