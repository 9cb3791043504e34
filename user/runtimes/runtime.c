#include "runtimes/runtime.h"

#include <ctype.h>

#define MAX_ACCESSOR_BYTES 512

#define RULES(name)
#define PROBES(name) extern const struct runtime name##_runtime;
#include "runtimes/list.def"
#undef PROBES

const struct runtime *const runtimes[] = {
#define PROBES(name) &name##_runtime,
#include "runtimes/list.def"
	NULL,
};

uint64_t call_take(struct call_words *call)
{
	call->is_cut_short |= call->next == call->end;
	return call->is_cut_short ? 0 : *call->next++;
}

char *call_take_text(struct call_words *call)
{
	char *text = xcalloc(RECIPE_TEXT_WORDS + 1, sizeof(*call->next));

	call->is_cut_short |= call->end - call->next < RECIPE_TEXT_WORDS;
	if (call->is_cut_short)
		return text;
	if (call->next[0])
		memcpy(text, call->next, RECIPE_TEXT_WORDS * sizeof(*call->next));
	else if (call->next[1])
		space_read_constant(call->space, call->next[1], text,
				    RECIPE_TEXT_WORDS * sizeof(*call->next) - 1);
	call->next += RECIPE_TEXT_WORDS;
	return text;
}

void description_add_tensor(struct description *description, const char *type, const __u64 *sizes,
			    size_t count)
{
	scoped(memory) char *before = description->shape;
	char *shape = string_printf("%s%s%s[", before ?: "", before ? " " : "", type);

	for (size_t i = 0; i < count; i++) {
		scoped(memory) char *size = string_printf(i ? ",%llu" : "%llu", sizes[i]);

		shape = reconcat(shape, shape, size, NULL);
	}
	description->shape = reconcat(shape, shape, "]", NULL);
}

void description_set_product(const char *type, unsigned int bytes, const __u64 *sizes,
			     struct description *description)
{
	__u64 m = sizes[0], n = sizes[1], k = sizes[2];

	/* The sizes are ints, so one with its top bit set was negative. */
	description->work = (m | n | k) >> 31 ? WORK_UNREADABLE : WORK_FORMULA;
	description->flops = (*type == 'c' ? 8 : 2) * m * n * k;
	description->bytes = (m * k + k * n + m * n) * bytes;
	description_add_tensor(description, type, (__u64[]){ m, k }, 2);
	description_add_tensor(description, type, (__u64[]){ k, n }, 2);
}

void runtime_offer(operator_vec *found, struct operator_function function)
{
	function.symbol.name = function.name = xstrdup(function.name);
	if (function.frame_name)
		function.frame_name = xstrdup(function.frame_name);
	vec_push(found, function);
}

void runtime_offer_export(const struct image *image, const char *symbol,
			  struct operator_function function, operator_vec *found)
{
	if (symbols_find_export(image, symbol, &function.symbol))
		runtime_offer(found, function);
}

void runtime_offer_unknown_build(operator_vec *found, const char *runtime)
{
	runtime_offer(found,
		      (struct operator_function){ runtime, .traits = OPERATOR_IS_UNKNOWN_BUILD });
}

address_vec runtime_references_in(const struct image *image, const struct symbol *function,
				  enum reference_kind kind)
{
	uint8_t bytes[MAX_ACCESSOR_BYTES];
	size_t size_bytes = image_read_code(image, function->address, bytes,
					    MIN(function->size_bytes, sizeof(bytes)));

	return references_find(bytes, size_bytes, function->address, kind);
}

address_vec runtime_references_of(const struct image *image, const char *accessor,
				  enum reference_kind kind)
{
	struct symbol symbol;

	if (!symbols_find_export(image, accessor, &symbol))
		return (address_vec){};
	return runtime_references_in(image, &symbol, kind);
}

bool runtime_refers_to(const address_vec *references, uint64_t wanted)
{
	vec_for_each(reference, references) {
		if (*reference == wanted)
			return true;
	}
	return false;
}

bool runtime_is_name(const char *text, const char *others)
{
	for (const char *at = text; *at; at++) {
		if (!isalnum((unsigned char)*at) && !strchr(others, *at))
			return false;
	}
	return *text;
}

void runtime_describe_named(struct call_words *call, struct description *description)
{
	description->name = call_take_text(call);
}

bool runtime_is_large(const struct image *image)
{
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
		if ((*runtime)->large_library &&
		    starts_with(image->name, (*runtime)->large_library))
			return true;
	}
	return false;
}

static void *state_of(struct runtime_facts *facts, const struct runtime *runtime)
{
	return table_get_bytes(&facts->states, &runtime, sizeof(void *), runtime->state_bytes);
}

static void learn_from(struct runtime_facts *facts, struct image *image)
{
	for (size_t i = 0; runtimes[i]; i++) {
		const struct runtime *runtime = runtimes[i];

		if (runtime->learn &&
		    runtime->learn(image, state_of(facts, runtime), &facts->offsets))
			facts->counts_back_ends |= runtime->counts_back_ends;
	}
}

void runtime_facts_learn(struct runtime_facts *facts, const struct space *space)
{
	vec_for_each(mapping, &space->mappings) {
		if (!mapping->image || table_find(&facts->images, &mapping->image))
			continue;
		table_get(&facts->images, &mapping->image, bool);
		learn_from(facts, mapping->image);
	}
}

void runtime_facts_cleanup(struct runtime_facts *facts)
{
	for (size_t i = 0; runtimes[i]; i++) {
		if (runtimes[i]->free_state)
			runtimes[i]->free_state(state_of(facts, runtimes[i]));
	}
	table_clear(&facts->states);
	table_clear(&facts->images);
}

void runtime_describe(const struct runtime *runtime, struct runtime_facts *facts,
		      struct call_words *call, struct description *description)
{
	if (!runtime || !runtime->describe)
		return;
	call->state = state_of(facts, runtime);
	runtime->describe(call, description);
}
