#include "analysis/waits/wait_kind.h"

#include <fnmatch.h>

#include "analysis/stacks/places.h"

#define CONTENDS (1 << KIND_CONTENTION)
#define IDLES (1 << KIND_IDLE)

const struct mark_rule wait_kind_rules[] = {
	{ "*pthread_mutex_*lock*", NULL, CONTENDS },
	{ "*pthread_rwlock_*lock*", NULL, CONTENDS },
	{ "*lll_lock_wait*", NULL, CONTENDS },
	{ "*flock", NULL, CONTENDS },
	{ "*fcntl*", NULL, CONTENDS },
	{ "*_contended*", NULL, CONTENDS },
	{ "runtime.lock*", NULL, CONTENDS },
	{ "absl::*Mutex::*Lock*", NULL, CONTENDS },
	{ "GOMP_critical_*start", NULL, CONTENDS },
	{ "*lock_PyThread_acquire_lock*", NULL, CONTENDS },
	{ "*[lL]ock_acquire*", NULL, CONTENDS },
	{ "*pthread_cond_*wait*", NULL, IDLES },
	{ "*pthread_*join*", NULL, IDLES },
	{ "*pthread_barrier_wait", NULL, IDLES },
	{ "*Condvar*::wait*", NULL, IDLES },
	{ "std::thread::park*", NULL, IDLES },
	{ "gomp_*barrier_wait*", NULL, IDLES },
	{ "runtime.notesleep", NULL, IDLES },
	{ "*wait*", "*/threading.py", IDLES },
	{ "*join", "*/threading.py", IDLES },
	{ "_worker", "*/concurrent/futures/thread.py", IDLES },
	{},
};

static const char *function_of(const struct dictionary *dictionary, uint32_t stack)
{
	return dictionary_string(dictionary, dictionary_top(dictionary, stack)->function);
}

static bool is_in_openmp(const struct dictionary *dictionary, uint32_t stack)
{
	const char *module =
		dictionary_string(dictionary, dictionary_top(dictionary, stack)->module);

	return starts_with(module, "libgomp") || starts_with(module, "libomp") ||
	       starts_with(module, "libiomp");
}

/* CPython uses a condition variable and its mutex for the GIL alone, so no symbol is needed. */
enum wait_kind wait_kind_of(struct marker *marker, uint32_t stack)
{
	const struct dictionary *dictionary = marker->dictionary;
	uint32_t entry = place_libc_entry(dictionary, stack),
		 caller = dictionary_caller(dictionary, entry);
	uint32_t marks = marker_of_stack(marker, stack);

	if ((strstr(function_of(dictionary, entry), "pthread_cond_") ||
	     strstr(function_of(dictionary, entry), "pthread_mutex_")) &&
	    (dictionary_top(dictionary, caller)->kind == FRAME_INTERPRETER ||
	     starts_with(function_of(dictionary, caller), "take_gil")))
		return KIND_GIL;
	if (marks & IDLES)
		return KIND_IDLE;
	if (marks & CONTENDS)
		return KIND_CONTENTION;
	return is_in_openmp(dictionary, stack) || is_in_openmp(dictionary, caller) ? KIND_IDLE
										   : KIND_UNKNOWN;
}

const char *wait_kind_name(enum wait_kind kind)
{
	return (const char *[WAIT_KINDS]){ "", "contention", "gil", "idle" }[kind];
}

static bool matches_any(const char *function, const char *const *globs)
{
	while (*globs && fnmatch(*globs, function, 0) != 0)
		globs++;
	return *globs;
}

/* OpenMP's runtimes are mostly stripped, and do little else but spin, so it goes by the module. */
bool stack_is_spinning(const struct dictionary *dictionary, uint32_t stack)
{
	static const char *const pauses[] = { "*sched_yield", "_mm_pause", "ggml_thread_cpu_relax",
					      NULL };
	static const char *const barriers[] = { "ggml_barrier*",
						"ggml_graph_compute_poll_for_work*",
						"ggml_graph_compute_check_for_work*",
						"blas_thread_server",
						"exec_blas_async_wait",
						"*::SpinPause",
						NULL };
	static const char *const work[] = { "omp_get_*",	   "GOMP_loop_*_next",
					    "GOMP_loop_*_start",   "__kmpc_dispatch_*",
					    "__kmpc_for_static_*", NULL };
	bool is_in_kernel = dictionary_top(dictionary, stack)->kind == FRAME_KERNEL,
	     has_paused = false;

	while (dictionary_top(dictionary, stack)->kind == FRAME_KERNEL)
		stack = dictionary_caller(dictionary, stack);
	for (; matches_any(function_of(dictionary, stack), pauses); has_paused = true)
		stack = dictionary_caller(dictionary, stack);
	if (is_in_kernel && !has_paused)
		return false;
	return matches_any(function_of(dictionary, stack), barriers) ||
	       (is_in_openmp(dictionary, stack) &&
		!matches_any(function_of(dictionary, stack), work));
}
