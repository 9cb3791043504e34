#include "report/json_document.h"

#include "report/layouts.h"

bool has_section(struct document *document, const char *key, enum source_id source)
{
	if (!profile_measured(document->profile, source))
		json_put(&document->stream, key, cJSON_CreateNull());
	return profile_measured(document->profile, source);
}

cJSON *status_of(const struct document *document, enum source_id source)
{
	return json_text(status_name(profile_source(document->profile, source)->status));
}

cJSON *frame_of(const struct document *document, const struct frame *frame)
{
	return JSON_OBJECT({ "function", string(document, frame->function) },
			   { "module", string(document, frame->module) },
			   { "file", string(document, frame->file) },
			   { "line", json_count_if(frame->line, frame->line) });
}

static const char *frame_text(const struct document *document, uint32_t id)
{
	const struct frame *frame = &document->profile->dictionary.frames.items[id];

	if (!document->frame_texts[id]) {
		cJSON *object = frame_of(document, frame);

		document->frame_texts[id] = cJSON_PrintUnformatted(object);
		cJSON_Delete(object);
	}
	return document->frame_texts[id];
}

cJSON *stack_of(const struct document *document, uint32_t stack)
{
	const struct dictionary *dictionary = &document->profile->dictionary;
	cJSON *frames = cJSON_CreateArray();

	for (; stack; stack = dictionary_caller(dictionary, stack))
		cJSON_AddItemToArray(
			frames, cJSON_CreateRaw(frame_text(document,
							   dictionary->stacks.items[stack].frame)));
	return frames;
}

cJSON *pid_of(const struct document *document, uint64_t process)
{
	const struct process_summary *summary =
		table_find(&document->profile->tasks.processes_by_id, &process);

	return summary ? json_count(summary->pid) : cJSON_CreateNull();
}

void json_write_sheet(struct json_stream *stream, const struct sheet *sheet)
{
	json_open_array(stream, sheet->kind->name);
	for (size_t row = 0; row < sheet->stacks.count; row++) {
		cJSON *object = cJSON_CreateObject();

		for (size_t i = 0; i < sheet->width; i++) {
			const struct column *column = &sheet->kind->columns[i];
			const struct cell *cell = &sheet_row(sheet, row)[i];

			JSON_EXTEND(object, { column->key,
					      column->unit == UNIT_TEXT
						      ? json_text(cell->text)
						      : json_real(column->unit >= UNIT_SHARE
									  ? cell->number
									  : round(cell->number)) });
		}
		json_put(stream, NULL, object);
	}
	json_close(stream);
}
