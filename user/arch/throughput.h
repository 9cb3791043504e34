/* Loops that keep a core's arithmetic units, or its path to memory, as busy as they can be. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns how many single-precision operations it did, with the widest vectors that the CPU has. */
uint64_t throughput_compute(void);
/* Each returns the bytes that it read and wrote. The memory is whole pages. */
uint64_t throughput_read(const void *memory, size_t size_bytes);
uint64_t throughput_update(void *memory, size_t size_bytes);
