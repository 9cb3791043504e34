/* Short ways to build cJSON's values. */
#pragma once

#include <cjson/cJSON.h>

#include "base/util.h"

static inline void json_cleanup(cJSON **value)
{
	cJSON_Delete(*value);
}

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
