/* A Perfetto trace: for each thread its operators, sampled stacks and states, and memory counters.
 */
#include "analysis/notes.h"
#include "perfetto.pb-c.h"
#include "report/report.h"

#define SEQUENCE_CLEARED 1
#define SEQUENCE_NEEDS_STATE 2

struct trace {
	FILE *out;
	const struct profile *profile;
	uint64_t last_uuid;
	struct table uuids; /* by the process's or thread's summary */
	bool *is_interned;  /* by string */
	byte_vec packed;
};

static char *text_of(const struct trace *trace, uint32_t id)
{
	return (char *)profile_string(trace->profile, id);
}

static void write_packet(struct trace *trace, Pf__Packet *packet, uint32_t flags)
{
	Pf__Trace file = PF__TRACE__INIT;

	packet->has_sequence_id = packet->has_sequence_flags = true;
	packet->sequence_id = 1;
	packet->sequence_flags = flags;
	file.n_packet = 1;
	file.packet = &packet;
	vec_reserve(&trace->packed, pf__trace__get_packed_size(&file));
	fwrite(trace->packed.items, 1, pf__trace__pack(&file, trace->packed.items), trace->out);
}

static uint64_t write_track(struct trace *trace, Pf__Track *track)
{
	Pf__Packet packet = PF__PACKET__INIT;

	track->uuid = ++trace->last_uuid;
	packet.track = track;
	write_packet(trace, &packet, 0);
	return track->uuid;
}

static void intern(struct trace *trace, uint64_t id, char *text, bool is_category)
{
	Pf__Interned interned = PF__INTERNED__INIT;
	Pf__Packet packet = PF__PACKET__INIT;
	Pf__Name name = PF__NAME__INIT, *names = &name;

	name.id = id;
	name.text = text;
	interned.category = interned.name = &names;
	*(is_category ? &interned.n_category : &interned.n_name) = 1;
	packet.interned = &interned;
	write_packet(trace, &packet, SEQUENCE_NEEDS_STATE);
}

static void write_event(struct trace *trace, uint64_t track, uint64_t time_ns, Pf__Event__Type type,
			Pf__Event *event)
{
	Pf__Packet packet = PF__PACKET__INIT;

	event->type = type;
	event->track_uuid = track;
	packet.has_timestamp = true;
	packet.timestamp = time_ns;
	packet.event = event;
	write_packet(trace, &packet, SEQUENCE_NEEDS_STATE);
}

static uint64_t process_track(struct trace *trace, const struct process_summary *process)
{
	uint64_t *uuid = table_get(&trace->uuids, &process, uint64_t);
	scoped(memory) char *name = label_task(trace->profile, process, process->name);
	char *command = text_of(trace, process->command);
	Pf__Process described = PF__PROCESS__INIT;
	Pf__Track track = PF__TRACK__INIT;

	described.pid = (int32_t)report_trace_id(process, process->pid);
	described.name = name;
	described.n_command = 1;
	described.command = &command;
	track.process = &described;
	return *uuid = *uuid ?: write_track(trace, &track);
}

static uint64_t thread_track(struct trace *trace, const struct thread_summary *thread)
{
	uint64_t *uuid = table_get(&trace->uuids, &thread, uint64_t);
	Pf__Thread described = PF__THREAD__INIT;
	Pf__Track track = PF__TRACK__INIT;

	described.pid = (int32_t)report_trace_id(thread->process, thread->process->pid);
	described.tid = (int32_t)report_trace_id(thread->process, thread->tid);
	described.name = text_of(trace, thread_shown_name(thread));
	track.thread = &described;
	track.has_parent_uuid = true;
	track.parent_uuid = process_track(trace, thread->process);
	return *uuid = *uuid ?: write_track(trace, &track);
}

static uint64_t lane_track(struct trace *trace, const struct slice *slice, enum lane_kind kind)
{
	Pf__Track track = PF__TRACK__INIT;

	track.name = slice->track ? text_of(trace, slice->track) : (char *)lane_styles[kind].track;
	track.has_parent_uuid = true;
	track.parent_uuid = slice->track ? process_track(trace, slice->thread->process)
					 : thread_track(trace, slice->thread);
	return write_track(trace, &track);
}

static void begin_slice(struct trace *trace, uint64_t track, const struct slice *slice,
			enum lane_kind kind)
{
	Pf__Annotation size = PF__ANNOTATION__INIT, *annotations = &size;
	uint64_t category = kind + 1, flow = (slice->flow + 1) / 2;
	Pf__Event event = PF__EVENT__INIT;

	if (slice->name && !trace->is_interned[slice->name])
		intern(trace, slice->name, text_of(trace, slice->name), false);
	trace->is_interned[slice->name] = true;
	event.has_name_id = slice->name != 0;
	event.name_id = slice->name;
	event.n_category_id = 1;
	event.category_id = &category;
	size.name = "bytes";
	size.value = slice->weight;
	event.annotation = &annotations;
	event.n_annotation = kind == LANE_MEMORY;
	event.flow_id = event.terminating_flow_id = &flow;
	*(slice->flow % 2 ? &event.n_flow_id : &event.n_terminating_flow_id) = flow != 0;
	write_event(trace, track, slice->start_ns,
		    kind >= LANE_WAKES ? PF__EVENT__TYPE__INSTANT : PF__EVENT__TYPE__BEGIN, &event);
}

typedef vec(uint64_t) time_vec;

static void end_slices(struct trace *trace, uint64_t track, time_vec *ends_ns, uint64_t until_ns)
{
	for (; ends_ns->count && *vec_last(ends_ns) <= until_ns; ends_ns->count--)
		write_event(trace, track, *vec_last(ends_ns), PF__EVENT__TYPE__END,
			    &(Pf__Event)PF__EVENT__INIT);
}

/* An end closes the latest open slice, and equal times keep the file's order, so order matters. */
static void write_lane(struct trace *trace, enum lane_kind kind)
{
	const struct slice *last = NULL;
	scoped(vec) time_vec ends_ns = {};
	uint64_t track = 0;

	intern(trace, kind + 1, (char *)lane_styles[kind].category, true);
	vec_for_each(slice, &trace->profile->timeline.lanes[kind].slices) {
		bool is_new = !last || slice->thread != last->thread || slice->row != last->row;

		end_slices(trace, track, &ends_ns, is_new ? UINT64_MAX : slice->start_ns);
		if (is_new)
			track = lane_track(trace, slice, kind);
		begin_slice(trace, track, last = slice, kind);
		if (kind < LANE_WAKES)
			vec_push(&ends_ns, ends_ns.count ? MIN(slice->end_ns, *vec_last(&ends_ns))
							 : slice->end_ns);
	}
	end_slices(trace, track, &ends_ns, UINT64_MAX);
}

static void write_counter(struct trace *trace, char *name, const struct series *series)
{
	Pf__Counter counter = PF__COUNTER__INIT;
	Pf__Track track = PF__TRACK__INIT;
	Pf__Event event = PF__EVENT__INIT;

	if (!series->points.count)
		return;
	track.name = name;
	track.counter = &counter;
	counter.has_unit = true;
	write_track(trace, &track);
	event.has_counter_value = true;
	vec_for_each(point, &series->points) {
		if (point->value == SERIES_GAP)
			continue;
		event.counter_value = (int64_t)point->value;
		write_event(trace, track.uuid, point->time_ns, PF__EVENT__TYPE__COUNTER, &event);
	}
}

static void write_own_counter(struct trace *trace, const struct counter *values)
{
	Pf__Counter counter = PF__COUNTER__INIT;
	Pf__Track track = PF__TRACK__INIT;
	Pf__Event event = PF__EVENT__INIT;

	track.name = text_of(trace, values->name);
	track.counter = &counter;
	write_track(trace, &track);
	event.has_double_counter_value = true;
	vec_for_each(point, &values->points) {
		event.double_counter_value = point->value;
		write_event(trace, track.uuid, point->time_ns, PF__EVENT__TYPE__COUNTER, &event);
	}
}

static void write_notes(struct trace *trace)
{
	scoped(notes) note_vec notes = notes_of(trace->profile);
	Pf__Track track = PF__TRACK__INIT;
	Pf__Event event = PF__EVENT__INIT;

	track.name = "opscope: quality and cost";
	write_track(trace, &track);
	vec_for_each(note, &notes) {
		scoped(memory) char *line = concat(note->topic, ": ", note->text, NULL);

		event.name = line;
		write_event(trace, track.uuid,
			    trace->profile->duration_ns / notes.count * (note - notes.items),
			    PF__EVENT__TYPE__INSTANT, &event);
	}
}

static int write_perfetto(FILE *out, const struct document *document,
			  const struct report_options *options, struct error *err)
{
	const struct profile *profile = document->profile;
	struct trace trace = { out, profile,
			       .is_interned =
				       xcalloc(profile->dictionary.strings.count, sizeof(bool)) };

	write_packet(&trace, &(Pf__Packet)PF__PACKET__INIT, SEQUENCE_CLEARED);
	write_notes(&trace);
	for (int i = 0; i < POOL_KINDS; i++) {
		scoped(memory) char *name = label_pool(profile, i);

		write_counter(&trace, name, profile_level(profile, i));
	}
	table_for_each(const struct counter, counter, &profile->gauges.counters)
		write_own_counter(&trace, counter);
	for (int i = 0; i < LANE_KINDS; i++)
		write_lane(&trace, i);
	table_clear(&trace.uuids);
	vec_free(&trace.packed);
	free(trace.is_interned);
	return 0;
}

const struct report_format perfetto_format = {
	.name = "perfetto",
	.extension = ".pftrace",
	.wants_timeline = true,
	.is_binary = true,
	.write = write_perfetto,
};
