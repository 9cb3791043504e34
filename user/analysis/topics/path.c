/* Where the elapsed time went: the critical path. */
#include "analysis/stacks/places.h"
#include "analysis/topics/describe.h"

/* A summary leaves out what took less: a kind of the elapsed time, and a line of the work. */
#define MIN_KIND_SHARE 0.005
#define MIN_LINE_SHARE 0.03

/* An edit moves lines, so a diff has functions. A lambda or a comprehension is part of its own. */
static char *label_function(const struct profile *profile, uint32_t id)
{
	const struct frame *frame = &profile->dictionary.frames.items[id];
	const char *name = profile_string(profile, frame->function);
	const char *end = strstr(name, ".<locals>.<") ?: name + strlen(name);

	if (frame->kind != FRAME_PYTHON)
		return xstrdup(id ? name : "(no line)");
	return string_printf("%.*s (%s)", (int)(end - name), name,
			     profile_string(profile, frame->module));
}

/* The threads of a pool, and the runs of one command, have one name, and so make one row. */
static char *name_task(const struct profile *profile, const struct thread_summary *thread)
{
	const struct thread_summary *lead = profile->path.lead;
	bool is_main = thread->tid == thread->process->pid;
	scoped(memory) char *name = label_task(profile, thread->process, thread->process->name);

	if (thread == lead)
		return concat(name, ", leading", NULL);
	if (thread->process == lead->process)
		return concat(name, is_main ? ", main thread" : ", other threads", NULL);
	return concat(name, thread->process->rank == lead->process->rank ? ", other processes" : "",
		      NULL);
}

static void fill_part(struct field *row, const void *item)
{
	const struct path_part *part = item;
	const struct process_summary *process = part->thread->process;
	const struct profile *profile = profile_of(row);

	put_text(row, "kind", path_kind_name(part->kind));
	put_id(row, "pid", process->pid);
	put_id(row, "tid", part->thread->tid);
	put_id(row, "rank", IF_KNOWN(process->rank, process->rank - 1));
	put_string(row, "host", process->host);
	put_frame(row, "frame", part->frame);
	put_ns(row, "total_ns", part->total_ns);
	put_share(row, "share", RATIO(part->total_ns, profile->path.total_ns));
	put_label(row, "line", label_line, part->frame);
}

/* What people read: the work, with the threads of one name together. */
struct line_key {
	enum path_kind kind;
	struct frame line;
	uint32_t name;
	uint32_t rank;
	uint32_t host;
	uint32_t relation; /* to the lead, in bits */
};

static int compare_lines(const void *left, const void *right)
{
	const struct path_part *a = left, *b = right;

	return FIRST_OF(COMPARE(b->total_ns, a->total_ns), COMPARE(a->frame, b->frame),
			COMPARE(a->kind, b->kind), COMPARE(a->thread->tid, b->thread->tid));
}

static void fill_line(struct field *row, const void *item)
{
	const struct path_part *line = item;
	const struct profile *profile = profile_of(row);
	double share = RATIO(line->total_ns, profile->path.work_ns);

	put_text(row, "kind", path_kind_name(line->kind));
	put_label(row, "line", label_line, line->frame);
	put_label(row, "function", label_function, line->frame);
	put_owned(row, "task", name_task(profile, line->thread));
	put_ns(row, "total_ns", line->total_ns);
	put_share(row, "share", share);
	demote_if(row, FOR_PEOPLE, share < MIN_LINE_SHARE && row->index > 0);
	demote_if(row, FOR_PROGRAMS, share < MIN_KIND_SHARE && row->index > 0);
}

static void put_lines(struct field *group, const struct path *path)
{
	scoped(table) struct table by_key = {};
	scoped(vec) vec(struct path_part) lines = {};

	vec_for_each(piece, &path->pieces) {
		const struct thread_summary *thread = piece->key.history->thread;
		const struct process_summary *process = thread->process;
		bool is_beside = process == path->lead->process;
		struct line_key key = { piece->key.kind,
					place_line_of(group->document->dictionary, piece->frame),
					process->name,
					process->rank,
					process->host,
					(thread == path->lead) | is_beside << 1 |
						(is_beside && thread->tid == process->pid) << 2 };
		struct path_part *line;

		if (!piece_is_work(piece))
			continue;
		line = table_get(&by_key, &key, struct path_part);
		if (!line->thread)
			*line = (struct path_part){ thread, key.kind, piece->frame };
		line->total_ns += piece->total_ns;
	}
	vec_reserve(&lines, 1);
	table_for_each(const struct path_part, line, &by_key)
		vec_push(&lines, *line);
	vec_sort(&lines, compare_lines);
	for_views(put_items(group, "lines", fill_line, document_copy_vec(group->document, &lines),
			    lines.count, sizeof(struct path_part)));
}

static void put_kinds(struct field *list, const struct path *path)
{
	list->sentence = "{kind} {total_ns}";
	for (enum path_kind kind = 0; kind < PATH_KINDS; kind++) {
		double share = RATIO(path->kind_ns[kind], path->total_ns);
		struct field *row;

		if (!path->kind_ns[kind])
			continue;
		row = put_row(list);
		put_text(row, "kind", path_kind_name(kind));
		put_ns(row, "total_ns", path->kind_ns[kind]);
		put_share(row, "share", share);
		demote_if(row, FOR_PEOPLE, share < MIN_KIND_SHARE);
	}
}

static void describe(struct field *root, const struct profile *profile)
{
	const struct path *path = &profile->path;
	struct field *group = put_group(root, "path"), *lead;

	put_status(group, "status", path->status);
	put_text(group, "reason", path->reason);
	put_ns(group, "total_ns", IF_KNOWN(path->lead, path->total_ns));
	put_ns(group, "work_ns", IF_KNOWN(path->lead, path->work_ns));
	if (!path->lead) {
		for_views(put_text(group, "absence", path->reason));
		field_set_absent(for_views(put_null(group, "lines")), path->reason);
		put_null(group, "lead");
		put_null(group, "kinds");
		put_null(group, "parts");
		return;
	}
	for_views(put_null(group, "absence"));
	lead = put_group(group, "lead");
	put_id(lead, "pid", path->lead->process->pid);
	put_id(lead, "tid", path->lead->tid);
	put_kinds(put_list(group, "kinds"), path);
	put_table(group, "parts", fill_part, &path->parts);
	put_lines(group, path);
}

const struct topic path_topic = {
	"Where the time went",
	VIEWS({ .rows = "path", .summary_rows = 1, .sentence = "Where the time went: {kinds}" },
	      { .rows = "path", .summary_rows = 1, .sentence = "No critical path: {absence:200}" },
	      { "path", "The work on the critical path", "path.lines.*", 4,
		COLUMNS({ "total_ns", "Time" }, { "share", "Of work" }, { "kind", "Kind" },
			{ "line", "Line" }, { "task", "In" }) }),
	{ "path", "The work on the critical path", UNIT_NS,
	  MEASURES({ "path.lines.*", "{kind}: {function:200}", "total_ns", PER_STEP }) },
	describe,
};
