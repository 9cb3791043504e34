/* The recorder's side of include/device_ring.h. It needs no BPF. */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "device_ring.h"

/* Zeroed, it has no ring. */
struct ring_reader {
	struct device_ring *ring;
	int fd;
	uint32_t request; /* the last that it made */
	uint64_t tail;
	uint64_t dropped_before;
	vec(char) text; /* of a name that has not ended yet */
};

/*
 * Takes the process's ring, until the cleanup. Fails with -ENOENT if it has none, with -ECHILD if
 * it has only its parent's, and with -EBUSY if another recorder has it.
 */
int ring_reader_open(struct ring_reader *reader, pid_t pid);
void ring_reader_cleanup(struct ring_reader *reader);

/* Asks the library to start or to stop, and does not wait. */
void ring_reader_ask(struct ring_reader *reader, bool is_wanted);
/* Returns false until the library has done that. Its answer is then the ring's `state`. */
bool ring_reader_has_answer(const struct ring_reader *reader);

/* For a SLOT_NAME, `text` is the whole name. The slot is a copy. */
typedef void slot_visitor(void *context, const struct device_slot *slot, const char *text);

/* Visits the slots that have been filled, at most a ring of them. */
void ring_reader_drain(struct ring_reader *reader, slot_visitor *visit, void *context);
uint64_t ring_reader_dropped(const struct ring_reader *reader);
