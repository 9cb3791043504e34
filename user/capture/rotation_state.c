#include "capture/rotation_state.h"

#include "base/util.h"
#include "capture/schema.h"

/* Of a process. No record says that a thread has ended, so the longest idle lose their names. */
#define MAX_THREAD_NAMES 4096

struct held_key {
	uint64_t stack; /* 0 for the blocks that have none, which are of any size */
	uint64_t size_bytes;
};

struct held {
	uint64_t bytes;
	uint64_t blocks;
};

struct process_state {
	struct table lasting;	       /* struct record, by struct record_key */
	struct table thread_names;     /* struct record, by tid; the longest idle first */
	struct table held[POOL_KINDS]; /* struct held, by struct held_key */
};

static void change_held(struct table *pool, struct held_key key, struct held added,
			struct held freed)
{
	struct held *held = table_get(pool, &key, struct held);

	held->bytes += added.bytes;
	held->blocks += added.blocks;
	held->bytes -= MIN(freed.bytes, held->bytes);
	held->blocks -= MIN(freed.blocks, held->blocks);
	if (!held->bytes && !held->blocks)
		table_remove(pool, held);
}

static void note_block(struct process_state *process, const struct record *record)
{
	const typeof(record->block) *block = &record->block;
	struct held_key key = { block->stack, block->size_bytes };
	struct held amount = { block->size_bytes, 1 };

	if (block->weight_bytes)
		amount = (struct held){ block->weight_bytes, block->count };
	if (record->type == RECORD_ALLOC)
		change_held(&process->held[block->pool], key, amount, (struct held){});
	else
		change_held(&process->held[block->pool], key, (struct held){}, amount);
}

static void keep_thread_name(struct table *names, struct record name)
{
	struct record *old = table_find(names, &name.thread_name.tid);

	if (old)
		table_remove(names, old);
	*table_get(names, &name.thread_name.tid, struct record) = name;
	table_for_each(struct record, idlest, names) {
		if (table_count(names) <= MAX_THREAD_NAMES)
			break;
		table_remove(names, idlest);
	}
}

static void forget_process(struct rotation_state *state, struct process_state *process)
{
	table_clear(&process->lasting);
	table_clear(&process->thread_names);
	for (int pool = 0; pool < POOL_KINDS; pool++)
		table_clear(&process->held[pool]);
	table_remove(&state->processes, process);
}

void rotation_state_note(struct rotation_state *state, const struct record *record)
{
	const typeof(record->pool_totals) *totals = &record->pool_totals;
	struct process_state *process = table_find(&state->processes, &record->process);

	if (!process) {
		/* A record that comes after its process's exit must not bring the process back. */
		if (record->process && record->type != RECORD_PROCESS)
			return;
		process = table_get(&state->processes, &record->process, struct process_state);
	}
	if (record->type == RECORD_THREAD_NAME) {
		keep_thread_name(&process->thread_names, *record);
	} else if (record->type == RECORD_THREAD) {
		const struct record *name = table_find(&process->thread_names, &record->thread.tid);

		if (name)
			keep_thread_name(&process->thread_names, *name);
	} else if (record_is_lasting(record)) {
		struct record_key key = record_key(record);

		*table_get(&process->lasting, &key, struct record) = *record;
	}
	if (record->type == RECORD_ALLOC || record->type == RECORD_FREE) {
		note_block(process, record);
	} else if (record->type == RECORD_POOL_TOTALS) {
		change_held(&process->held[totals->pool], (struct held_key){},
			    (struct held){ totals->allocated_bytes, totals->allocations },
			    (struct held){ totals->freed_bytes, totals->deallocations });
	} else if (record->type == RECORD_EPOCH_STOP || record->type == RECORD_POOL_END) {
		table_clear(&process->held[record->epoch.pool]);
	} else if (record->type == RECORD_EXIT) {
		if (record->exit.is_oom_kill)
			state->oom_kills++;
		forget_process(state, process);
	}
}

static void replay_pool(const struct process_state *process, uint64_t pool, record_visitor *visit,
			void *context)
{
	const uint64_t *id = table_key(process);

	table_for_each(const struct held, held, &process->held[pool]) {
		const struct held_key *key = table_key(held);

		visit(context, &(struct record){ RECORD_HELD, .process = *id,
						 .block = { .stack = key->stack,
							    .size_bytes = key->size_bytes,
							    .pool = pool,
							    .weight_bytes = held->bytes,
							    .count = held->blocks } });
	}
}

static void replay_records(const struct table *records, record_visitor *visit, void *context)
{
	table_for_each(const struct record, record, records) {
		struct record copy = *record;

		copy.time_ns = 0;
		visit(context, &copy);
	}
}

void rotation_state_replay(const struct rotation_state *state, record_visitor *visit, void *context)
{
	table_for_each(const struct process_state, process, &state->processes) {
		replay_records(&process->lasting, visit, context);
		replay_records(&process->thread_names, visit, context);
		for (int pool = 0; pool < POOL_KINDS; pool++)
			replay_pool(process, pool, visit, context);
	}
}

void rotation_state_cleanup(struct rotation_state *state)
{
	table_for_each(struct process_state, process, &state->processes)
		forget_process(state, process);
}
