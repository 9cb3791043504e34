/* The kinds of map that the programs use. Where the recorder sets the size, it is given as 1. */
#pragma once

#include "kernel.h"

#define MAP(name, kind, flags, key_type, value_type, entries) \
	struct {                                              \
		__uint(type, BPF_MAP_TYPE_##kind);            \
		__uint(map_flags, flags);                     \
		__uint(max_entries, entries);                 \
		__type(key, key_type);                        \
		__type(value, value_type);                    \
	} name SEC(".maps")

#define ARRAY_MAP(name, value, entries) MAP(name, ARRAY, 0, __u32, value, entries)
#define HASH_MAP(name, key, value, entries) MAP(name, HASH, 0, key, value, entries)
/* It takes memory only as it fills, on kernels where every kind of program may allocate. */
#define GROWING_MAP(name, key, value, entries) \
	MAP(name, HASH, BPF_F_NO_PREALLOC, key, value, entries)
/* Once it is full, each new entry pushes out one that has long been unused. */
#define LRU_MAP(name, key, value, entries) MAP(name, LRU_HASH, 0, key, value, entries)
/*
 * Recent kernels allocate a thread's value, and their own header, from a slab of at most 8 KiB.
 * They accept a map of larger values, and then fail to make any.
 */
#define MAX_THREAD_VALUE_BYTES (8192 - 256)
/* A value for each thread, which goes when the thread does. */
#define THREAD_MAP(name, value)                                                                \
	_Static_assert(sizeof(value) <= MAX_THREAD_VALUE_BYTES, "too large for task storage"); \
	MAP(name, TASK_STORAGE, BPF_F_NO_PREALLOC, int, value, 0)
