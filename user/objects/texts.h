/* The texts of str objects. */
#pragma once

#include "objects/reader.h"

struct python_text string_text_of(struct object_reader *reader, uint64_t string);
/* As UTF-8, which the caller frees. NULL if it is no string, or has more characters than that. */
char *string_read(struct object_reader *reader, uint64_t string, size_t max_length);
/* `word` is ASCII. */
bool string_is(struct object_reader *reader, uint64_t string, const char *word);
