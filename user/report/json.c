/* A document's tree as JSON. Each row of a list is one line. docs/json-format.md has the keys. */
#include <cjson/cJSON.h>

#include "analysis/tables/put.h"
#include "report/report.h"

#define WITHIN_LINE (-1)

struct writer {
	FILE *out;
	size_t max_rows;
	char **frame_texts; /* by frame, as deep stacks repeat them thousands of times */
};

static void write_field(struct writer *writer, const struct field *field, int depth);

static void write_value(FILE *out, cJSON value)
{
	scoped(memory) char *text = cJSON_PrintUnformatted(&value);

	fputs_unlocked(text, out);
}

static void write_text(FILE *out, const char *text)
{
	write_value(out, (cJSON){ .type = cJSON_String, .valuestring = (char *)text });
}

/* NOLINTBEGIN(misc-no-recursion): fields nest only as the topics put them */
static const char *frame_text(struct writer *writer, const struct field *stack, uint32_t frame)
{
	if (!writer->frame_texts[frame]) {
		struct field *group = field_new(stack, NULL, UNIT_GROUP);
		size_t size_bytes;
		scoped(file) FILE *out = open_memstream(&writer->frame_texts[frame], &size_bytes);

		put_frame_members(group, &stack->document->dictionary->frames.items[frame]);
		write_field(&(struct writer){ out }, group, WITHIN_LINE);
	}
	return writer->frame_texts[frame];
}

static void write_stack(struct writer *writer, const struct field *field)
{
	const struct dictionary *dictionary = field->document->dictionary;

	fputc_unlocked('[', writer->out);
	for (uint32_t stack = (uint32_t)field->number; stack;) {
		fputs_unlocked(frame_text(writer, field, dictionary->stacks.items[stack].frame),
			       writer->out);
		stack = dictionary_caller(dictionary, stack);
		fputs_unlocked(stack ? "," : "", writer->out);
	}
	fputc_unlocked(']', writer->out);
}

/* Only the keys of the session's properties come from a capture, and those are not in rows. */
static void write_key(FILE *out, const char *key, int depth)
{
	if (depth == WITHIN_LINE) {
		fputc_unlocked('"', out);
		fputs_unlocked(key, out);
		fputs_unlocked("\":", out);
	} else {
		write_text(out, key);
		fputs(": ", out);
	}
}

static void write_members(struct writer *writer, const struct field *parent, int depth)
{
	bool is_group = parent->unit == UNIT_GROUP, has_lines = depth != WITHIN_LINE;
	size_t written = 0;

	fputc_unlocked(is_group ? '{' : '[', writer->out);
	field_for_each(member, parent) {
		if (parent->is_ranked && written == writer->max_rows)
			break;
		if (member->skips_json)
			continue;
		fputs_unlocked(written++ ? "," : "", writer->out);
		if (has_lines)
			fprintf(writer->out, "\n%*s", depth + 1, "");
		if (is_group)
			write_key(writer->out, member->key, depth);
		write_field(writer, member, is_group && has_lines ? depth + 1 : WITHIN_LINE);
	}
	if (has_lines && written)
		fprintf(writer->out, "\n%*s", depth, "");
	fputc_unlocked(is_group ? '}' : ']', writer->out);
}

static void write_field(struct writer *writer, const struct field *field, int depth)
{
	if (field->is_null)
		fputs_unlocked("null", writer->out);
	else if (field->unit == UNIT_TEXT)
		write_text(writer->out, field->text);
	else if (unit_is_whole(field->unit))
		report_write_whole(writer->out, field->number);
	else if (field->unit == UNIT_FLAG)
		fputs_unlocked(field->number ? "true" : "false", writer->out);
	else if (field->unit == UNIT_STACK)
		write_stack(writer, field);
	else if (field->unit == UNIT_GROUP || field->unit == UNIT_LIST)
		write_members(writer, field, depth);
	else
		write_value(writer->out,
			    (cJSON){ .type = cJSON_Number, .valuedouble = (double)field->number });
}
/* NOLINTEND(misc-no-recursion) */

static int write_json(FILE *out, const struct document *document,
		      const struct report_options *options, struct error *err)
{
	size_t frames = document->dictionary ? document->dictionary->frames.count : 0;
	struct writer writer = { out, options->top ?: SIZE_MAX, xcalloc(frames, sizeof(char *)) };

	write_field(&writer, document->root, 0);
	fputc('\n', out);
	for (size_t i = 0; i < frames; i++)
		free(writer.frame_texts[i]);
	free(writer.frame_texts);
	return 0;
}

const struct report_format json_format = { "json", ".json", write_json };
