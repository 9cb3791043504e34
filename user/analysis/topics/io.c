/* Reads, writes and page faults, by file or socket. */
#include "analysis/topics/describe.h"

/* Of the recording. A summary leaves out a file that took less. */
#define NOTABLE_SHARE 0.02

static void fill_file(struct field *row, const void *item)
{
	const struct call_group *file = item;
	const struct profile *profile = profile_of(row);
	const struct dictionary *dictionary = &profile->dictionary;
	const struct call_sum *faults = call_group_operation(file, dictionary, "major_fault");

	put_string(row, "name", file->subject);
	put_text(row, "type", file_type_name(file->file_type));
	put_ns(row, "total_ns", file->sum.total_ns);
	put_count(row, "calls", file->sum.calls - faults->calls);
	put_sized_calls(put_group(row, "read"), call_group_operation(file, dictionary, "read"));
	put_sized_calls(put_group(row, "write"), call_group_operation(file, dictionary, "write"));
	put_calls(put_group(row, "sync"), call_group_operation(file, dictionary, "sync"));
	put_count(row, "major_faults", faults->calls);
	measured_by(SOURCE_SCHED, put_ns(row, "major_fault_ns", faults->total_ns));
	/* What waits for a pipe or a terminal is among the waits. */
	demote_if(row, FOR_PEOPLE,
		  RATIO(file->sum.total_ns, profile->duration_ns) < NOTABLE_SHARE ||
			  (file->file_type != FILE_TYPE_REGULAR &&
			   file->file_type != FILE_TYPE_SOCKET));
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *io = put_measured(root, "io", SOURCE_IO);

	if (io)
		put_table(io, "files", fill_file, &profile->calls.groups[CALLS_FILE]);
}

const struct topic io_topic = {
	"I/O",
	VIEWS({ "files", "I/O", "io.files.*", 2,
		COLUMNS({ "name", "File" }, { "type", "Type", DETAIL }, { "total_ns", "Time" },
			{ "read_bytes", "Read", .path = "read.bytes" },
			{ "written_bytes", "Written", .path = "write.bytes" }, { "calls", "Calls" },
			{ "major_faults", "Faults" }) }),
	/* I/O is totalled by the second, which cannot tell the loading of a model from a step. */
	{ "files", "I/O, by time, in the whole of each recording", UNIT_NS,
	  MEASURES({ "io.files.*", "{name:20000}", "total_ns" }) },
	describe,
};
