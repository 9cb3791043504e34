#include "analysis/devices/readings.h"

#include <math.h>

#include "base/text.h"

struct reading_key {
	uint64_t quantity;
	uint64_t subject;
	uint32_t host;
	uint32_t pressure_of; /* for stalls, whose subject names only the resource */
};

static struct reading_key key_of(uint64_t quantity, uint64_t subject, const struct origin *origin)
{
	bool is_stall =
		quantity == QUANTITY_SOME_STALLED_NS || quantity == QUANTITY_FULL_STALLED_NS;

	return (struct reading_key){ quantity, subject, origin->host,
				     is_stall ? origin->pressure_of : 0 };
}

/*
 * Two recordings of one host read the same counters, but for those of their own targets. A time
 * that both have read counts once.
 */
static bool is_read_already(const struct reading *reading, const struct record *record,
			    const struct origin *origin)
{
	return reading->origin && reading->origin != origin &&
	       reading->quantity != QUANTITY_COUNT &&
	       reading->quantity != QUANTITY_ENGINE_BUSY_NS &&
	       record->time_ns < reading->last_ns + record->reading.measured_ns;
}

void readings_add(struct readings *readings, const struct record *record,
		  const struct origin *origin)
{
	struct reading_key key = key_of(record->reading.quantity, record->reading.subject, origin);
	struct reading *reading = table_get(&readings->by_key, &key, struct reading);

	if (is_read_already(reading, record, origin))
		return;
	reading->quantity = MIN(key.quantity, INT32_MAX);
	reading->subject = key.subject;
	reading->origin = origin;
	reading->total += record->reading.value;
	reading->most = MAX(reading->most, record->reading.value);
	reading->count++;
	reading->measured_ns += record->reading.measured_ns;
	reading->last_ns = record->time_ns;
}

void readings_finish(struct readings *readings, struct dictionary *dictionary,
		     bool has_several_hosts)
{
	table_for_each(struct reading, reading, &readings->by_key) {
		reading->name = reading->subject;
		if (has_several_hosts && reading->origin->host) {
			scoped(memory) char *name =
				concat(dictionary_string(dictionary, reading->origin->host), " ",
				       dictionary_string(dictionary, reading->subject), NULL);

			reading->name = dictionary_add_string(dictionary, name);
		}
	}
}

void readings_cleanup(struct readings *readings)
{
	table_clear(&readings->by_key);
}

const struct reading *readings_beside(const struct readings *readings,
				      const struct reading *reading, enum quantity quantity)
{
	struct reading_key key = key_of(quantity, reading->subject, reading->origin);

	return table_find(&readings->by_key, &key);
}

reading_vec readings_named(const struct readings *readings, const struct dictionary *dictionary,
			   enum quantity quantity, const char *subject)
{
	reading_vec found = {};

	table_for_each(const struct reading, reading, &readings->by_key) {
		if (reading->quantity == quantity &&
		    strcmp(dictionary_string(dictionary, reading->subject), subject) == 0)
			vec_push(&found, reading);
	}
	return found;
}

const struct reading *readings_greatest(const struct readings *readings, enum quantity quantity)
{
	const struct reading *greatest = NULL;

	table_for_each(const struct reading, reading, &readings->by_key) {
		if (reading->quantity == quantity &&
		    (!greatest || reading->total > greatest->total))
			greatest = reading;
	}
	return greatest;
}

double reading_per_ns(const struct reading *reading)
{
	return reading && reading->measured_ns
		       ? (double)reading->total / (double)reading->measured_ns
		       : NAN;
}

double reading_mean(const struct reading *reading)
{
	return reading ? (double)reading->total / (double)reading->count : NAN;
}
