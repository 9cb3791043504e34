#include "capture/dictionary.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"

struct known_string {
	uint32_t id;
	bool is_transient;
};

void dictionary_init(struct dictionary *dictionary)
{
	*dictionary = (struct dictionary){};
	vec_push(&dictionary->strings, "");
	vec_push(&dictionary->frames, { 0 });
	vec_push(&dictionary->stacks, { 0 });
}

void dictionary_cleanup(struct dictionary *dictionary)
{
	vec_free(&dictionary->strings);
	vec_free(&dictionary->frames);
	vec_free(&dictionary->frame_marks);
	vec_free(&dictionary->stacks);
	vec_free(&dictionary->stack_slots);
	vec_free(&dictionary->spare_strings);
	table_clear(&dictionary->string_ids);
	table_clear(&dictionary->frame_ids);
}

static uint32_t add_text(struct dictionary *dictionary, const char *bytes, size_t size_bytes,
			 bool is_transient)
{
	scoped(memory) char *text = text_as_utf8(bytes, MIN(size_bytes, STRING_MAX_BYTES));
	struct known_string *known;

	if (!*text)
		return 0;
	known = table_get_bytes(&dictionary->string_ids, text, strlen(text), sizeof(*known));
	if (!known->id) {
		if (!dictionary->spare_strings.count) {
			vec_push(&dictionary->spare_strings, dictionary->strings.count);
			vec_push(&dictionary->strings, NULL);
		}
		*known = (struct known_string){
			dictionary->spare_strings.items[--dictionary->spare_strings.count], true
		};
		dictionary->strings.items[known->id] = table_key(known);
		dictionary->transient_strings++;
	}
	if (known->is_transient && !is_transient) {
		known->is_transient = false;
		dictionary->transient_strings--;
	}
	return known->id;
}

uint32_t dictionary_add_bytes(struct dictionary *dictionary, const char *bytes, size_t size_bytes)
{
	return add_text(dictionary, bytes, size_bytes, false);
}

uint32_t dictionary_add_transient(struct dictionary *dictionary, const char *text)
{
	return add_text(dictionary, text, strlen(text), true);
}

void dictionary_sweep(struct dictionary *dictionary, const id_vec *uses)
{
	table_for_each(struct known_string, known, &dictionary->string_ids) {
		if (!known->is_transient || (known->id < uses->count && uses->items[known->id]))
			continue;
		dictionary->strings.items[*vec_push(&dictionary->spare_strings, known->id)] = "";
		dictionary->transient_strings--;
		table_remove(&dictionary->string_ids, known);
	}
}

uint32_t dictionary_add_string(struct dictionary *dictionary, const char *text)
{
	return dictionary_add_bytes(dictionary, text, strlen(text));
}

uint32_t dictionary_add_frame(struct dictionary *dictionary, const struct frame *frame)
{
	uint32_t *id = table_get(&dictionary->frame_ids, frame, uint32_t);

	if (!*id) {
		*id = dictionary->frames.count;
		vec_push(&dictionary->frames, *frame);
	}
	return *id;
}

/* Deep stacks make millions of nodes, so these are indexed in 8 bytes each, not a table's 90. */
static uint32_t *find_slot(const struct dictionary *dictionary, const struct stack_node *node)
{
	size_t mask = dictionary->stack_slots.count - 1;

	for (size_t i = XXH3_64bits(node, sizeof(*node));; i++) {
		uint32_t *slot = &dictionary->stack_slots.items[i & mask];

		if (!*slot || memcmp(&dictionary->stacks.items[*slot], node, sizeof(*node)) == 0)
			return slot;
	}
}

static void grow_slots(struct dictionary *dictionary)
{
	size_t count = MAX(dictionary->stack_slots.count * 2, 1024);

	free(dictionary->stack_slots.items);
	dictionary->stack_slots = (id_vec){ xcalloc(count, sizeof(uint32_t)), count, count };
	for (uint32_t id = 1; id < dictionary->stacks.count; id++)
		*find_slot(dictionary, &dictionary->stacks.items[id]) = id;
}

uint32_t dictionary_add_stack(struct dictionary *dictionary, uint32_t caller, uint32_t frame)
{
	struct stack_node node = { .caller = caller, .frame = frame };
	uint32_t *slot;

	if (dictionary->stacks.count * 3 > dictionary->stack_slots.count * 2)
		grow_slots(dictionary);
	slot = find_slot(dictionary, &node);
	if (!*slot) {
		*slot = dictionary->stacks.count;
		vec_push(&dictionary->stacks, node);
	}
	return *slot;
}

uint32_t dictionary_add_gap(struct dictionary *dictionary, const char *name)
{
	struct frame gap = { .function = dictionary_add_string(dictionary, name),
			     .kind = FRAME_GAP };

	return dictionary_add_stack(dictionary, 0, dictionary_add_frame(dictionary, &gap));
}

void dictionary_list_frames(const struct dictionary *dictionary, uint32_t stack, id_vec *frames)
{
	size_t depth = 0;

	for (uint32_t id = stack; id; id = dictionary_caller(dictionary, id))
		depth++;
	vec_reserve(frames, depth);
	frames->count = depth;
	for (uint32_t id = stack; id; id = dictionary_caller(dictionary, id))
		frames->items[--depth] = dictionary->stacks.items[id].frame;
}

uint64_t stack_memo_get(struct stack_memo *memo, const struct dictionary *dictionary,
			uint32_t stack, stack_step *step, void *context)
{
	while (memo->values.count <= stack)
		vec_push(&memo->values, memo->values.count ? 0 : 1); /* the empty stack is known */
	for (uint32_t id = stack; !memo->values.items[id]; id = dictionary_caller(dictionary, id))
		vec_push(&memo->pending, id);
	while (memo->pending.count) {
		uint32_t id = memo->pending.items[--memo->pending.count];
		struct stack_node node = dictionary->stacks.items[id];

		memo->values.items[id] =
			step(context, memo->values.items[node.caller] - 1, node.frame) + 1;
	}
	return memo->values.items[stack] - 1;
}

void stack_memo_cleanup(struct stack_memo *memo)
{
	vec_free(&memo->values);
	vec_free(&memo->pending);
}
