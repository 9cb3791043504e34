/* What CTranslate2's frames mean. */
#include "runtimes/rules.h"

#define OPERATORS "ctranslate2::ops::"
#define PRIMITIVES "ctranslate2::primitives<"

static const struct frame_rule frames[] = {
	{ MARK_RUNTIME_LIBRARY, .module = "*ctranslate2*" },
	{ MARK_UNPROBED_KERNEL, OPERATORS "*" },
	{ MARK_UNPROBED_KERNEL, PRIMITIVES "*>::*" },
	{},
};

/* The innermost operator. If that has jumped to a primitive, only the primitive has a frame. */
static char *operator_of_stack(const struct dictionary *dictionary, uint32_t stack)
{
	const char *name = NULL;

	for (; stack; stack = dictionary_caller(dictionary, stack)) {
		const char *function =
			dictionary_string(dictionary, dictionary_top(dictionary, stack)->function);

		if (starts_with(function, OPERATORS)) {
			name = function + strlen(OPERATORS);
			break;
		}
		if (starts_with(function, PRIMITIVES) && strstr(function, ">::"))
			name = strstr(function, ">::") + strlen(">::");
	}
	return name ? string_printf("ct2::%.*s", (int)strcspn(name, ":<("), name) : NULL;
}

const struct runtime_rules ctranslate2_rules = { .frames = frames,
						 .operator_of_stack = operator_of_stack };
