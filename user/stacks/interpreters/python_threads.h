/* Reads CPython's threads and frames from outside. bpf/python_frames.h does so from within. */
#pragma once

#include "arch/references.h"
#include "stacks/interpreters/interpreter.h"

/* These are hooks of struct interpreter. */
void python_threads_list(struct script_reader *reader);
enum unwind_result python_threads_read_frames(struct script_reader *reader,
					      const struct script_thread *thread,
					      script_frame_vec *frames);
void python_threads_list_tasks(struct script_reader *reader, const struct script_thread *thread,
			       script_task_vec *tasks);

/* The addresses of the process's interpreters, the newest first. The caller frees it. */
address_vec python_interpreters(const struct script_reader *reader);
