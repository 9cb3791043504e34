#include "base/proc.h"

#include <elf.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000

/* Columns of /proc/stat. */
#define IDLE 3
#define IO_WAIT 4
#define STEAL 7

/* Fields of /proc/PID/stat, numbered as proc(5) does. */
enum {
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_MINOR_FAULTS = 10,
	STAT_START_TICKS = 22
};

/* Takes over the path. */
static ssize_t read_small_file(char *buffer, size_t size_bytes, char *path)
{
	scoped(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, buffer, size_bytes - 1);

	buffer[MAX(length, 0)] = '\0';
	if (length < 0)
		length = -errno;
	free(path);
	return length;
}

ssize_t proc_read(char *buffer, size_t size_bytes, const char *path_format, ...)
{
	return read_small_file(buffer, size_bytes, STRING_OF_ARGUMENTS(path_format));
}

int proc_open(const char *path_format, ...)
{
	scoped(memory) char *path = STRING_OF_ARGUMENTS(path_format);

	return open(path, O_RDONLY | O_CLOEXEC);
}

uint64_t proc_number(const char *label, const char *path_format, ...)
{
	uint64_t number = 0;
	char text[4096];

	read_small_file(text, sizeof(text), STRING_OF_ARGUMENTS(path_format));
	proc_field(text, label, &number);
	return number;
}

bool proc_field(const char *text, const char *label, uint64_t *value)
{
	for (const char *at = text; (at = strstr(at, label)); at++) {
		if (at == text || at[-1] == '\n') {
			*value = strtoull(at + strlen(label), NULL, 10);
			return true;
		}
	}
	return false;
}

static bool parse_stat(const char *text, struct proc_stat *stat)
{
	uint64_t fields[STAT_START_TICKS + 1] = {};
	const char *name = strchr(text, '('), *name_end = strrchr(text, ')');
	char *rest;

	if (!name || !name_end || strlen(name_end) < 5)
		return false;
	snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(name_end - name - 1), name + 1);
	stat->state = name_end[2];
	rest = (char *)name_end + 3;
	for (int i = STAT_PARENT; i <= STAT_START_TICKS; i++)
		fields[i] = strtoull(rest, &rest, 10);
	stat->parent = (pid_t)fields[STAT_PARENT];
	stat->is_kernel_thread = fields[STAT_FLAGS] & PF_KTHREAD;
	stat->start_unix_ns = clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME) +
			      fields[STAT_START_TICKS] * (NS_PER_S / sysconf(_SC_CLK_TCK));
	stat->is_fork_without_exec = fields[STAT_FLAGS] & PF_FORKNOEXEC;
	stat->faults = fields[STAT_MINOR_FAULTS];
	return true;
}

bool proc_read_stat(pid_t pid, pid_t tid, struct proc_stat *stat)
{
	char text[1024];

	proc_read(text, sizeof(text), "/proc/%d/task/%d/stat", pid, tid);
	return parse_stat(text, stat);
}

bool proc_read_process_stat(pid_t pid, struct proc_stat *stat)
{
	char text[1024];

	proc_read(text, sizeof(text), "/proc/%d/stat", pid);
	return parse_stat(text, stat);
}

static id_vec list_numbered(const char *path)
{
	scoped(directory) DIR *directory = opendir(path);
	id_vec ids = {};

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		uint32_t id = strtoul(entry->d_name, NULL, 10);

		if (id)
			vec_push(&ids, id);
	}
	return ids;
}

id_vec proc_list_processes(void)
{
	return list_numbered("/proc");
}

id_vec proc_list_threads(pid_t pid)
{
	scoped(memory) char *path = string_printf("/proc/%d/task", pid);

	return list_numbered(path);
}

uint32_t proc_own_tid(pid_t pid, pid_t tid)
{
	char status[8192], *line;

	if (proc_read(status, sizeof(status), "/proc/%d/task/%d/status", pid, tid) <= 0)
		return 0;
	line = strstr(status, "\nNSpid:\t");
	if (!line)
		return tid;
	*strchrnul(++line, '\n') = '\0';
	return strtoul(strrchr(line, '\t'), NULL, 10);
}

static bool has_memory(pid_t pid, pid_t tid)
{
	return proc_number("", "/proc/%d/task/%d/statm", pid, tid) > 0;
}

pid_t proc_live_thread(pid_t pid)
{
	scoped(vec) id_vec tids = {};

	if (has_memory(pid, pid))
		return pid;
	tids = proc_list_threads(pid);
	vec_for_each(tid, &tids) {
		if (has_memory(pid, (pid_t)*tid))
			return (pid_t)*tid;
	}
	return 0;
}

uint64_t proc_loader_base(pid_t tid)
{
	Elf64_auxv_t entries[64] = {};

	proc_read((char *)entries, sizeof(entries), "/proc/%d/auxv", tid);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		if (entries[i].a_type == AT_BASE)
			return entries[i].a_un.a_val;
	}
	return 0;
}

size_t proc_read_memory(pid_t pid, uint64_t address, void *buffer, size_t size_bytes)
{
	struct iovec local = { buffer, size_bytes }, remote = { (void *)address, size_bytes };
	ssize_t got = process_vm_readv(pid, &local, 1, &remote, 1, 0);

	if (got < 0 && errno == ESRCH)
		got = process_vm_readv(proc_live_thread(pid), &local, 1, &remote, 1, 0);
	return MAX(got, 0);
}

/* A line is "start-end rwxp offset major:minor inode path". */
static bool parse_mapping(char *line, struct proc_mapping *mapping)
{
	unsigned int major, minor;

	line[strcspn(line, "\n")] = '\0';
	mapping->start = strtoull(line, &line, 16);
	mapping->end = strtoull(line + 1, &line, 16);
	if (strlen(line) < sizeof(mapping->permissions))
		return false;
	snprintf(mapping->permissions, sizeof(mapping->permissions), "%.4s", line + 1);
	mapping->offset = strtoull(line + 5, &line, 16);
	major = strtoul(line, &line, 16);
	minor = strtoul(line + 1, &line, 16);
	mapping->device = makedev(major, minor);
	mapping->inode = strtoull(line, &line, 10);
	mapping->path = line + strspn(line, " ");
	return true;
}

struct maps_reader {
	struct proc_mapping mapping;
	FILE *file;
	char *line;
	size_t capacity;
};

struct proc_mapping *proc_maps_open(pid_t pid)
{
	struct maps_reader *reader = xcalloc(1, sizeof(*reader));
	int fd = proc_open("/proc/%d/maps", proc_live_thread(pid));

	reader->file = fd < 0 ? NULL : fdopen(fd, "r");
	return &reader->mapping;
}

bool proc_maps_next(struct proc_mapping *mapping, bool only_code)
{
	struct maps_reader *reader = (void *)mapping;

	while (reader->file && getline(&reader->line, &reader->capacity, reader->file) > 0) {
		if (parse_mapping(reader->line, mapping) &&
		    (!only_code || mapping->permissions[2] == 'x'))
			return true;
	}
	return false;
}

void proc_maps_cleanup(struct proc_mapping **mapping)
{
	struct maps_reader *reader = (void *)*mapping;

	file_cleanup(&reader->file);
	free(reader->line);
	free(reader);
}

uint64_t proc_cpu_ns(pid_t pid)
{
	clockid_t clock;

	return clock_getcpuclockid(pid, &clock) == 0 ? clock_read_ns(clock) : 0;
}

struct proc_schedstat proc_read_schedstat(pid_t pid, pid_t tid)
{
	struct proc_schedstat times;
	char text[128], *rest;

	proc_read(text, sizeof(text), "/proc/%d/task/%d/schedstat", pid, tid);
	times.runtime_ns = strtoull(text, &rest, 10);
	times.run_delay_ns = strtoull(rest, NULL, 10);
	return times;
}

double proc_usage_cpu_ns(const struct rusage *usage)
{
	return (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_S +
	       (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * NS_PER_US;
}

struct host_times proc_host_times(void)
{
	double tick_ns = (double)NS_PER_S / (double)sysconf(_SC_CLK_TCK), ns[STEAL + 1], all_ns = 0;
	char text[256], *rest = text + strlen("cpu");

	if (proc_read(text, sizeof(text), "/proc/stat") <= 0)
		return (struct host_times){ NAN, NAN, NAN };
	for (int i = 0; i <= STEAL; i++) {
		ns[i] = strtod(rest, &rest) * tick_ns;
		all_ns += ns[i];
	}
	return (struct host_times){ all_ns, ns[IDLE] + ns[IO_WAIT], ns[STEAL] };
}

id_vec proc_parse_cpu_list(const char *text)
{
	id_vec cpus = {};

	for (char *end;; text = end + 1) {
		uint32_t first = strtoul(text, &end, 10), last = first;

		if (end == text)
			return cpus;
		if (*end == '-')
			last = strtoul(end + 1, &end, 10);
		for (uint32_t cpu = first; cpu <= last; cpu++)
			vec_push(&cpus, cpu);
		if (*end != ',')
			return cpus;
	}
}

rlim_t proc_raise_file_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_max;
}

id_vec proc_online_cpus(void)
{
	char text[4096];

	proc_read(text, sizeof(text), "/sys/devices/system/cpu/online");
	return proc_parse_cpu_list(text);
}

id_vec proc_allowed_cpus(void)
{
	cpu_set_t allowed = {};
	id_vec cpus = {};

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (uint32_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &allowed))
			vec_push(&cpus, cpu);
	}
	return cpus;
}

id_vec proc_list_family(pid_t pid)
{
	id_vec family = {};

	vec_push(&family, pid);
	for (size_t i = 0; i < family.count; i++) {
		scoped(vec) id_vec tids = proc_list_threads((pid_t)family.items[i]);

		vec_for_each(tid, &tids) {
			char list[4096], *rest = list;

			proc_read(list, sizeof(list), "/proc/%u/task/%u/children", family.items[i],
				  *tid);
			for (uint32_t child; (child = strtoul(rest, &rest, 10));)
				vec_push(&family, child);
		}
	}
	return family;
}

char *proc_cpu_model(void)
{
	const char *label = "model name\t: ", *model;
	char text[1024];

	proc_read(text, sizeof(text), "/proc/cpuinfo");
	model = strstr(text, label);
	return model ? xstrndup(model + strlen(label), strcspn(model + strlen(label), "\n")) : NULL;
}

char *proc_find_program(const char *name)
{
	scoped(memory) char *list = xstrdup(strchr(name, '/') ? "" : getenv("PATH") ?: "/usr/bin:/bin");

	for (char *rest = list, *directory; (directory = strsep(&rest, ":"));) {
		char *path = concat(directory, *directory ? "/" : "", name, NULL);
		struct stat status;

		if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & 0111)
			return path;
		free(path);
	}
	return NULL;
}

bool proc_is_shared_memory(const struct proc_mapping *mapping)
{
	static const char *const prefixes[] = { "/dev/shm/", "/memfd:", "/SYSV", "/dev/zero" };

	for (size_t i = 0; mapping->permissions[3] == 's' && i < ARRAY_SIZE(prefixes); i++) {
		if (starts_with(mapping->path, prefixes[i]))
			return true;
	}
	return false;
}
