#include "analysis/devices/readings.h"

#include <math.h>

#include "base/text.h"

/* Each host numbers its own devices, so equal subjects on two hosts are two devices. */
static bool is_of_device(uint64_t quantity)
{
	return quantity == QUANTITY_CPU_MICROJOULES || quantity == QUANTITY_GPU_MICROJOULES ||
	       quantity == QUANTITY_GPU_BUSY_PERCENT || quantity == QUANTITY_GPU_USED_BYTES ||
	       quantity == QUANTITY_ENGINE_BUSY_NS;
}

void readings_add(struct readings *readings, const struct record *record, uint32_t host)
{
	uint64_t key[] = { record->reading.quantity, record->reading.subject };
	uint64_t host_key[] = { key[0], key[1], host };
	struct reading *reading = is_of_device(key[0])
					  ? table_get(&readings->by_host, &host_key, struct reading)
					  : table_get(&readings->by_key, &key, struct reading);

	reading->quantity = MIN(key[0], INT32_MAX);
	reading->subject = key[1];
	reading->total += record->reading.value;
	reading->most = MAX(reading->most, record->reading.value);
	reading->count++;
	reading->measured_ns += record->reading.measured_ns;
}

void readings_finish(struct readings *readings, struct dictionary *dictionary,
		     bool has_several_hosts)
{
	table_for_each(struct reading, reading, &readings->by_host) {
		const uint64_t *host_key = table_key(reading);
		uint64_t key[] = { host_key[0], host_key[1] };

		if (has_several_hosts && host_key[2]) {
			scoped(memory) char *name =
				concat(dictionary_string(dictionary, host_key[2]), " ",
				       dictionary_string(dictionary, reading->subject), NULL);

			key[1] = reading->subject = dictionary_add_string(dictionary, name);
		}
		*table_get(&readings->by_key, &key, struct reading) = *reading;
	}
	table_clear(&readings->by_host);
}

void readings_cleanup(struct readings *readings)
{
	table_clear(&readings->by_key);
	table_clear(&readings->by_host);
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
