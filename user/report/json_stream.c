#include "report/json_stream.h"

static void new_line(const struct json_stream *stream)
{
	fprintf(stream->out, "\n%*s", (int)stream->closers.count, "");
}

static void begin_member(struct json_stream *stream, const char *key)
{
	if (stream->has_member)
		fputc(',', stream->out);
	if (stream->closers.count)
		new_line(stream);
	if (key)
		fprintf(stream->out, "\"%s\": ", key);
	stream->has_member = true;
}

static void open_container(struct json_stream *stream, const char *key, const char *brackets)
{
	begin_member(stream, key);
	fputc(brackets[0], stream->out);
	vec_push(&stream->closers, brackets[1]);
	stream->has_member = false;
}

void json_open_object(struct json_stream *stream, const char *key)
{
	open_container(stream, key, "{}");
}

void json_open_array(struct json_stream *stream, const char *key)
{
	open_container(stream, key, "[]");
}

void json_close(struct json_stream *stream)
{
	char closer = stream->closers.items[--stream->closers.count];

	if (stream->has_member)
		new_line(stream);
	fputc(closer, stream->out);
	stream->has_member = true;
	if (!stream->closers.count) {
		fputc('\n', stream->out);
		vec_free(&stream->closers);
	}
}

void json_put(struct json_stream *stream, const char *key, cJSON *value)
{
	scoped(memory) char *text = cJSON_PrintUnformatted(value);

	begin_member(stream, key);
	fputs(text, stream->out);
	cJSON_Delete(value);
}

cJSON *json_count(uint64_t count)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%lu", count);
	return cJSON_CreateRaw(digits);
}

cJSON *json_count_if(bool is_known, uint64_t count)
{
	return is_known ? json_count(count) : cJSON_CreateNull();
}

cJSON *json_text(const char *text)
{
	return *text ? cJSON_CreateStringReference(text) : cJSON_CreateNull();
}

cJSON *json_extend(cJSON *object, const struct json_member *members)
{

	for (; members->key; members++)
		cJSON_AddItemToObjectCS(object, members->key, members->value);
	return object;
}
