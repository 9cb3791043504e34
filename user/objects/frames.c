#include "objects/frames.h"

#include "python_frame.h"
#include "stacks/interpreters/python_threads.h"

#define MAX_FRAME_WORDS 4096
#define MAX_LOCALS 1000000
/* A thread that returns while its frames are read can leave a broken chain. */
#define READINGS 4

#define GENERATOR_FRAME_UNTIL_3_10 16
#define GENERATOR_STATE_BEFORE_FRAME 5 /* from 3.11 */
#define GENERATOR_EXECUTING_3_15 4     /* it is less while suspended, and up to 3.14 negative */
#define FRAME_OBJECT_FRAME 24	       /* from 3.11 */
#define FRAME_STACK 64		       /* its base up to 3.10, and then its top */
#define FRAME_TOP_3_9 72
#define FRAME_IS_RUNNING_3_9 116
#define FRAME_DEPTH_3_10 80
#define FRAME_STATE_3_10 108 /* 0 while it runs */

struct frame_layout {
	uint16_t globals;
	uint16_t names[3]; /* of a code object: tuples, in the order of the locals */
};

struct local {
	struct name *scope;
	struct label label;
	uint64_t value;
};

typedef vec(struct local) local_vec;

static const struct frame_layout *layout_of(const struct object_walk *walk)
{
	/* clang-format off */
	static const struct frame_layout layouts[] = {
		[9] = { 48, { 72, 88, 80 } },
		[10] = { 48, { 72, 88, 80 } },
		[11] = { 8, { 96 } },
		[12] = { 24, { 96 } },
	};
	/* clang-format on */

	return &layouts[MIN(walk->minor_version, ARRAY_SIZE(layouts) - 1)];
}

/* 0 if the frame has none, as it has been overwritten or is only a marker. */
static uint64_t code_of(struct object_walk *walk, uint64_t frame)
{
	const struct python_layout *layout = walk->reader.layout;
	uint64_t code = python_frame_reference(walk_word(walk, frame + layout->frame.code));
	uint8_t marker = peek_byte(&walk->reader.peek, frame + layout->frame.marker);

	return python_frame_has_code(layout, python_frame_is_entry(layout, marker)) &&
			       object_is(object_at(&walk->reader, code), OBJECT_CODE)
		       ? code
		       : 0;
}

static void read_locals(struct object_walk *walk, uint64_t frame, local_vec *locals)
{
	const struct frame_layout *layout = layout_of(walk);
	uint64_t code = code_of(walk, frame), slot = frame + walk->reader.layout->first_local;
	uint64_t globals = walk_word(walk, frame + layout->globals);
	struct name **module = table_find(&walk->modules, &globals), *scope;

	if (!code)
		return;
	scope = names_child(
		&walk->names, module ? *module : walk->no_module,
		(struct label){ walk_word(walk, code + walk->reader.layout->code.qualified_name),
				LABEL_LOCALS });
	for (size_t i = 0; i < ARRAY_SIZE(layout->names) && layout->names[i]; i++) {
		uint64_t names = walk_field(walk, code, layout->names[i]);
		uint64_t count = MIN(object_length(&walk->reader, names), MAX_FRAME_WORDS);

		for (uint64_t j = 0; j < count && object_walk_can_go_on(walk); j++, slot += WORD)
			vec_push(locals, { scope,
					   { walk_word(walk, tuple_items(&walk->reader, names) +
								     j * WORD) },
					   walk_word(walk, slot) });
	}
}

static void read_thread(struct object_walk *walk, uint64_t frame, local_vec *locals)
{
	scoped(vec) vec(uint64_t) frames = {};

	for (; frame && frames.count < PYTHON_MAX_FRAMES && object_walk_can_go_on(walk);
	     frame = walk_word(walk, frame + walk->reader.layout->frame.previous)) {
		/* The top frame may be newer than the copy of its page. */
		if (!frames.count ||
		    frame / PEEK_PAGE_BYTES != *vec_last(&frames) / PEEK_PAGE_BYTES)
			peek_forget(&walk->reader.peek, frame, WORD);
		vec_push(&frames, frame);
	}
	while (frames.count && locals->count < MAX_LOCALS)
		read_locals(walk, frames.items[--frames.count], locals);
}

/* All are read before any is followed, as that takes longer than most calls last. */
void frames_follow_running(struct object_walk *walk)
{
	scoped(vec) local_vec locals = {};

	for (int reading = 0; reading < READINGS; reading++) {
		struct script_reader reader = object_reader_scripts(&walk->reader);
		scoped(vec) vec(uint64_t) tops = {};

		python_threads_list(&reader);
		table_for_each(const struct script_thread, thread, &reader.threads)
			vec_append(&tops, thread->top_frames, ARRAY_SIZE(thread->top_frames));
		table_clear(&reader.threads);
		/* The interpreter lists the newest first. */
		while (tops.count)
			read_thread(walk, tops.items[--tops.count], &locals);
	}
	vec_for_each(local, &locals) {
		object_walk_add_named(walk, local->scope, local->label, local->value);
		if (local == vec_last(&locals) || local[1].scope != local->scope) {
			object_walk_follow_names(walk);
			object_walk_follow_items(walk);
		}
	}
}

/* The locals of a frame that is not running, and then its stack, which has what it awaits. */
static uint64_t add_live_words(struct object_walk *walk, uint64_t frame, struct name *name)
{
	uint64_t locals = frame + walk->reader.layout->first_local,
		 top = walk_word(walk, frame + FRAME_STACK);
	uint64_t words;

	if (walk->minor_version == 9)
		top = walk_word(walk, frame + FRAME_TOP_3_9) ?: top;
	else if (walk->minor_version == 10)
		top += peek_u32(&walk->reader.peek, frame + FRAME_DEPTH_3_10) * WORD;
	else if (walk->minor_version <= 13)
		top = locals + (uint32_t)top * WORD;
	words = (top - locals) / WORD;
	if (words > MAX_FRAME_WORDS)
		return 0;
	object_walk_add_slots(walk, (struct slots){ locals, words, WORD, name });
	return words * WORD;
}

uint64_t frames_follow_suspended(struct object_walk *walk, uint64_t generator, struct name *name)
{
	uint64_t in_generator = walk->reader.python->frame_in_generator;
	uint64_t frame = generator + in_generator;
	scoped(vec) local_vec locals = {};

	if (!in_generator) {
		frame = walk_word(walk, generator + GENERATOR_FRAME_UNTIL_3_10);
		if (!frame || !object_walk_claim(walk, frame))
			return 0;
	} else if ((int8_t)peek_byte(&walk->reader.peek, frame - GENERATOR_STATE_BEFORE_FRAME) >=
		   (walk->minor_version >= 15 ? GENERATOR_EXECUTING_3_15 : 0)) {
		return 0;
	}
	read_locals(walk, frame, &locals);
	vec_for_each(local, &locals)
		object_walk_add_named(walk, local->scope, local->label, local->value);
	return (in_generator ? 0 : walk->reader.layout->first_local) +
	       add_live_words(walk, frame, name);
}

/* Up to 3.10. A kept frame leads to its callers, which may not have returned. */
static bool is_running(struct object_walk *walk, uint64_t frame)
{
	return walk->minor_version == 9
		       ? peek_byte(&walk->reader.peek, frame + FRAME_IS_RUNNING_3_9)
		       : !peek_byte(&walk->reader.peek, frame + FRAME_STATE_3_10);
}

/* From 3.11 the object has the frame within it once that has ended, and until then points to it. */
uint64_t frames_follow_kept(struct object_walk *walk, uint64_t frame, struct name *name)
{
	uint64_t inner = walk_field(walk, frame, FRAME_OBJECT_FRAME);

	if (walk->minor_version <= 10)
		return is_running(walk, frame) ? 0 : add_live_words(walk, frame, name);
	return inner - frame < walk->reader.layout->first_local + 2 * WORD
		       ? add_live_words(walk, inner, name)
		       : 0;
}
