/* What a thread is doing, as the scheduler sees it. The numbers are part of the capture format. */
#pragma once

enum thread_state {
	THREAD_RUNNING,
	THREAD_RUNNABLE,
	THREAD_BLOCKED,
	THREAD_STOPPED, /* by a signal or a tracer, opscope's launcher included */
	THREAD_STATES,
};
