/*
 * Processes that have pages in common. `sharing MODE WORKERS MIB` fills MIB of memory, rests, keeps
 * its workers for a while, and rests again. While they live it prints the sum of the processes'
 * proportional set sizes, which is the kernel's count with each page in it once.
 *   forked     the workers are forks, which touch nothing
 *   written    each fork later writes to one page in four, and so copies it
 *   orphaned   the parent exits while its forks live
 *   vforked    each worker is a vfork that sleeps
 *   mapped     the workers are new programs, and each reads the same file in memory
 *   separate   each reads a file of its own
 *   scanned    the forks slowly go through memory that the parent has filled and shares with them
 *   leaked     the forks slowly fill memory of their own
 * `sharing reader FILE` is such a worker. With PAUSE set, the workers live until a line is read.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "workload.h"

#define PAGE_BYTES 4096L
#define MAX_WORKERS 64
#define CREEP_STEPS 64
#define REST_US (setting("REST_MS", 100) * 1000)
#define HOLD_US (setting("HOLD_MS", 800) * 1000)

static int arrivals[2], dismissal[2];

static void check(int is_fine)
{
	if (!is_fine) {
		perror("sharing");
		exit(2);
	}
}

static long proportional_bytes(pid_t pid)
{
	char path[64], text[4096] = {};
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/smaps_rollup", pid);
	fd = open(path, O_RDONLY);
	check(read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	return strtol(strstr(text, "\nPss:") + strlen("\nPss:"), NULL, 10) * 1024;
}

/* A worker says that it is ready on its output, and lives until its input ends. */
static void arrive_and_wait(void)
{
	check(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &(char){ 0 }, 1) >= 0);
	_exit(0);
}

static void read_file(int fd)
{
	struct stat status;

	check(fstat(fd, &status) == 0 && mmap(NULL, status.st_size, PROT_READ,
					      MAP_SHARED | MAP_POPULATE, fd, 0) != MAP_FAILED);
}

static int make_file(long size_bytes)
{
	static char page[PAGE_BYTES];
	int fd = memfd_create("weights", 0);

	for (long at = 0; at < size_bytes; at += PAGE_BYTES)
		check(write(fd, page, sizeof(page)) == sizeof(page));
	return fd;
}

static void exec_reader(int fd)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	execl("/proc/self/exe", "sharing", "reader", path, NULL);
	_exit(2);
}

KEEP static void creep(volatile char *memory, long size_bytes)
{
	for (long at = 0; at < size_bytes; at += PAGE_BYTES) {
		memory[at]++;
		if (at % (size_bytes / CREEP_STEPS) == 0)
			usleep(25000);
	}
}

static char *map(long size_bytes, int flags)
{
	char *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);

	check(memory != MAP_FAILED);
	return memory;
}

static void run_worker(int argc, char **argv, char *memory, int file, long size_bytes)
{
	dup2(arrivals[1], STDOUT_FILENO);
	dup2(dismissal[0], STDIN_FILENO);
	close(dismissal[1]);
	if (is_mode(argc, argv, "mapped"))
		exec_reader(file);
	if (is_mode(argc, argv, "separate"))
		exec_reader(make_file(size_bytes));
	if (is_mode(argc, argv, "scanned"))
		creep(memory, size_bytes);
	if (is_mode(argc, argv, "leaked"))
		creep(map(size_bytes, MAP_PRIVATE), size_bytes);
	if (is_mode(argc, argv, "written")) {
		usleep(REST_US);
		for (long at = 0; at < size_bytes; at += 4 * PAGE_BYTES)
			memory[at] = 2;
	}
	if (is_mode(argc, argv, "orphaned")) {
		check(write(STDOUT_FILENO, "ready\n", 6) == 6);
		_exit(usleep(8 * HOLD_US));
	}
	arrive_and_wait();
}

static void run_vforks(long workers)
{
	for (long i = 0; i < workers; i++) {
		/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): it is the subject */
		if (vfork() == 0)
			_exit(usleep(HOLD_US / workers)); /* NOLINT(clang-analyzer-unix.Vfork) */
	}
}

int main(int argc, char **argv)
{
	long workers = argument(argc, argv, 2, 0), size_bytes = argument(argc, argv, 3, 0) << 20;
	long total_bytes = 0;
	pid_t pids[MAX_WORKERS];
	char *memory = NULL, line[6];
	int file = -1;

	if (is_mode(argc, argv, "reader")) {
		read_file(open(argv[2], O_RDONLY));
		arrive_and_wait();
	}
	check(workers <= MAX_WORKERS && pipe(arrivals) == 0 && pipe(dismissal) == 0);
	if (is_mode(argc, argv, "mapped"))
		file = make_file(size_bytes);
	else if (is_mode(argc, argv, "scanned"))
		memory = map(size_bytes, MAP_SHARED | MAP_POPULATE);
	else if (!is_mode(argc, argv, "separate"))
		memory = map(size_bytes, MAP_PRIVATE | MAP_POPULATE);
	usleep(REST_US);
	if (is_mode(argc, argv, "vforked")) {
		run_vforks(workers);
		workers = 0;
	}
	for (long i = 0; i < workers; i++) {
		pids[i] = fork();
		if (pids[i] == 0)
			run_worker(argc, argv, memory, file, size_bytes);
	}
	for (long i = 0; i < workers; i++)
		check(read(arrivals[0], line, sizeof(line)) == sizeof(line));
	for (long i = 0; i < workers; i++)
		total_bytes += proportional_bytes(pids[i]);
	printf("bytes=%ld\n", total_bytes + proportional_bytes(getpid()));
	fflush(stdout);
	pause_at("ready");
	usleep(HOLD_US);
	if (is_mode(argc, argv, "orphaned"))
		return 0;
	close(dismissal[1]);
	while (wait(NULL) > 0)
		;
	usleep(REST_US);
	return 0;
}
