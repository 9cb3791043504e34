#include "report/json_value.h"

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
