/* The threads that are held, and their turns with the recorder, which serves them in order. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/vec.h"
#include "hold_maps.h"

enum hold_turn {
	TURN_UNWANTED,
	TURN_WANTED,
	TURN_BEGUN,
};

/* It belongs to its tracer thread. The recorder may read it from the turn's start to its end. */
struct held_thread {
	union hold_request request;
	pthread_t tracer;
	enum hold_turn turn;
	bool is_loading; /* none of the program's own code has run */
};

struct hold_queue {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	vec(struct held_thread *) threads;
	uint64_t turns_ended;
	_Atomic bool is_closing;
	_Atomic uint64_t held_ns; /* in which any thread was stopped */
	uint64_t counted_until_ns;
	int arrivals; /* an eventfd that counts the turns asked for */
};

/* Returns false if there is no descriptor left. Clean up even then. */
bool hold_queue_open(struct hold_queue *queue);

/* For tracers. */
void hold_queue_add(struct hold_queue *queue, struct held_thread *thread);
void hold_queue_remove(struct hold_queue *queue, struct held_thread *thread, uint64_t stopped_ns);
/* Waits while the recorder catches up. Returns false if it is too busy to, or is closing. */
bool hold_queue_await_turn(struct hold_queue *queue, struct held_thread *thread);

bool hold_queue_has_process(struct hold_queue *queue, pid_t pid);

/* For the recorder. Returns NULL if no thread waits. Otherwise, the turn must be ended. */
struct held_thread *hold_queue_begin_turn(struct hold_queue *queue);
void hold_queue_end_turn(struct hold_queue *queue, struct held_thread *thread);

/* Has every tracer let go, and waits for that. No thread may be added meanwhile. */
void hold_queue_cleanup(struct hold_queue *queue);
