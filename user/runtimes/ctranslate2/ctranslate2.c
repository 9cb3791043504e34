/*
 * CTranslate2, which faster-whisper runs on. Its operators end by jumping to the code that does
 * their work, so no probe can time them, and rules.c finds them in samples. A model's passes are
 * probed.
 */
#include "runtimes/runtime.h"
#include "stacks/elf/demangle.h"

/* How their symbols begin. Their parameters differ between releases. */
static const char *const passes[] = {
	"_ZN11ctranslate26layers18TransformerEncoderclE",
	"_ZN11ctranslate26layers18TransformerDecoder6decodeE",
	"_ZN11ctranslate26layers14WhisperEncoderclE",
};

static void find_operators(struct image *image, operator_vec *found)
{
	if (!starts_with(image->name, "libctranslate2"))
		return;
	symbols_for_each(symbol, image, &image->exported) {
		for (size_t i = 0; i < ARRAY_SIZE(passes); i++) {
			scoped(memory) char *name = NULL;

			if (symbol->is_import || !starts_with(symbol->name, passes[i]))
				continue;
			name = demangle(symbol->name);
			runtime_offer(found,
				      (struct operator_function){
					      name, name, *symbol, PLACE_SPAN, .kind = OP_FUNCTION,
					      .recipe.flags = RECIPE_HIDES_LIBRARIES,
					      .traits = OPERATOR_STAYS_ON });
		}
	}
	if (!found->count)
		runtime_offer_unknown_build(found, "CTranslate2");
}

const struct runtime ctranslate2_runtime = { .find_operators = find_operators };
