/* The CPU's own sampling of loads: how to ask for it, and what its answers mean. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "host/cpu_events.h"

#define PMU_DEVICES "/sys/bus/event_source/devices"

/*
 * Intel's mem-loads, or AMD's IBS, as the kernel lists them: one event, or one for each kind of
 * core of a hybrid CPU. Empty if there is none.
 */
cpu_event_vec pmu_find_load_events(const char *devices);

struct load_outcome {
	bool is_load; /* IBS samples every kind of instruction */
	bool missed_l1;
	bool missed_last_level;
	bool missed_tlb;
};

struct load_outcome pmu_decode_load(uint64_t data_source);
