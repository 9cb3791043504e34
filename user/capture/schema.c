#include "capture/schema.h"

#include <assert.h>

#include "base/util.h"
#include "thread_state.h"

#define RECORD(name, number, member, lifetime, range, meaning, ...) \
	static const struct field_schema member##_fields[] = { __VA_ARGS__ };
#define RECORD_LIKE(...)
#define FIELD(kind, name, meaning) { FIELD_##kind },
#define KEY(kind, name, meaning) { FIELD_##kind, .is_key = true },
#define FOUR(kind, name, meaning) \
	{ FIELD_##kind }, { FIELD_##kind }, { FIELD_##kind }, { FIELD_##kind },
#include "capture/records.def"

const struct record_schema record_schemas[RECORD_TYPES] = {
#define RECORD(name, number, member, lifetime, range, ...)                       \
	[RECORD_##name] = { LIFETIME_##lifetime, RANGE_##range, member##_fields, \
			    ARRAY_SIZE(member##_fields) },
#define RECORD_LIKE RECORD
#include "capture/records.def"
};

#define RECORD_LIKE(name, number, ...) \
	static_assert(RECORD_##name == (number), #name " is out of its place in the list");
#define RECORD(name, number, member, lifetime, range, meaning, ...)     \
	RECORD_LIKE(name, number)                                       \
	static_assert(ARRAY_SIZE(member##_fields) <= RECORD_MAX_FIELDS, \
		      #name ": too many fields");                       \
	static_assert(sizeof("" __VA_ARGS__) - 1 <= RECORD_MAX_KEYS, #name ": too many keys");
#define FIELD(...)
#define KEY(...) "k"
#define FOUR(...)
#include "capture/records.def"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the name of a member cannot have them */
#define TID_OFFSET(member) offsetof(struct record, member.tid)
#define TID_IS_FIRST(member) (TID_OFFSET(member) == offsetof(struct record, fields))
static_assert(TID_IS_FIRST(sample) && TID_IS_FIRST(state) && TID_IS_FIRST(block) &&
		      TID_IS_FIRST(span) && TID_IS_FIRST(collection) && TID_IS_FIRST(gpu_span) &&
		      TID_IS_FIRST(collective) && TID_IS_FIRST(collective_wait),
	      "see record_tid()");
static_assert(THREAD_STATES == 4, "RECORD_THREAD has room for the times of four states");

struct record_key record_key(const struct record *record)
{
	const struct record_schema *schema = &record_schemas[record->type];
	struct record_key key = { schema->fields, record->process };
	size_t count = 0;

	for (size_t i = 0; i < schema->field_count; i++) {
		if (schema->fields[i].is_key)
			key.fields[count++] = record->fields[i];
	}
	return key;
}

bool record_is_lasting(const struct record *record)
{
	enum record_lifetime lifetime = record_schemas[record->type].lifetime;

	return lifetime == LIFETIME_UNTIL_REPLACED || lifetime == LIFETIME_RECORDING;
}

bool record_is_preamble(const struct record *record)
{
	enum record_lifetime lifetime = record_schemas[record->type].lifetime;

	return lifetime == LIFETIME_PREAMBLE || lifetime == LIFETIME_RECORDING;
}
