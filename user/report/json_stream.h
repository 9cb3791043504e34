/* Writes a JSON document a value at a time, since a whole report can be too large to build. */
#pragma once

#include <cjson/cJSON.h>

#include "base/vec.h"

struct json_stream {
	FILE *out;
	vec(char) closers;
	bool has_member;
};

static inline void json_cleanup(cJSON **value)
{
	cJSON_Delete(*value);
}

/* key is a plain name within an object, and NULL elsewhere. */
void json_open_object(struct json_stream *stream, const char *key);
void json_open_array(struct json_stream *stream, const char *key);
void json_close(struct json_stream *stream);

/* Writes value on one line, and deletes it. */
void json_put(struct json_stream *stream, const char *key, cJSON *value);

/* With every digit, which cJSON's doubles would not keep. */
cJSON *json_count(uint64_t count);
cJSON *json_count_if(bool is_known, uint64_t count);

/* What is not finite is null. */
static inline cJSON *json_real(double value)
{
	return cJSON_CreateNumber(value);
}

/* The empty string is null. The text must outlive the value. */
cJSON *json_text(const char *text);

/* JSON_OBJECT({ "calls", json_count(n) }, ...) */
struct json_member {
	const char *key;
	cJSON *value;
};

cJSON *json_extend(cJSON *object, const struct json_member *members);
#define JSON_EXTEND(object, ...) json_extend(object, (struct json_member[]){ __VA_ARGS__, {} })
#define JSON_OBJECT(...) JSON_EXTEND(cJSON_CreateObject(), __VA_ARGS__)
