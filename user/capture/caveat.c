#include "capture/caveat.h"

#include "base/util.h"

static const struct caveat_kind kinds[] = {
#define CAVEAT(name, code, status, ...) [code] = { STATUS_##status, __VA_ARGS__ },
#include "capture/caveats.def"
};

const struct caveat_kind *caveat_kind_of(enum caveat_code code)
{
	return &kinds[code < ARRAY_SIZE(kinds) && kinds[code].text ? code : CAVEAT_UNKNOWN];
}

/* Arguments come from targets and captures, so they are copied and never scanned for braces. */
static char *fill_in(const char *text, const struct caveat *caveat, enum source_id source)
{
	scoped(memory) char *number = string_printf("%lu", caveat->number);
	const char *const arguments[][2] = {
		{ "{name}", caveat->name },
		{ "{file}", caveat->file },
		{ "{message}", caveat->message },
		{ "{number}", number },
		{ "{cause}", caveat_kind_of(caveat->cause)->text },
		{ "{option}", source_id_option(source) },
	};
	char *words = xstrdup("");

	for (const char *brace; (brace = strchr(text, '{')); text = strchr(brace, '}') + 1) {
		scoped(memory) char *before = xstrndup(text, brace - text);

		for (size_t i = 0; i < ARRAY_SIZE(arguments); i++) {
			if (starts_with(brace, arguments[i][0]))
				words = reconcat(words, words, before, arguments[i][1] ?: "", NULL);
		}
	}
	return reconcat(words, words, text, NULL);
}

char *caveat_word(const struct caveat *caveat, enum source_id source)
{
	const char *remedy = caveat_kind_of(caveat->cause ?: caveat->code)->remedy;
	scoped(memory) char *text =
		concat(caveat_kind_of(caveat->code)->text, remedy ? "; " : NULL, remedy, NULL);

	return fill_in(text, caveat, source);
}
