/* How well each source measured, and what that cost, over all of a profile's recordings. */
#pragma once

#include "capture/caveat.h"
#include "capture/dictionary.h"

struct source_quality {
	enum source_id id;
	enum status status;
	const char *reason; /* in words, or empty */
	uint64_t overhead_ns;
	uint64_t lost_events;
	const struct source_caveats
		*caveats;  /* those that `reason` words, or NULL if it is the analysis's own */
	bool lacks_wakers; /* the scheduler's source left out some of who woke whom */
};

struct quality {
	struct table sources; /* struct source_quality, by id, in the order of the capture */
	struct table caveats; /* struct source_caveats, by recording and source */
	uint64_t overhead_ns;
	uint64_t lost_events;
};

/* Takes the records about sources, and ignores the rest. Recordings are numbered from 0. */
void quality_add(struct quality *quality, const struct dictionary *dictionary, uint32_t recording,
		 size_t recordings, const struct record *record);

/* Gives each source its worst status in any recording, and words its reason. */
void quality_finish(struct quality *quality, size_t recordings);

/* A time range cut through totals that the kernel keeps, so they are only estimates. */
void quality_mark_prorated(struct quality *quality);

/* The capture ends before the kernel's totals were first written, so nothing is known. */
void quality_mark_unflushed(struct quality *quality);

void quality_cleanup(struct quality *quality);

/* A source that the capture does not mention is unavailable. */
const struct source_quality *quality_of(const struct quality *quality, enum source_id id);

static inline bool quality_mentions(const struct quality *quality, enum source_id id)
{
	return table_find(&quality->sources, &id);
}

/*
 * Whether a short report may give just its name and status: it is off, the program or the host had
 * nothing for it to measure, or it is an estimate by its nature.
 */
bool quality_is_routine(const struct source_quality *source);

/*
 * Its reason in two parts: the caveat with the worst status, and of those the first that has a
 * remedy; and the rest, which may be empty. The caller frees both.
 */
void quality_split_reason(const struct source_quality *source, char **chief, char **rest);

typedef typeof(((struct record *)0)->op_caveat) operator_caveat;

/* An operator's caveat in words, as a string of the dictionary. A zeroed one gives 0. */
uint32_t quality_word_operator_caveat(const operator_caveat *caveat, struct dictionary *dictionary);

const char *status_name(enum status status);
