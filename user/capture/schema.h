/* What capture/records.def says of each record and field, for code that handles any record. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "capture/records.h"

/* How long a record holds, and so what becomes of it when the agent rotates to a new capture. */
enum record_lifetime {
	/* A frame or a stack, with no time or process. Each capture defines those that it uses. */
	LIFETIME_DEFINITION,
	/* It tells of one event, or of one flush, and is not repeated. */
	LIFETIME_MOMENT,
	/* It holds until its process exits, or a record with the same key replaces it. Each new
	 * capture repeats it at time 0. */
	LIFETIME_UNTIL_REPLACED,
	/* Each new capture repeats it. A merge of consecutive captures takes the first one's. */
	LIFETIME_RECORDING,
	/* Rotation itself writes it. A merge of consecutive captures takes the first one's. */
	LIFETIME_PREAMBLE,
};

/* What a time range (--from, --to, and the last seconds in `top`) keeps of a record. */
enum record_range {
	RANGE_ALWAYS,
	RANGE_UNTIL_END, /* all of it, unless it comes after the range */
	RANGE_WITHIN,	 /* all of it, if its time is within the range */
	RANGE_CLIPPED,	 /* the part of its DURATION that is within the range */
	RANGE_SHARED,	 /* its DELTAs, by the share of their flush that is within the range */
	RANGE_NEVER,	 /* nothing, as it tells only of the whole recording */
};

enum field_kind {
	FIELD_NUMBER, /* stays as written */
	FIELD_LEVEL,  /* a gauge as it was at the record's time; stays as written */
	/* Ids in the dictionary, which the writer and the reader translate. */
	FIELD_STRING,
	FIELD_FRAME,
	FIELD_STACK,
	/* Unique only within a recording, so a merge renumbers it. 0 is none. */
	FIELD_ID,
	/* What has been added since the last flush. */
	FIELD_DELTA,
	/* A delta that a range never scales down, because rounding to 0 would hide something. */
	FIELD_WHOLE_DELTA,
	/* Counts from the recording's start. A capture after a rotation is read as if from 0. */
	FIELD_RUNNING_TOTAL,
	/* The least or greatest since the recording's start. For a part of it, 0 means unknown. */
	FIELD_EXTREME,
	/* Of something that ended at the record's time. */
	FIELD_DURATION,
	/* Of a block. A range leaves out the blocks that were allocated before it. */
	FIELD_AGE,
};

struct field_schema {
	enum field_kind kind;
	bool is_key;
};

struct record_schema {
	enum record_lifetime lifetime;
	enum record_range range;
	const struct field_schema *fields; /* shared by the types that share a member */
	size_t field_count;
};

/* By type, from RECORD_FRAME on. */
extern const struct record_schema record_schemas[RECORD_TYPES];

/* The record's next field of this kind after `previous`, which may be NULL. NULL after the last. */
static inline uint64_t *record_next_field(struct record *record, enum field_kind kind,
					  const uint64_t *previous)
{
	const struct record_schema *schema = &record_schemas[record->type];

	for (size_t i = previous ? previous - record->fields + 1 : 0; i < schema->field_count;
	     i++) {
		if (schema->fields[i].kind == kind)
			return &record->fields[i];
	}
	return NULL;
}

/* The record's first field of this kind, such as its FIELD_STACK. NULL if it has none. */
static inline uint64_t *record_field(struct record *record, enum field_kind kind)
{
	return record_next_field(record, kind, NULL);
}

#define record_for_each(field, record, kind)                           \
	for (uint64_t * (field) = record_field(record, kind); (field); \
	     (field) = record_next_field(record, kind, field))

#define RECORD_MAX_KEYS 4

/* Two lasting records with equal keys tell of the same thing, so the later replaces the earlier. */
struct record_key {
	const struct field_schema *member; /* so that an epoch's start replaces its stop */
	uint64_t process;
	uint64_t fields[RECORD_MAX_KEYS];
};

struct record_key record_key(const struct record *record);

/* Whether it still holds after its time, so that a later part of the recording needs it. */
bool record_is_lasting(const struct record *record);
/* Whether a capture that continues another has it only so that it can be read alone. */
bool record_is_preamble(const struct record *record);
