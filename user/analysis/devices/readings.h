/* What was read from counters: energy, stalls, throttling, and the hardware's own counts. */
#pragma once

#include "capture/dictionary.h"
#include "capture/records.h"

struct reading {
	enum quantity quantity;
	uint32_t subject;
	uint64_t total; /* of a level, the sum of its readings */
	uint64_t most;
	uint64_t count;
	uint64_t measured_ns;
};

struct readings {
	struct table by_key;  /* in the order first read */
	struct table by_host; /* those of devices, until readings_finish() moves them to by_key */
};

void readings_add(struct readings *readings, const struct record *record, uint32_t host);
/* With several hosts, the subject of a device's reading begins with its host's name. */
void readings_finish(struct readings *readings, struct dictionary *dictionary,
		     bool has_several_hosts);
void readings_cleanup(struct readings *readings);

/* NULL if it was never read. */
const struct reading *readings_find(const struct readings *readings, enum quantity quantity,
				    uint32_t subject);
const struct reading *readings_named(const struct readings *readings,
				     const struct dictionary *dictionary, enum quantity quantity,
				     const char *subject);
/* The one with the greatest total. */
const struct reading *readings_greatest(const struct readings *readings, enum quantity quantity);

/* Each is NAN for NULL. */
double reading_per_ns(const struct reading *reading);
double reading_mean(const struct reading *reading);
