/* Each process's resident memory: what it is made of, and whether it keeps growing. */
#pragma once

#include "base/trend.h"
#include "capture/records.h"
#include "runtimes/rules.h"

#define MIN_FRAGMENTED_BYTES (4 << 20)

struct footprint {
	uint64_t process;
	struct record fullest;	   /* the largest RECORD_LAYOUT, or of type 0 if there is none */
	struct record surveyed;	   /* the last that has the heap's part */
	struct record most_shared; /* the largest RECORD_SHARED_MEMORY */
	struct trend untouched;	   /* of its shared memory, which counts as its own in `trend` */
	struct trend mapped;	   /* the length of its mappings of that */
	uint64_t untouched_growth_bytes; /* its rise during `growth` */
	uint64_t most_free_bytes;	 /* of its heap, in any survey */
	uint64_t live_at_most_free_bytes;
	uint64_t reused_bytes; /* the most of that which a later survey found in use */
	uint64_t resident_bytes;
	uint64_t samples;
	uint64_t samples_since_survey;
	struct growth growth;
	uint64_t work_end_ns; /* when it began to exit, or the recording ended */
	struct trend trend;   /* since it last loaded code */
	struct trend repeats; /* of the bytes that another target counts */
};

struct footprints {
	struct marker phases;
	struct table by_process;
	vec(const struct footprint *) rows;    /* those with a layout, the fullest first */
	vec(const struct footprint *) sharers; /* those with shared memory, the most first */
	const struct footprint *fragmented;    /* the one with the largest heap that was surveyed */
};

void footprints_add(struct footprints *footprints, const struct record *record);
void footprints_finish(struct footprints *footprints, uint64_t end_ns);
void footprints_cleanup(struct footprints *footprints);

/* A process that has had no record has no growth, and no end to its work. */
const struct footprint *footprints_find(const struct footprints *footprints, uint64_t process);

static inline uint64_t layout_resident_bytes(const struct record *record)
{
	return record->layout.anonymous_bytes + record->layout.file_bytes +
	       record->layout.shared_bytes;
}

static inline uint64_t layout_heap_bytes(const struct record *record)
{
	return record->layout.heap_live_bytes + record->layout.heap_free_bytes;
}

static inline uint64_t layout_other_bytes(const struct record *record)
{
	uint64_t known_bytes = layout_heap_bytes(record) + record->layout.stack_bytes;

	return record->layout.anonymous_bytes - MIN(known_bytes, record->layout.anonymous_bytes);
}

/* NAN if it is unknown, or the heap is too small for it to matter. */
double footprints_fragmentation(const struct footprints *footprints);

/* Partial if the process did much of its work after the survey, as its heap may have changed. */
enum status footprints_fragmentation_status(const struct footprints *footprints);
