/* Exits, io_uring and shared pages, on older kernels and against what only a cgroup can tell. */
#include "support/reports.h"

#define LEAN "--without cpu,stacks,pages,tensor,custom,heap,ops,gc,io,gpu,cuda "
#define TIMED "/sys/fs/cgroup/timed"
#define JOBS "/sys/fs/cgroup/jobs"
#define FIRST_ID "c0ffee6789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define SECOND_ID "decade6789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static double cgroup_cpu_ns(struct fixture *fx)
{
	must(fx, "sed 's/ /=/' " TIMED "/cpu.stat");
	return printed(fx, "usage_usec") * 1e3;
}

/* Unlike rusage, a cgroup's account runs to each thread's last switch. */
static void assert_cpu_time_is_the_cgroups(struct fixture *fx, const char *hooks, const char *mode)
{
	struct child *recorder,
		*shell = start(fx,
			       "env HELD_MIB=64 THREADS=100 taskset -c 1 sh -c 'echo ready; read "
			       "go; exiting %s; echo done; read end'",
			       mode);
	const cJSON *report;
	double start_ns;

	child_await(fx, shell, "ready");
	must(fx, "mkdir -p " TIMED "; echo %d >" TIMED "/cgroup.procs", shell->pid);
	recorder = start_recording(fx, LEAN "--scheduler %s -p %d", hooks, shell->pid);
	start_ns = cgroup_cpu_ns(fx);
	child_proceed(shell);
	child_await(fx, shell, "done");
	report = stop_recording(fx, recorder);
	assert_string_not_equal(text(source(report, "sched"), "status"), "partial");
	assert_between(number(report, "waits.totals.on_cpu_ns") / (cgroup_cpu_ns(fx) - start_ns),
		       0.95, 1.05);
}

TEST(exits_are_timed_by_tracepoints_and_by_kprobes)
{
	assert_cpu_time_is_the_cgroups(fx, "tracepoints", "files");
	assert_cpu_time_is_the_cgroups(fx, "tracepoints", "threads");
	assert_cpu_time_is_the_cgroups(fx, "kprobes", "files");
}

TEST(requests_in_io_uring_have_their_reasons)
{
	const cJSON *report =
		record(fx, "--without cpu,pages,tensor,custom,heap,ops,gc,io -- uring");

	assert_true(waited(report, "for_socket", "network", "total_ns") > 0);
	assert_true(waited(report, "for_registered_pipe", "pipe", "total_ns") > 0);
	assert_true(waited(report, "for_timeout", "sleep", "total_ns") > 0);
	assert_int_equal(waited(report, "for_socket", "disk", "total_ns"), 0);
}

static void start_readers(struct fixture *fx, const char *container)
{
	must(fx, "mkdir -p " JOBS "/%s", container);
	for (int i = 0; i < 2; i++)
		child_await(fx,
			    start(fx,
				  "sh -c 'echo $$ >" JOBS
				  "/%s/cgroup.procs; exec sharing reader weights'",
				  container),
			    "ready");
}

/* Linux 6.1 leaves a thread's last 64 faults, of 16 pages each, out of its resident size. */
static void assert_one_copy(double bytes)
{
	assert_between(bytes, 60 * MIB, 70 * MIB);
}

TEST(a_file_counts_once_in_each_container_and_once_in_all)
{
	const char *const containers[] = { FIRST_ID, SECOND_ID };
	const cJSON *report;

	must(fx, "head -c 64M /dev/zero >weights");
	start_readers(fx, FIRST_ID);
	start_readers(fx, SECOND_ID);
	start(fx, "opscope agent -o a --listen 9000 --period 3s " LEAN "--cgroup /jobs 2>log");
	eventually(fx,
		   "busybox ip link set lo up; busybox wget -qO- -Y off "
		   "http://127.0.0.1:9000/metrics >metrics && grep '^opscope_peak_res' metrics");
	report = record(fx, LEAN "-d 2s --cgroup /jobs");
	assert_one_copy(number(report, "memory.resident.peak_bytes"));
	for (size_t i = 0; i < ARRAY_SIZE(containers); i++) {
		const char *id = containers[i];

		assert_one_copy(number(row(report, "containers", "id", id), "peak_rss_bytes"));
		assert_one_copy(
			number(parse(fx, must(fx, "opscope report -f json --container %s", id)),
			       "memory.resident.average_bytes"));
		must(fx, "sed -n 's/^opscope_peak_resident_bytes.*%s.* /bytes=/p' metrics", id);
		assert_one_copy(printed(fx, "bytes"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(exits_are_timed_by_tracepoints_and_by_kprobes),
		IN_FIXTURE(requests_in_io_uring_have_their_reasons),
		IN_FIXTURE(a_file_counts_once_in_each_container_and_once_in_all),
	};

	return is_in_guest() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
