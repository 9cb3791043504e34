/* What the parts of the JSON report share. Its keys are an interface: only add. */
#pragma once

#include "report/json_stream.h"
#include "report/report.h"

struct document {
	struct json_stream stream;
	const struct profile *profile;
	const struct report_options *options;
	char **frame_texts; /* by frame, as deep stacks repeat them thousands of times */
};

static inline cJSON *string(const struct document *document, uint32_t id)
{
	return json_text(profile_string(document->profile, id));
}

static inline size_t rows(const struct document *document, size_t available)
{
	return report_rows(document->options, available, SIZE_MAX);
}

/* Writes a vec as an array, with as many rows as were asked for. row is an expression of item. */
#define WRITE_ROWS(document, key, item, list, row)                              \
	({                                                                      \
		json_open_array(&(document)->stream, key);                      \
		for (size_t i_ = 0; i_ < rows(document, (list)->count); i_++) { \
			__auto_type(item) = &(list)->items[i_];                 \
			json_put(&(document)->stream, NULL, row);               \
		}                                                               \
		json_close(&(document)->stream);                                \
	})

/* The same for the readings of one quantity, each of which is `reading`. */
#define WRITE_READINGS(document, key, wanted, row)                        \
	({                                                                \
		json_open_array(&(document)->stream, key);                \
		table_for_each(const struct reading, reading,             \
			       &(document)->profile->readings.by_key) {   \
			if (reading->quantity == (wanted))                \
				json_put(&(document)->stream, NULL, row); \
		}                                                         \
		json_close(&(document)->stream);                          \
	})

static inline cJSON *total_of(const struct reading *reading)
{
	return reading ? json_count(reading->total) : cJSON_CreateNull();
}

/* Writes null instead if the source measured nothing. */
bool has_section(struct document *document, const char *key, enum source_id source);
cJSON *status_of(const struct document *document, enum source_id source);
cJSON *frame_of(const struct document *document, const struct frame *frame);
cJSON *stack_of(const struct document *document, uint32_t stack);
cJSON *pid_of(const struct document *document, uint64_t process);

void json_write_places(struct document *document, const char *key, const place_time_vec *places);
void json_write_operators(struct document *document);
void json_write_memory(struct document *document);
void json_write_waits(struct document *document);
void json_write_io(struct document *document);
void json_write_gpu(struct document *document);
void json_write_readings(struct document *document);
void json_write_findings(struct document *document);
