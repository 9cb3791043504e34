#include "base/text.h"

#include <inttypes.h>
#include <unictype.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/vec.h"

#define REPLACEMENT_CHARACTER 0xfffd
#define ELLIPSIS 0x2026

static void push_character(byte_vec *out, ucs4_t character)
{
	vec_reserve(out, out->count + 4);
	out->count += u8_uctomb(out->items + out->count, character, 4);
}

static char *finish(byte_vec *out)
{
	vec_push(out, 0);
	return (char *)out->items;
}

char *text_as_utf8(const char *bytes, size_t size_bytes)
{
	byte_vec out = {};

	for (size_t i = 0; i < size_bytes;) {
		ucs4_t character;

		i += u8_mbtouc(&character, (const uint8_t *)bytes + i, size_bytes - i);
		push_character(&out, character ?: REPLACEMENT_CHARACTER);
	}
	return finish(&out);
}

static size_t columns_of(ucs4_t character)
{
	return MAX(uc_width(character, "UTF-8"), 0);
}

char *text_printable(const char *text, size_t max_columns)
{
	scoped(vec) vec(ucs4_t) characters = {};
	size_t size_bytes = strlen(text), columns = 0, passed = 0, head, tail;
	bool cut = false;
	byte_vec out = {};

	for (size_t i = 0; i < size_bytes;) {
		ucs4_t character;

		i += u8_mbtouc(&character, (const uint8_t *)text + i, size_bytes - i);
		if (!uc_is_print(character) || uc_is_general_category(character, UC_FORMAT))
			character = REPLACEMENT_CHARACTER;
		vec_push(&characters, character);
		columns += columns_of(character);
	}
	head = columns > max_columns ? (max_columns - 1) * 2 / 3 : columns;
	tail = columns > max_columns ? max_columns - 1 - head : 0;
	vec_for_each(character, &characters) {
		if (passed + columns_of(*character) <= head || passed >= columns - tail) {
			push_character(&out, *character);
		} else if (!cut) {
			push_character(&out, ELLIPSIS);
			cut = true;
		}
		passed += columns_of(*character);
	}
	return finish(&out);
}

size_t text_columns(const char *text)
{
	return u8_strwidth((const uint8_t *)text, "UTF-8");
}

static void push_word(byte_vec *out, const char *word, size_t length)
{
	bool quoted = !length;

	for (size_t i = 0; i < length; i++)
		quoted |= strchr(" \t\n'\"\\$`|&;<>()*?[]{}#~!", word[i]) != NULL;
	vec_append(out, "'", quoted);
	for (size_t i = 0; i < length; i++) {
		if (word[i] == '\'')
			vec_append(out, "'\\'", 3);
		vec_push(out, word[i]);
	}
	vec_append(out, "'", quoted);
}

char *text_command_line(const char *words, size_t size_bytes)
{
	byte_vec out = {};

	/* A program that renames itself pads the rest with NULs. */
	while (size_bytes && !words[size_bytes - 1])
		size_bytes--;
	for (size_t i = 0; i < size_bytes;) {
		size_t length = strnlen(words + i, size_bytes - i);

		vec_append(&out, " ", i > 0);
		push_word(&out, words + i, length);
		i += length + 1;
	}
	return finish(&out);
}

/* Three significant digits, in the largest unit that leaves the value at 1 or more. */
static struct figure scaled(double value, double step, const char *const *units)
{
	struct figure figure;
	int decimals = 0;

	for (; value >= 999.5 && units[1]; units++) {
		value /= step;
		decimals = value < 9.995 ? 2 : value < 99.95;
	}
	snprintf(figure.text, sizeof(figure.text), "%.*f %s", decimals, value, *units);
	return figure;
}

struct figure figure_duration(uint64_t ns)
{
	return scaled((double)ns, 1000, (const char *[]){ "ns", "us", "ms", "s", NULL });
}

struct figure figure_bytes(uint64_t bytes)
{
	return scaled((double)bytes, 1024,
		      (const char *[]){ "B", "KiB", "MiB", "GiB", "TiB", NULL });
}

struct figure figure_count(uint64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count), used = 0;
	struct figure figure = {};

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			figure.text[used++] = ',';
		figure.text[used++] = digits[i];
	}
	return figure;
}

struct figure figure_percent(double part, double whole)
{
	struct figure figure = { "-" };

	if (whole > 0)
		snprintf(figure.text, sizeof(figure.text), "%.1f%%", 100 * part / whole);
	return figure;
}
