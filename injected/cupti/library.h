/*
 * The library of --device-time, which CUDA's driver loads as it starts. control.c starts and stops
 * CUPTI as recorders come and go, calls.c sees the host's calls, activities.c the GPU's work, and
 * ring.c passes both on. No thread of the target ever waits for the recorder, once CUDA is up.
 */
#pragma once

#include <stdbool.h>
#include <time.h>

#include "abi.h"
#include "device_ring.h"

#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* CUPTI's callbacks for buffers have no context to keep these in. */
extern struct cupti cupti;
extern struct device_ring *ring; /* NULL in a fork's child, which does not inherit it */
/* A kernel has been launched since CUPTI last gave a buffer back. */
extern atomic_bool awaits_buffer;

static inline uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* Makes `ring`. Returns its descriptor, or -1. */
int ring_create(void);
/* Each drops and counts what finds the ring full. */
void ring_put(const struct device_slot *slot);
bool ring_put_name(uint16_t name, const char *text);

/* Enables the callbacks of the calls that launch, copy and wait. */
void calls_enable(void *subscriber);
cupti_callback calls_on_callback;

/* Forgets which names and devices have been told of, for a new recorder. */
void activities_reset(void);
/* Tells of each GPU that has been seen at work. It calls CUDA, so it is not for a callback. */
void activities_describe_devices(void);
cupti_request activities_on_request;
cupti_completion activities_on_completion;
