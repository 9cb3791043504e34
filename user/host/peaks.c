#include "host/peaks.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "base/proc.h"
#include "base/spawn.h"
#include "base/state.h"

/* The machine is busy if other processes take more than this share of its CPUs' time. */
#define MAX_OTHERS_SHARE 0.1
#define QUIET_CHECK_US 150000
#define MAX_QUIET_CHECKS 4
#define MAX_BENCHMARK_MS 4000
#define REMEDY "run `sudo opscope doctor --calibrate` when it is quiet"

/* Totals since some moment in the past, so only their rise means anything. */
struct cpu_use {
	double time_ns;
	double unused_ns; /* idle, or taken by a hypervisor, over all CPUs */
};

/* A disk can move to another machine, so the file is named by the model and number of CPUs. */
static char *cache_name(void)
{
	scoped(memory) char *model = proc_cpu_model() ?: xstrdup("");

	return string_printf("roofs-%08x-%d", XXH32(model, strlen(model), 0),
			     benchmark_cpu_count());
}

static bool is_whole(struct throughput throughput)
{
	return throughput.of[PEAK_F32] > 0 && throughput.of[PEAK_MEMORY] > 0;
}

struct peaks peaks_recall(void)
{
	scoped(memory) char *name = cache_name();
	scoped(memory) char *path = state_find(name);
	char text[512], *rest = text;
	struct peaks peaks;

	if (!path)
		return (struct peaks){};
	proc_read(text, sizeof(text), "%s", path);
	for (enum peak_kind kind = 0; kind < PEAK_KINDS; kind++) {
		peaks.core.of[kind] = strtod(rest, &rest);
		peaks.all.of[kind] = strtod(rest, &rest);
	}
	peaks.measurements = strtoul(rest, &rest, 10);
	return peaks.measurements && is_whole(peaks.core) && is_whole(peaks.all) ? peaks
										 : (struct peaks){};
}

static bool remember(const struct peaks *peaks)
{
	scoped(memory) char *name = cache_name();
	scoped(memory) char *text = string_printf("%u\n", peaks->measurements);

	for (enum peak_kind kind = PEAK_KINDS; kind-- > 0;) {
		scoped(memory) char *pair =
			string_printf("%.17g %.17g ", peaks->core.of[kind], peaks->all.of[kind]);

		text = reconcat(text, pair, text, NULL);
	}
	return state_replace(name, text, strlen(text));
}

/* Idle time is measured, where the time in use is only sampled at each tick. */
static struct cpu_use read_cpu_use(void)
{
	struct host_times times = proc_host_times();

	return (struct cpu_use){ (double)now_ns(), times.idle_ns + times.stolen_ns };
}

static bool was_quiet_since(struct cpu_use before, double own_cpu_ns)
{
	struct cpu_use after = read_cpu_use();
	double all_ns = (after.time_ns - before.time_ns) * (double)sysconf(_SC_NPROCESSORS_ONLN);

	return all_ns - (after.unused_ns - before.unused_ns) - own_cpu_ns <=
	       all_ns * MAX_OTHERS_SHARE;
}

/* The kernel may still be taking the recording's probes off. */
static bool becomes_quiet(void)
{
	for (int i = 0; i < MAX_QUIET_CHECKS; i++) {
		struct cpu_use before = read_cpu_use();

		usleep(QUIET_CHECK_US);
		if (was_quiet_since(before, 0))
			return true;
	}
	return false;
}

/* The child yields its CPUs to any other thread, and is killed first if memory runs short. */
static void benchmark_in_child(int output)
{
	scoped(fd) int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	struct benchmark result;

	if (sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){}) != 0 ||
	    dprintf(score, "1000") < 0)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_NAME, "benchmark");
	result = benchmark_run();
	_exit(write(output, &result, sizeof(result)) < 0);
}

/* At idle priority on a busy machine, its threads might not get a CPU even to exit on. */
static void end_benchmark(pid_t child)
{
	scoped(vec) id_vec threads = proc_list_threads(child);

	kill(child, SIGKILL);
	vec_for_each(thread, &threads)
		sched_setscheduler((pid_t)*thread, SCHED_OTHER, &(struct sched_param){});
}

/* Returns -EBUSY if other work got in its way, and -ECHILD if it could not run. */
static int run_benchmark(struct benchmark *result)
{
	struct cpu_use before = read_cpu_use();
	struct rusage usage = {};
	bool is_in_time, is_read;
	scoped(fd) int socket = -1;
	pid_t child = spawn_with_socket(SOCK_STREAM, &socket, &(struct error){});

	if (child < 0)
		return -ECHILD;
	if (child == 0)
		benchmark_in_child(socket);
	is_in_time = poll(&(struct pollfd){ socket, POLLIN }, 1, MAX_BENCHMARK_MS) > 0;
	is_read = is_in_time && read(socket, result, sizeof(*result)) == sizeof(*result);
	end_benchmark(child);
	wait4(child, NULL, 0, &usage);
	if (is_in_time && !is_read)
		return -ECHILD;
	if (!is_read || !is_whole(result->core) || !is_whole(result->all) ||
	    !was_quiet_since(before, proc_usage_cpu_ns(&usage)))
		return -EBUSY;
	return 0;
}

static void raise_to(struct throughput *peak, struct throughput measured)
{
	for (enum peak_kind kind = 0; kind < PEAK_KINDS; kind++)
		peak->of[kind] = MAX(peak->of[kind], measured.of[kind]);
}

int peaks_measure(struct peaks *peaks, struct error *err)
{
	struct benchmark measured;
	int result;

	if (proc_number("MemAvailable:", "/proc/meminfo") * 1024 < 4 * benchmark_memory_bytes())
		return error_set(err, -ENOMEM,
				 "measuring the machine's peaks needs %zu MiB of available memory; "
				 "free some, and " REMEDY,
				 4 * benchmark_memory_bytes() >> 20);
	result = becomes_quiet() ? run_benchmark(&measured) : -EBUSY;
	if (result == -EBUSY)
		return error_set(err, result,
				 "the machine was too busy to measure its peaks; " REMEDY);
	if (result)
		return error_set(
			err, result,
			"the benchmark of the machine's peaks could not run; run `sudo "
			"opscope doctor --calibrate` with no limit on memory or processes");
	raise_to(&peaks->core, measured.core);
	raise_to(&peaks->all, measured.all);
	peaks->measurements++;
	if (!remember(peaks))
		return error_set(err, -EROFS,
				 "there is no place to keep the machine's peaks; let root alone "
				 "write " STATE_DIRECTORY ", " STATE_SPARE_DIRECTORIES);
	return 0;
}
