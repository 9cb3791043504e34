#include "report/json_document.h"

bool has_section(struct document *document, const char *key, const char *source)
{
	if (!profile_measured(document->profile, source))
		json_put(&document->stream, key, cJSON_CreateNull());
	return profile_measured(document->profile, source);
}

cJSON *status_of(const struct document *document, const char *source)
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
