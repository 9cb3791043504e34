/* A profile as a document, and what several topics put in the same way. */
#pragma once

#include "analysis/labels.h"
#include "analysis/tables/put.h"
#include "analysis/topics/topic.h"

/* title may be NULL. The profile must outlast the document. */
void describe_profile(struct document *document, const struct profile *profile, const char *title);

static inline const struct profile *profile_of(const struct field *field)
{
	return field->document->profile;
}

static inline enum status status_of(const struct field *field, enum source_id source)
{
	return profile_source(profile_of(field), source)->status;
}

/*
 * Gives the field the source's status. If the source measured nothing, the field becomes null, with
 * the source's reason, and NULL is returned.
 */
struct field *measured_by(enum source_id source, struct field *field);
/* The same for a new group, which begins with its `status`. */
struct field *put_measured(struct field *parent, const char *key, enum source_id source);

/* Null if the profile leaves that process out. */
void put_pid(struct field *row, uint64_t process);
/* A row for each reading of that quantity. */
struct field *put_readings(struct field *parent, const char *key, enum quantity quantity,
			   row_filler *fill);
/* The row_filler of a struct place_time. */
void fill_place(struct field *row, const void *item);
/* calls, errors, total_ns and max_ns; and then bytes too. */
void put_calls(struct field *row, const struct call_sum *sum);
void put_sized_calls(struct field *row, const struct call_sum *sum);
/* Of what the operator and its callees launched. Null without --device-time. */
void put_operator_device_ns(struct field *row, uint32_t name);
/* name and class, and for views `layer`. */
void put_layer_names(struct field *row, const struct layer *layer);
/* flops, bytes, and the rate of each. */
void put_work(struct field *row, const struct call_sums *sums);

#define WORK_COLUMNS                                                                         \
	{ "gflops_per_s", "GFLOP/s" }, { "gb_per_s", "GB/s" }, { "flops", "FLOPs", DETAIL }, \
	{                                                                                    \
		"bytes", "Bytes", DETAIL                                                     \
	}
