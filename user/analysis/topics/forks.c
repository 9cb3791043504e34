/* Memory across processes: the pages that forks have copied, and the shared memory that each keeps.
 */
#include "analysis/topics/describe.h"

/* Below this, a summary leaves a row out. */
#define NOTABLE_BYTES (32 << 20)

static void put_process(struct field *row, uint64_t id)
{
	const struct process_summary *process =
		table_find(&profile_of(row)->tasks.processes_by_id, &id);

	put_pid(row, id);
	put_id(row, "rank", IF_KNOWN(process && process->rank, process->rank - 1));
}

static void fill_copies(struct field *row, const void *item)
{
	const struct copying_line *line = item;

	put_process(row, line->process);
	put_bytes(row, "bytes", line->bytes);
	put_frame(row, "frame", line->frame);
	put_stack(row, line->stack);
	put_label(row, "line", label_line, line->frame);
	demote_if(row, FOR_PEOPLE, line->bytes < NOTABLE_BYTES);
}

static void fill_shared(struct field *row, const void *item)
{
	const struct footprint *footprint = item;
	const struct record *most = &footprint->most_shared;

	put_process(row, footprint->process);
	put_ns(row, "time_ns", most->time_ns);
	put_bytes(row, "bytes", most->shared_memory.bytes);
	put_bytes(row, "untouched_bytes", most->shared_memory.untouched_bytes);
	demote_if(row, FOR_PEOPLE, most->shared_memory.bytes < NOTABLE_BYTES);
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *memory = field_find(root, "memory");

	/* Captures from before copies were counted have no source of shared memory either. */
	if (quality_mentions(&profile->quality, SOURCE_SHARED_MEMORY))
		measured_by(SOURCE_PAGES, put_table(memory, "copy_on_write", fill_copies,
						    &profile->memory.copies.rows));
	else
		put_absent(memory, "copy_on_write",
			   "the version that recorded it did not count copies");
	measured_by(SOURCE_SHARED_MEMORY, put_table(memory, "shared_memory", fill_shared,
						    &profile->memory.footprints.sharers));
}

const struct topic forks_topic = {
	.views = VIEWS({ "copy_on_write", "Pages that forks copied by writing to them",
			 "memory.copy_on_write.*", 2,
			 COLUMNS({ "line", "Line" }, { "pid", "Pid" }, { "rank", "Rank" },
				 { "bytes", "Copied" }) },
		       { "shared_memory", "Shared memory that each process kept, at most",
			 "memory.shared_memory.*", 2,
			 COLUMNS({ "pid", "Pid" }, { "rank", "Rank" }, { "bytes", "Kept" },
				 { "untouched_bytes", "Not in its RSS" }, { "time_ns", "At" }) }),
	.describe = describe,
};
