/* The names that hold a Python program's memory, and the types of its objects. */
#include "analysis/topics/describe.h"

/* Below this, a summary leaves out a holder that does not leak. */
#define NOTABLE_BYTES (8 << 20)

static bool is_notable(const struct holder *holder)
{
	return holder->is_leak || holder->bytes >= NOTABLE_BYTES;
}

static void fill_holder(struct field *row, const void *item)
{
	const struct holder *holder = item;

	put_string(row, "name", holder->name);
	put_pid(row, holder->process);
	put_string(row, "type", holder->type);
	put_string(row, "contents", holder->contents);
	put_bytes(row, "bytes", holder->bytes);
	put_count(row, "objects", holder->objects);
	put_bytes(row, "bytes_per_s", roundl(holder->bytes_per_s));
	put_flag(row, "is_leak", holder->is_leak);
	put_ns(row, "time_ns", holder->time_ns);
	demote_if(row, FOR_PEOPLE, !is_notable(holder));
}

static void fill_type(struct field *row, const void *item)
{
	const struct object_type_sum *sum = item;

	put_string(row, "type", sum->name);
	put_bytes(row, "bytes", sum->bytes);
	put_count(row, "objects", sum->objects);
}

/* An array that was never written is held but not resident, so the objects can exceed the whole. */
static void fill_census(struct field *row, const void *item)
{
	const struct record *record = item;
	const typeof(record->census) *census = &record->census;
	const struct holders *holders = &profile_of(row)->memory.holders;

	demote_if(row, FOR_PEOPLE, !holders->rows.count || !is_notable(holders->rows.items));
	put_pid(row, record->process);
	put_ns(row, "time_ns", census_time_ns(record));
	put_bytes(row, "bytes", census->bytes);
	put_count(row, "objects", census->objects);
	put_bytes(row, "unreached_bytes",
		  IF_KNOWN(census->anonymous_bytes >= census->bytes && !census->is_cut,
			   census->anonymous_bytes - census->bytes));
}

static void describe(struct field *root, const struct profile *profile)
{
	const struct holders *holders = &profile->memory.holders;
	struct field *python = put_measured(field_find(root, "memory"), "python", SOURCE_OBJECTS);

	if (!python)
		return;
	put_table(python, "holders", fill_holder, &holders->rows);
	put_table(python, "by_type", fill_type, &holders->by_type);
	put_table(python, "censuses", fill_census, &holders->censuses);
}

const struct topic holders_topic = {
	.views = VIEWS(
		{ "holders", "Python's objects, by the name that holds them",
		  "memory.python.holders.*", 4,
		  COLUMNS({ "name", "Holder" }, { "pid", "Pid" }, { "type", "Type", DETAIL },
			  { "contents", "Mostly" }, { "bytes", "Held" }, { "objects", "Objects" },
			  { "bytes_per_s", "A second" }) },
		{ .rows = "memory.python.censuses.*",
		  .summary_rows = 1,
		  .sentence = "At {time_ns}, the names of process {pid} reached {bytes}[, and left "
			      "{unreached_bytes} of its anonymous memory unreached]" },
		{ "object_types", "Python's objects, by type", "memory.python.by_type.*", 0,
		  COLUMNS({ "type", "Type" }, { "bytes", "Held" }, { "objects", "Objects" }) }),
	.describe = describe,
};
