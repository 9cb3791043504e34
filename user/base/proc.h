/* Reading /proc. Any of these can fail at any moment, because the process has ended. */
#pragma once

#include <sys/resource.h>

#include "base/vec.h"

/* Reads a small file and ends it with a NUL. Returns its length, or a negative errno. */
__attribute__((format(printf, 3, 4))) ssize_t proc_read(char *buffer, size_t size_bytes,
							const char *path_format, ...);

/* As open() for reading. */
__attribute__((format(printf, 1, 2))) int proc_open(const char *path_format, ...);

/* Reads a small file for one proc_field(), or with "" for its first number. 0 if there is none. */
__attribute__((format(printf, 2, 3))) uint64_t proc_number(const char *label,
							   const char *path_format, ...);

/* The number after a label such as "VmRSS:" at the start of a line of text. */
bool proc_field(const char *text, const char *label, uint64_t *value);

struct proc_stat {
	char name[16];
	char state;
	pid_t parent;
	bool is_kernel_thread;
	bool is_fork_without_exec;
	uint64_t start_unix_ns;
	uint64_t faults; /* minor ones */
};

bool proc_read_stat(pid_t pid, pid_t tid, struct proc_stat *stat);
/* The same for the main thread, but with the faults of all threads. */
bool proc_read_process_stat(pid_t pid, struct proc_stat *stat);
/* The CPU time of all of its threads, or 0 if it has gone. */
uint64_t proc_cpu_ns(pid_t pid);

struct proc_schedstat {
	uint64_t runtime_ns;
	uint64_t run_delay_ns; /* waiting for a CPU */
};

/* Zeroed if the thread has gone. */
struct proc_schedstat proc_read_schedstat(pid_t pid, pid_t tid);
double proc_usage_cpu_ns(const struct rusage *usage);

/* Summed over all CPUs since boot. Each is NAN if it cannot be read. */
struct host_times {
	double all_ns;
	double idle_ns; /* with waits for I/O */
	double stolen_ns;
};

struct host_times proc_host_times(void);

id_vec proc_list_processes(void);
id_vec proc_list_threads(pid_t pid);
/* The id that a thread knows itself by, in its own pid namespace; or 0 if it has gone. */
uint32_t proc_own_tid(pid_t pid, pid_t tid);

/* A thread through which to see a process's memory, as the main one may have exited. Else 0. */
pid_t proc_live_thread(pid_t pid);

/* Where the kernel mapped the program's loader, or 0 if it has none. */
uint64_t proc_loader_base(pid_t tid);

/* Returns how many bytes it could read. */
size_t proc_read_memory(pid_t pid, uint64_t address, void *buffer, size_t size_bytes);

struct proc_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t device;
	uint64_t inode;
	const char *path;
	char permissions[5];
};

/* Each loops over a process's mappings. A mapping and its path last for one turn of the loop. */
#define proc_for_each_mapping(mapping, pid) PROC_MAPS_LOOP(mapping, pid, false)
#define proc_for_each_code_mapping(mapping, pid) PROC_MAPS_LOOP(mapping, pid, true)
#define PROC_MAPS_LOOP(mapping, pid, only_code)                                       \
	for (scoped(proc_maps) struct proc_mapping * (mapping) = proc_maps_open(pid); \
	     proc_maps_next(mapping, only_code);)

/* POSIX, System V or anonymous shared memory, or a memfd. */
bool proc_is_shared_memory(const struct proc_mapping *mapping);

struct proc_mapping *proc_maps_open(pid_t pid);
bool proc_maps_next(struct proc_mapping *mapping, bool only_code);
void proc_maps_cleanup(struct proc_mapping **mapping);

/* Parses a list such as "0-3,6". */
id_vec proc_parse_cpu_list(const char *text);
id_vec proc_online_cpus(void);
/* The CPUs that this process may run on. */
id_vec proc_allowed_cpus(void);

/* Lets this process open as many files as its hard limit allows, and returns that. */
rlim_t proc_raise_file_limit(void);

/* The process and its live descendants. */
id_vec proc_list_family(pid_t pid);

/* The caller frees each, unless it is NULL. The second looks where execvp would. */
char *proc_cpu_model(void);
char *proc_find_program(const char *name);
