/* The names that a Python program has given its threads. */
#pragma once

#include "objects/reader.h"

struct thread_name {
	uint32_t tid; /* in our own pid namespace */
	char *name;
};

typedef vec(struct thread_name) thread_name_vec;

/* Those of threading.Thread, in the main interpreter. */
thread_name_vec thread_names_read(pid_t pid, const struct cpython *python, uint64_t load_bias);
void thread_names_cleanup(thread_name_vec *names);
