/*
 * Loops that are too long for the verifier to follow turn by turn. bpf_loop() is made for them, but
 * came only with Linux 5.17. bpf_for_each_map_elem() over an array does the same from 5.13, so
 * that is used on every kernel.
 *
 * Verifiers before 6.7 follow only the first turn, and remove each branch that it cannot take. So a
 * value that decides a branch, and changes from turn to turn, must not start as a constant on the
 * stack. Keep it in a map, or use the turn's index.
 */
#pragma once

#include "maps.h"

#define LOOP_MAX_TURNS 4096

/* Its elements are never read. */
ARRAY_MAP(shared_turns, __u8, LOOP_MAX_TURNS);

/* Begins the definition of a loop's body. It has *index and the context, and returns 1 to stop. */
#define LOOP_BODY(name, context) \
	static long name(void *map, const __u32 *index, void *element, context)

/* The context must be on the stack. Returns the number of turns that were begun. */
#define loop_run(body, context) bpf_for_each_map_elem(&shared_turns, body, context, 0)
