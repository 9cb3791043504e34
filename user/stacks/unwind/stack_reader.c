#define UNWIND_IMPLEMENTATION
#include "stacks/unwind/stack_reader.h"

#include "thread_state.h"

#define MAX_COPY_BYTES (1 << 20)
/* A top that is further off than this is another stack's, as for a coroutine. */
#define MAX_STACK_BYTES (64 << 20)
/* A stack that is longer mostly holds a large buffer, whose untouched pages are left so. */
#define TOUCHED_BYTES (64 << 10)

void stack_reader_open(struct stack_reader *reader, struct space *space)
{
	*reader = (struct stack_reader){ .space = space };
	residency_open(&reader->residency, space->pid);
	reader->scripts = (struct script_reader){ .file = space->interpreter.file,
						  .load_bias = space->interpreter.load_bias,
						  .dictionary = space->library->dictionary,
						  .memory = reader->residency.memory,
						  .pid = space->pid,
						  .space = space->id };
	interpreters_list_threads(&space->library->interpreters, &reader->scripts);
}

void stack_reader_cleanup(struct stack_reader *reader)
{
	if (!reader->space)
		return;
	residency_cleanup(&reader->residency);
	table_clear(&reader->scripts.threads);
	reader->space = NULL;
}

static void add_native(struct stack_reader *reader, const struct thread_snapshot *thread,
		       struct stack_event *event, byte_vec *data)
{
	uint64_t sp = thread->regs.sp, top = thread->stack_top, from = sp - RED_ZONE_BYTES, word;
	uint64_t end =
		top - sp > MAX_STACK_BYTES ? sp + TOUCHED_BYTES : MIN(top, sp + MAX_COPY_BYTES);

	for (uint32_t i = 0; i < UNWIND_REGISTERS; i++)
		event->resume.regs[i] = ((const __u64 *)&thread->regs)[register_slot(i)];
	event->resume.pc = thread->regs.pc;
	event->resume.known = (register_mask)-1;
	event->result = UNWIND_MORE;
	if (from / STACK_CHUNK_BYTES != sp / STACK_CHUNK_BYTES &&
	    !residency_read(&reader->residency, from, &word))
		from = sp;
	event->copy_start = from;
	while (from < end) {
		size_t size_bytes = MIN((from | (STACK_CHUNK_BYTES - 1)) + 1, end) - from;
		uint8_t *to = vec_reserve(data, data->count + size_bytes) + data->count;

		if (end - sp > TOUCHED_BYTES &&
		    !residency_bytes(&reader->residency, from, from + size_bytes))
			memset(to, 0, size_bytes);
		else if (pread(reader->residency.memory, to, size_bytes, (off_t)from) !=
			 (ssize_t)size_bytes)
			break;
		data->count += size_bytes;
		from += size_bytes;
	}
	event->inner_bytes = from - event->copy_start;
}

UNWIND_INLINE bool unwind_read(const void *memory, __u64 address, __u64 *value)
{
	return residency_read((struct residency *)memory, address, (uint64_t *)value);
}

/* If the thread has left its goroutine's stack, that is the copy's outer part. */
static void add_goroutine(struct stack_reader *reader, const struct thread_snapshot *thread,
			  struct stack_event *event, byte_vec *data)
{
	const struct go_layout *layout = &reader->space->machine.go_layout;
	struct goroutine *goroutine = &event->resume.goroutine;

	if (layout->curg_in_m)
		goroutine_find(goroutine, layout, thread->thread_pointer, &reader->residency);
	if (!goroutine_is_elsewhere(goroutine, thread->regs.sp))
		return;
	event->outer_end = ((goroutine_copy_end(goroutine) - 1) | (STACK_CHUNK_BYTES - 1)) + 1;
	for (uint64_t end = event->outer_end; end > goroutine->sp; end -= STACK_CHUNK_BYTES) {
		uint8_t *to = vec_reserve(data, data->count + STACK_CHUNK_BYTES) + data->count;

		if (pread(reader->residency.memory, to, STACK_CHUNK_BYTES,
			  (off_t)(end - STACK_CHUNK_BYTES)) != STACK_CHUNK_BYTES)
			return;
		data->count += STACK_CHUNK_BYTES;
	}
}

struct stack_event *stack_reader_copy(struct stack_reader *reader,
				      const struct thread_snapshot *thread)
{
	const struct script_thread *script =
		table_find(&reader->scripts.threads, &thread->thread_pointer);
	struct stack_event event = { .head.time_ns = now_ns(),
				     .result = UNWIND_BROKEN,
				     .script_result = UNWIND_COMPLETE };
	scoped(vec) script_frame_vec frames = {};
	byte_vec bytes = {};

	if (script)
		event.script_result = reader->scripts.file->interpreter->read_frames(
			&reader->scripts, script, &frames);
	event.script_depth = frames.count;
	vec_append(&bytes, &event, sizeof(event));
	vec_append(&bytes, frames.items, frames.count * vec_item_bytes(&frames));
	if (thread->state != THREAD_RUNNING && registers_are_native(&thread->regs)) {
		add_native(reader, thread, &event, &bytes);
		add_goroutine(reader, thread, &event, &bytes);
	}
	event.head.size_bytes = bytes.count;
	return memcpy(bytes.items, &event, sizeof(event));
}

bool stack_reader_holds_gil(const struct stack_reader *reader, const struct thread_snapshot *thread)
{
	const struct script_thread *script =
		table_find(&reader->scripts.threads, &thread->thread_pointer);

	return script && script->holds_gil;
}

static uint32_t stack_of(const struct space *space, script_frame_vec *frames)
{
	struct code_library *library = space->library;
	uint32_t stack = 0;

	while (frames->count) {
		uint32_t frame = interpreters_name_frame(&library->interpreters, space->interpreter,
							 library->dictionary,
							 &frames->items[--frames->count]);

		if (frame)
			stack = dictionary_add_stack(library->dictionary, stack, frame);
	}
	vec_free(frames);
	return stack;
}

named_stack_vec stack_reader_tasks(struct stack_reader *reader,
				   const struct thread_snapshot *thread)
{
	const struct script_thread *script =
		table_find(&reader->scripts.threads, &thread->thread_pointer);
	scoped(vec) script_task_vec tasks = {};
	named_stack_vec stacks = {};

	if (script)
		reader->scripts.file->interpreter->list_tasks(&reader->scripts, script, &tasks);
	vec_for_each(task, &tasks)
		vec_push(&stacks, { task->name, stack_of(reader->space, &task->frames) });
	return stacks;
}
