#include "objects/texts.h"

#include "stacks/interpreters/python_code.h"

struct python_text string_text_of(struct object_reader *reader, uint64_t string)
{
	return python_string_text(reader->layout, string,
				  object_field(reader, string, PYTHON_STRING_STATE),
				  object_length(reader, string));
}

char *string_read(struct object_reader *reader, uint64_t string, size_t max_length)
{
	scoped(vec) byte_vec bytes = {};
	struct python_text text;

	if (!object_is(object_at(reader, string), OBJECT_STRING) ||
	    object_length(reader, string) > max_length)
		return NULL;
	text = string_text_of(reader, string);
	for (uint32_t i = 0; i < text.size_bytes; i++)
		vec_push(&bytes, peek_byte(&reader->peek, text.address + i));
	return python_text_decode(bytes.items, bytes.count, text.character_bytes);
}

bool string_is(struct object_reader *reader, uint64_t string, const char *word)
{
	scoped(memory) char *text = object_length(reader, string) == strlen(word)
					    ? string_read(reader, string, strlen(word))
					    : NULL;

	return text && strcmp(text, word) == 0;
}
