#include "analysis/devices/readings.h"

#include <math.h>

void readings_add(struct readings *readings, const struct record *record)
{
	uint64_t key[] = { record->reading.quantity, record->reading.subject };
	struct reading *reading = table_get(&readings->by_key, &key, struct reading);

	reading->quantity = MIN(key[0], INT32_MAX);
	reading->subject = key[1];
	reading->total += record->reading.value;
	reading->most = MAX(reading->most, record->reading.value);
	reading->count++;
	reading->measured_ns += record->reading.measured_ns;
}

const struct reading *readings_find(const struct readings *readings, enum quantity quantity,
				    uint32_t subject)
{
	return table_find(&readings->by_key, (&(uint64_t[]){ quantity, subject }));
}

const struct reading *readings_named(const struct readings *readings,
				     const struct dictionary *dictionary, enum quantity quantity,
				     const char *subject)
{
	table_for_each(const struct reading, reading, &readings->by_key) {
		if (reading->quantity == quantity &&
		    strcmp(dictionary_string(dictionary, reading->subject), subject) == 0)
			return reading;
	}
	return NULL;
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
