#include "analysis/topics/describe.h"

static const char *const topic_names[TOPICS] = {
#define TOPIC(name) #name,
#include "analysis/topics/list.def"
#undef TOPIC
};

void describe_profile(struct document *document, const struct profile *profile, const char *title)
{
	*document = (struct document){
		.kind = "opscope",
		.title = title ?: profile_title(profile),
		.default_table = profile_measured(profile, SOURCE_OPS) ? "ops" : "functions",
		.profile = profile,
		.dictionary = &profile->dictionary,
	};
	document_init(document);
	for (int i = 0; i < TOPICS; i++) {
		document->root->context = profile->topic_states.of[i];
		topics[i]->describe(document->root, profile);
		vec_push(&document->sections,
			 { topic_names[i], topics[i]->title, topics[i]->views });
	}
	put_text(field_find(document->root, "session"), "title", title);
}

struct field *measured_by(enum source_id source, struct field *field)
{
	field->status = status_of(field, source);
	if (field->status < STATUS_UNAVAILABLE)
		return field;
	field->is_null = true;
	field->number = NAN;
	field->text = profile_source(profile_of(field), source)->reason;
	return NULL;
}

struct field *put_measured(struct field *parent, const char *key, enum source_id source)
{
	struct field *group = measured_by(source, put_group(parent, key));

	if (group)
		put_status(group, "status", group->status);
	return group;
}

void put_pid(struct field *row, uint64_t process)
{
	const struct process_summary *summary =
		table_find(&profile_of(row)->tasks.processes_by_id, &process);

	put_id(row, "pid", IF_KNOWN(summary, summary->pid));
}

struct field *put_readings(struct field *parent, const char *key, enum quantity quantity,
			   row_filler *fill)
{
	scoped(vec) reading_vec found = {};
	struct field *list;

	vec_reserve(&found, 1);
	table_for_each(const struct reading, reading, &profile_of(parent)->readings.by_key) {
		if (reading->quantity == quantity)
			vec_push(&found, reading);
	}
	list = put_items(parent, key, fill, document_copy_vec(parent->document, &found),
			 found.count, 0);
	list->is_ranked = false;
	return list;
}

void fill_place(struct field *row, const void *item)
{
	const struct place_time *time = item;

	put_frame_members(row, &time->place);
	put_ns(row, "self_ns", time->self_ns);
	put_ns(row, "total_ns", time->total_ns);
	put_ns(row, "spinning_ns", time->spinning_ns);
	put_share(row, "share", RATIO(time->self_ns, profile_of(row)->cpu.sampled_ns));
	for_views(put_stack(row, time->heaviest.stack));
	/* A function that mostly spins is among the waits. */
	demote_if(row, FOR_PEOPLE,
		  !time->self_ns || (!time->place.line && time->spinning_ns > time->self_ns / 2));
}

void put_calls(struct field *row, const struct call_sum *sum)
{
	put_count(row, "calls", sum->calls);
	put_count(row, "errors", sum->errors);
	put_ns(row, "total_ns", sum->total_ns);
	put_ns(row, "max_ns", IF_KNOWN(sum->calls, sum->max_ns));
}

void put_sized_calls(struct field *row, const struct call_sum *sum)
{
	put_calls(row, sum);
	put_bytes(row, "bytes", IF_KNOWN(!sum->unsized, sum->bytes));
}

void put_work(struct field *row, const struct call_sums *sums)
{
	put_count(row, "flops", sums->flops);
	put_bytes(row, "bytes", sums->bytes);
	put_real(row, "gflops_per_s", call_sums_rate(sums, sums->flops));
	put_real(row, "gb_per_s", call_sums_rate(sums, sums->bytes));
}
