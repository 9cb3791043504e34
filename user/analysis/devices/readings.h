/* What was read from counters: energy, stalls, throttling, and the hardware's own counts. */
#pragma once

#include "analysis/recordings/origin.h"
#include "capture/dictionary.h"
#include "capture/records.h"

/* Hosts are never summed, as each has its own devices, cgroups and stalls. */
struct reading {
	enum quantity quantity;
	uint32_t subject;
	uint32_t name; /* the subject, after its host if there are several; set by readings_finish()
			*/
	const struct origin *origin; /* the recording that read it last */
	uint64_t total;		     /* of a level, the sum of its readings */
	uint64_t most;
	uint64_t count;
	uint64_t measured_ns;
	uint64_t last_ns; /* when it was last read */
};

struct readings {
	struct table by_key; /* in the order first read */
};

/* The origin must stay in place from here on. */
void readings_add(struct readings *readings, const struct record *record,
		  const struct origin *origin);
void readings_finish(struct readings *readings, struct dictionary *dictionary,
		     bool has_several_hosts);
void readings_cleanup(struct readings *readings);

/* Another quantity of the same subject in the same place, or NULL if it was never read. */
const struct reading *readings_beside(const struct readings *readings,
				      const struct reading *reading, enum quantity quantity);

typedef vec(const struct reading *) reading_vec;

/* One for each host that has it, or of stalls one for each cgroup. The caller frees the list. */
reading_vec readings_named(const struct readings *readings, const struct dictionary *dictionary,
			   enum quantity quantity, const char *subject);
/* The one with the greatest total. */
const struct reading *readings_greatest(const struct readings *readings, enum quantity quantity);

/* Each is NAN for NULL. */
double reading_per_ns(const struct reading *reading);
double reading_mean(const struct reading *reading);
