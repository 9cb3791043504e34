/* CPU samples, summed by stack and by function. */
#pragma once

#include "capture/dictionary.h"
#include "capture/records.h"

struct weighted_stack {
	uint32_t stack;
	bool is_spinning;
	uint64_t weight;
};

typedef vec(struct weighted_stack) weighted_stack_vec;

struct place_time {
	struct frame place; /* a function, or a line of one */
	uint64_t self_ns;
	uint64_t total_ns;
	uint64_t spinning_ns;		/* of its self time */
	struct weighted_stack heaviest; /* of the stacks in its self time */
	/* The last stack in total_ns, which a recursive function joins only once. */
	uint32_t counted_for;
};

typedef vec(struct place_time) place_time_vec;

struct cpu_profile {
	uint64_t samples;
	uint64_t complete_samples;
	uint64_t truncated_samples;
	uint64_t sampled_ns;
	uint64_t spinning_ns;		    /* of that, in barriers */
	weighted_stack_vec spinning_stacks; /* by weight */
	weighted_stack_vec stacks;
	place_time_vec functions;    /* by self time */
	place_time_vec python_lines; /* likewise; a line's self time includes the native code that
					it calls */
	struct table tallies;	     /* by stack */
};

int weighted_stack_compare(const void *left, const void *right);

void cpu_profile_add(struct cpu_profile *cpu, const struct record *record);
void cpu_profile_finish(struct cpu_profile *cpu, const struct dictionary *dictionary);
place_time_vec cpu_sum_functions(const weighted_stack_vec *stacks,
				 const struct dictionary *dictionary);
void cpu_profile_cleanup(struct cpu_profile *cpu);
