#include "sources/gpu/device.h"

struct device_user {
	struct table blocks; /* by struct device_handle */
	bool has_used[POOL_KINDS];
	bool is_abandoned;
};

struct device_source {
	struct source base;
	struct table users; /* by process id */
};

static struct device_user *user_of(struct source *source, uint32_t process)
{
	struct device_source *device = (void *)source_peer(source, SOURCE_DEVICE);
	struct device_user *user =
		device ? table_get(&device->users, &process, struct device_user) : NULL;

	return user && !user->is_abandoned ? user : NULL;
}

static void write_block(struct source *source, enum record_type type, const struct event *head,
			const struct device_block *block)
{
	source_write(source, type, head->time_ns, head->target.process,
		     .block = { .tid = head->tid,
				.stack = block->stack,
				.size_bytes = block->size_bytes,
				.age_ns = head->time_ns - block->born_ns,
				.pool = block->pool });
}

static void release(struct source *source, const struct event *head, struct device_user *user,
		    struct device_block *block)
{
	write_block(source, RECORD_FREE, head, block);
	table_remove(&user->blocks, block);
}

void device_allocate(struct source *source, const struct call_event *event,
		     struct device_handle handle, struct device_block block)
{
	struct device_user *user = user_of(source, event->head.target.process);
	struct device_block *old = user ? table_find(&user->blocks, &handle) : NULL;

	if (!user)
		return;
	if (old)
		release(source, &event->head, user, old);
	if (!block.stack)
		device_caveat(source, CAVEAT_LOST_BLOCK_STACKS);
	block.stack = block.stack ?: dictionary_add_gap(source_dictionary(source), FRAME_UNKNOWN);
	block.born_ns = event->head.time_ns;
	*table_get(&user->blocks, &handle, struct device_block) = block;
	user->has_used[block.pool] = true;
	source_set_idle(source_peer(source, SOURCE_DEVICE), CAVEAT_NONE);
	write_block(source, RECORD_ALLOC, &event->head, &block);
}

void device_free(struct source *source, const struct call_event *event, struct device_handle handle)
{
	struct device_user *user = user_of(source, event->head.target.process);
	struct device_block *block = user ? table_find(&user->blocks, &handle) : NULL;

	/* Another thread can be given the handle before the call that freed it returns. */
	if (block && block->born_ns <= event->start_ns)
		release(source, &event->head, user, block);
	if (!user || handle.handle != handle.scope)
		return;
	table_for_each(struct device_block, held, &user->blocks) {
		if (((const struct device_handle *)table_key(held))->scope == handle.scope)
			release(source, &event->head, user, held);
	}
}

void device_close_file(struct source *source, const struct device_closed_event *event)
{
	struct device_user *user = user_of(source, event->head.target.process);

	if (!user)
		return;
	table_for_each(struct device_block, block, &user->blocks) {
		if (block->file == event->file)
			release(source, &event->head, user, block);
	}
}

void device_add_caveat(struct source *source, const struct caveat *caveat)
{
	struct source *device = source_peer(source, SOURCE_DEVICE);

	if (device)
		source_add_caveat(device, caveat);
}

/* Writes the record for each pool that it has used. */
static void end_pools(struct source *source, struct device_user *user, struct record record)
{
	for (; record.epoch.pool < POOL_KINDS; record.epoch.pool++) {
		if (user->has_used[record.epoch.pool] && !user->is_abandoned)
			source_write_record(source, &record);
	}
	table_clear(&user->blocks);
}

void device_abandon(struct source *source, const struct process *process, uint64_t time_ns,
		    const struct caveat *reason)
{
	struct device_user *user = user_of(source, process->id);

	if (!user)
		return;
	end_pools(source, user,
		  (struct record){
			  .type = RECORD_EPOCH_STOP, .time_ns = time_ns, .process = process->id });
	user->is_abandoned = true;
	device_add_caveat(source, reason);
}

static void device_consume(struct source *source, struct process *process,
			   const struct event *event)
{
	struct table *users = &((struct device_source *)source)->users;
	struct device_user *user = event->type == EVENT_EXIT || event->type == EVENT_EXEC_BEGINS
					   ? table_find(users, &process->id)
					   : NULL;

	if (!user)
		return;
	end_pools(source, user,
		  (struct record){ .type = RECORD_POOL_END,
				   .time_ns = event->time_ns,
				   .process = process->id,
				   .epoch.by_exec = event->type != EVENT_EXIT });
	table_remove(users, user);
}

static void device_destroy(struct source *source)
{
	table_for_each(struct device_user, user, &((struct device_source *)source)->users)
		table_clear(&user->blocks);
	table_clear(&((struct device_source *)source)->users);
}

const struct source_ops device_ops = {
	.purpose = "a GPU's memory and pinned memory, by stack",
	.size_bytes = sizeof(struct device_source),
	.idle = CAVEAT_NO_GPU_BLOCK,
	.set_active = source_note_older_blocks,
	.consume = device_consume,
	.destroy = device_destroy,
};
