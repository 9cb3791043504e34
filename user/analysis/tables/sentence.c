#include "analysis/tables/sentence.h"

#include "analysis/quality.h"
#include "base/shorten.h"

#define NAME_COLUMNS 76

struct phrase {
	char *text;
	enum status status;
	bool lacks_field;
	bool is_singular;
};

static void append(struct phrase *phrase, char *text)
{
	phrase->text = reconcat(phrase->text, phrase->text, text, NULL);
	free(text);
}

/* NOLINTBEGIN(misc-no-recursion): as deep as our own templates nest */
static char *join_rows(const struct field *list, enum status *status)
{
	char *joined = xstrdup("");

	field_for_each(row, list) {
		scoped(memory) char *part = row->audience == FOR_SUMMARY
						    ? sentence_fill(row, row->sentence, status)
						    : NULL;

		if (part)
			joined = reconcat(joined, joined, *joined ? ", " : "", part, NULL);
	}
	return joined;
}

/* It is empty for what is unknown. */
static char *word_field(struct phrase *phrase, const struct field *field, size_t max_columns)
{
	scoped(memory) char *text = NULL;

	if (!field || field->is_null)
		return xstrdup("");
	if (field->unit == UNIT_LIST)
		return join_rows(field, &phrase->status);
	if (field->unit == UNIT_TEXT) {
		text = field_text(field);
		return text_shorten(text, max_columns);
	}
	if (unit_is_figure(field->unit))
		phrase->status = MAX(phrase->status, field->status);
	phrase->is_singular = roundl(field->number) == 1;
	return xstrdup(figure_of((double)field->number, field->unit).text);
}

/* at is just past the opening brace. */
static void append_braces(struct phrase *phrase, const struct field *scope, const char *at)
{
	size_t length = strcspn(at, ":}");
	scoped(memory) char *path = xstrndup(at, length);
	char *words;

	if (*path == '/') {
		append(phrase, xstrdup(phrase->is_singular ? "" : path + 1));
		return;
	}
	words = word_field(phrase, field_find(scope, path),
			   at[length] == ':' ? strtoul(at + length + 1, NULL, 10) : NAME_COLUMNS);
	phrase->lacks_field |= !*words;
	append(phrase, words);
}

/* Words the template up to its end, or past the closing bracket, and moves *at there. */
static struct phrase fill_part(const struct field *scope, const char **at)
{
	struct phrase phrase = { xstrdup("") }, inner;

	while (**at) {
		size_t length = strcspn(*at, "{[]");
		char mark = (*at)[length];

		append(&phrase, xstrndup(*at, length));
		*at += mark ? length + 1 : length;
		if (mark == ']')
			break;
		if (mark == '{') {
			append_braces(&phrase, scope, *at);
			*at = strchr(*at, '}') + 1;
		} else if (mark == '[') {
			inner = fill_part(scope, at);
			if (inner.lacks_field)
				*inner.text = '\0';
			else
				phrase.status = MAX(phrase.status, inner.status);
			append(&phrase, inner.text);
		}
	}
	return phrase;
}

char *sentence_fill(const struct field *scope, const char *template, enum status *status)
{
	struct phrase phrase = fill_part(scope, &template);

	if (phrase.lacks_field || !*phrase.text) {
		free(phrase.text);
		return NULL;
	}
	*status = MAX(*status, phrase.status);
	return phrase.text;
}
/* NOLINTEND(misc-no-recursion) */

char *sentence_of_row(const struct field *row, const char *template)
{
	enum status status = STATUS_EXACT;
	scoped(memory) char *text = sentence_fill(row, row->sentence ?: template, &status);
	int first_line = text ? (int)strcspn(text, "\n") : 0;

	if (!text)
		return NULL;
	if (status == STATUS_EXACT)
		return xstrdup(text);
	return string_printf("%.*s (%s)%s", first_line, text, status_name(status),
			     text + first_line);
}
