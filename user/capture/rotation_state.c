#include "capture/rotation_state.h"

struct held_key {
	uint64_t stack; /* 0 for the blocks that have none, which are of any size */
	uint64_t size_bytes;
};

struct held {
	uint64_t bytes;
	uint64_t blocks;
};

struct carried {
	struct table standing; /* struct record, by type and subject */
	struct table held[POOL_KINDS];
};

bool record_is_standing(const struct record *record, uint64_t *subject)
{
	*subject = 0;
	switch (record->type) {
	case RECORD_PROPERTY:
		*subject = record->property.key << 32 | record->property.value;
		return true;
	case RECORD_OP_CAVEAT:
		*subject = record->op_caveat.name << 32 | record->op_caveat.scale;
		return true;
	case RECORD_SOURCE:
	case RECORD_OP_FUNCTION:
	case RECORD_OP_NODE:
	case RECORD_OP_SCALE:
	case RECORD_EPOCH_START:
	case RECORD_EPOCH_STOP:
		*subject = record->fields[0];
		return true;
	case RECORD_SESSION:
	case RECORD_PROCESS:
	case RECORD_RESIDENT:
	case RECORD_TICK:
		return true;
	default:
		return false;
	}
}

static void hold(struct carried *carried, uint64_t pool, struct held_key key, struct held added,
		 struct held freed)
{
	struct held *held = table_get(&carried->held[pool], &key, struct held);

	held->bytes += added.bytes;
	held->blocks += added.blocks;
	held->bytes -= MIN(freed.bytes, held->bytes);
	held->blocks -= MIN(freed.blocks, held->blocks);
	if (!held->bytes && !held->blocks)
		table_remove(&carried->held[pool], held);
}

static void note_block(struct carried *carried, const struct record *record)
{
	const typeof(record->block) *block = &record->block;
	struct held amounts[2] = {};

	amounts[record->type == RECORD_FREE] =
		(struct held){ block->weight_bytes ?: block->size_bytes,
			       block->weight_bytes ? block->count : 1 };
	hold(carried, block->pool, (struct held_key){ block->stack, block->size_bytes }, amounts[0],
	     amounts[1]);
}

static void forget(struct rotation_state *rotation_state, struct carried *carried)
{
	table_clear(&carried->standing);
	for (int pool = 0; pool < POOL_KINDS; pool++)
		table_clear(&carried->held[pool]);
	table_remove(&rotation_state->processes, carried);
}

void rotation_state_note(struct rotation_state *rotation_state, const struct record *record)
{
	const typeof(record->pool_totals) *totals = &record->pool_totals;
	struct carried *carried = table_find(&rotation_state->processes, &record->process);
	/* An epoch's start and stop replace one another. */
	uint64_t key[] = { record->type == RECORD_EPOCH_START ? RECORD_EPOCH_STOP : record->type,
			   0 };

	if (!carried && record->process && record->type != RECORD_PROCESS)
		return;
	carried =
		carried ?: table_get(&rotation_state->processes, &record->process, struct carried);
	if (record_is_standing(record, &key[1]))
		*table_get(&carried->standing, &key, struct record) = *record;
	if (record->type == RECORD_ALLOC || record->type == RECORD_FREE) {
		note_block(carried, record);
	} else if (record->type == RECORD_POOL_TOTALS) {
		hold(carried, totals->pool, (struct held_key){},
		     (struct held){ totals->allocated_bytes, totals->allocations },
		     (struct held){ totals->freed_bytes, totals->deallocations });
	} else if (record->type == RECORD_EPOCH_STOP || record->type == RECORD_POOL_END) {
		table_clear(&carried->held[record->epoch.pool]);
	} else if (record->type == RECORD_EXIT) {
		rotation_state->oom_kills += record->exit.is_oom_kill;
		forget(rotation_state, carried);
	}
}

static void replay_pool(const struct carried *carried, uint64_t pool, record_visitor *visit,
			void *context)
{
	table_for_each(const struct held, held, &carried->held[pool]) {
		const struct held_key *key = table_key(held);

		visit(context,
		      &(struct record){ RECORD_HELD, 0, *(const uint64_t *)table_key(carried),
					.block = { 0, key->stack, key->size_bytes, 0, pool,
						   held->bytes, held->blocks } });
	}
}

void rotation_state_replay(const struct rotation_state *rotation_state, record_visitor *visit,
			   void *context)
{
	table_for_each(const struct carried, carried, &rotation_state->processes) {
		table_for_each(const struct record, record, &carried->standing) {
			struct record copy = *record;

			copy.time_ns = 0;
			visit(context, &copy);
		}
		for (int pool = 0; pool < POOL_KINDS; pool++)
			replay_pool(carried, pool, visit, context);
	}
}

void rotation_state_cleanup(struct rotation_state *rotation_state)
{
	table_for_each(struct carried, carried, &rotation_state->processes)
		forget(rotation_state, carried);
}
