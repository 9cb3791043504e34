/* What may only be tried on a machine of our own: the whole host, cgroups, containers, other
 * kernels. */
#include <signal.h>

#include "support/reports.h"

#define ID "c0ffee6789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "decade6789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define DUMPED_ID "d0d0cafe89abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD_UID "0f8fad5b-d9cb-469f-a165-70867728950e"
#define POD "/sys/fs/cgroup/kubepods/pod" POD_UID
#define BRIEF "/sys/fs/cgroup/docker-" ID ".scope"
/* Loading a source takes seconds under emulation, so only the first test has them all. */
#define LEAN "-F 99 --without io,gc,gpu,cuda,pages "
#define MOUNT(type, at) "{\"destination\":\"" at "\",\"type\":\"" type "\",\"source\":\"" type "\"}"
#define BIND(at)                                                         \
	"{\"destination\":\"" at "\",\"type\":\"bind\",\"source\":\"" at \
	"\",\"options\":[\"rbind\"]}"
#define PRIVILEGES                                                                                \
	"[\"CAP_SYS_ADMIN\",\"CAP_BPF\",\"CAP_PERFMON\",\"CAP_SYS_PTRACE\",\"CAP_SYSLOG\",\"CAP_" \
	"DAC_OVERRIDE\",\"CAP_SETUID\",\"CAP_SETGID\",\"CAP_KILL\",\"CAP_IPC_LOCK\"]"

/* The program is /inside on an overlay, as a container's is, and is nowhere else by that name. */
static struct child *start_container(struct fixture *fx, const char *name, const char *cgroup,
				     const char *arguments, const char *mounts)
{
	must(fx,
	     "mkdir -p %s/{lower,upper,work,rootfs}; cd %s; cp \"$WORKLOADS/spin-static\" "
	     "lower/inside; "
	     "ln -s usr/lib usr/lib64 usr/bin lower; "
	     "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none rootfs; "
	     "echo '{\"ociVersion\":\"1.0.0\",\"root\":{\"path\":\"rootfs\"},"
	     "\"process\":{\"cwd\":\"/"
	     "\",\"args\":[%s],\"env\":[\"PAUSE=1\"],\"user\":{\"uid\":0,\"gid\":0},"
	     "\"capabilities\":{\"bounding\":" PRIVILEGES ",\"effective\":" PRIVILEGES
	     ",\"permitted\":" PRIVILEGES "}},"
	     "\"mounts\":[" MOUNT("proc", "/proc") "," MOUNT("sysfs", "/sys") "," MOUNT(
		     "tmpfs", "/dev") "%s],"
				      "\"linux\":{\"cgroupsPath\":\"%s\",\"namespaces\":[{\"type\":"
				      "\"pid\"},{\"type\":\"mount\"}]}}' >config.json",
	     name, name, arguments, mounts, cgroup);
	return start(fx, "crun run -b %s %s", name, name);
}

static void run_to_done(struct fixture *fx, struct child *child)
{
	child_proceed(child);
	child_await(fx, child, "done");
}

/* Not as a share: under emulation, starting a process can take longer than its work. */
static void assert_process_spun(struct fixture *fx, const cJSON *process, const char *stack,
				double ms)
{
	scoped(memory) char *options = string_printf("--pid %.0f", number(process, "pid"));

	assert_between(stack_weight(fx, options, stack) / 1000 / ms, 0.5, 1.5);
}

TEST(the_whole_host_with_old_and_new_processes_and_a_container)
{
	struct child *before = start(fx, "env PAUSE=1 spin 1000"), *recorder, *framework;
	struct child *boxed = start_container(fx, "a", "/system.slice/docker-" ID ".scope",
					      "\"/inside\",\"1000\"", "");
	const cJSON *report, *threads, *thread;

	child_await(fx, before, "ready");
	child_await(fx, boxed, "ready");
	recorder = start_recording(fx, "-a -F 99");
	/* How long it takes to start depends on this, and kernels differ a hundredfold. */
	must(fx,
	     "{ grep -hs verified_insns /proc/%d/fdinfo/* || true; } | cut -f2 | sort -n | sed -n "
	     "'$s/^/most=/p'",
	     recorder->pid);
	assert_between(printed(fx, "most"), 1000, 50000);
	run_to_done(fx, before);
	run_to_done(fx, boxed);
	must(fx, "stacks deep 3");
	framework = start(fx, "env PAUSE=1 load-plugin 10 \"$WORKLOADS/libtorch_cpu.so\"");
	eventually(fx, "sleep 1; opscope report | grep 'libtorch_cpu.so could run before'");
	child_proceed(framework);
	assert_int_equal(child_wait(framework), 0);
	report = stop_recording(fx, recorder);

	assert_process_spun(fx, row(report, "processes", "name", "spin"),
			    "_start;*;main;work;heavy*", 750);
	assert_process_spun(fx, row(report, "processes", "name", "inside"),
			    "_start;*;main;work;heavy*", 750);
	assert_process_spun(fx, row(report, "processes", "name", "stacks"),
			    "_start;*;main;recurse;recurse;recurse;spinner*", 300);
	assert_string_equal(text(row(report, "processes", "name", "inside"), "container"), ID);
	assert_true(cJSON_IsNull(at(row(report, "processes", "name", "spin"), "container")));
	assert_between(number(row(report, "containers", "id", ID), "cpu_ns"), 900 * MS, 5000 * MS);
	assert_between(stack_share(fx, "--container c0ffee", "*;work;*"), 0.8, 1);
	assert_true(cJSON_IsNull(at(report, "memory.heap")));
	assert_int_equal(number(op(report, "aten::mm"), "calls"), 1);
	row(report, "processes", "name", "kthreadd");
	threads = at(report, "waits.threads");
	cJSON_ArrayForEach(thread, threads) {
		assert_int_not_equal(number(thread, "tid"), 0);
		assert_between(number(thread, "blocked_ns"), 0,
			       number(report, "session.duration_ns"));
	}
}

TEST(a_container_a_cgroup_and_the_host_are_dumped)
{
	struct child *boxed = start_container(fx, "dumped", "/dumped/docker-" DUMPED_ID ".scope",
					      "\"/inside\",\"10\"", "");
	const char *const targets[] = { "--container d0d0", "--cgroup /sys/fs/cgroup/dumped",
					"-a" };

	child_await(fx, boxed, "ready");
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
		const cJSON *dumped = parse(fx, must(fx, "opscope dump %s -f json", targets[i]));
		const cJSON *thread = row(dumped, "threads", "name", "inside");

		assert_int_equal(cJSON_GetArraySize(at(dumped, "threads")) > 1,
				 strcmp(targets[i], "-a") == 0);
		assert_text(thread, "reason", "pipe");
		row(thread, "stack", "function", "main");
		row(thread, "stack", "function", "_start");
	}
	run_to_done(fx, boxed);
	child_proceed(boxed);
	assert_int_equal(child_wait(boxed), 0);
}

TEST(a_container_with_what_is_run_in_it_later)
{
	struct child *boxed = start_container(fx, "b", "/docker/" OTHER_ID, "\"/inside\",\"500\"",
					      ""),
		     *recorder;
	const cJSON *report, *processes, *process;
	int spinners = 0;

	child_await(fx, boxed, "ready");
	recorder = start_recording(
		fx, "--container DECADE --heap off --ops off --tensors off --custom off " LEAN);
	must(fx, "spin 200; yes | crun exec b /inside 500; true");
	run_to_done(fx, boxed);
	child_proceed(boxed);
	assert_int_equal(child_wait(recorder), 0);
	report = parse(fx, read_file(fx, "r.json"));
	processes = at(report, "processes");
	cJSON_ArrayForEach(process, processes) {
		assert_string_not_equal(text(process, "name"), "spin");
		if (strcmp(text(process, "name"), "inside") == 0) {
			assert_string_equal(text(process, "container"), OTHER_ID);
			assert_process_spun(fx, process, "_start;*;main;work;heavy*", 375);
			spinners++;
		}
	}
	assert_int_equal(spinners, 2);
}

/* systemd removes a container's cgroup as soon as it is empty. */
TEST(a_process_keeps_its_container_if_both_are_gone_before_its_exec_is_read)
{
	struct child *boxed, *recorder;

	must(fx, "mkdir " BRIEF);
	boxed = start(fx, "sh -c 'echo 0 >" BRIEF
			  "/cgroup.procs; echo ready; read line; exec spin 10'");
	child_await(fx, boxed, "ready");
	recorder = start_recording(
		fx, "-p %d --heap off --ops off --tensors off --custom off " LEAN, boxed->pid);
	kill(recorder->pid, SIGSTOP);
	child_proceed(boxed);
	assert_int_equal(child_wait(boxed), 0);
	must(fx, "rmdir " BRIEF);
	assert_int_equal(child_stop(recorder, SIGCONT), 0);
	assert_text(row(parse(fx, read_file(fx, "r.json")), "processes", "name", "spin"),
		    "container", ID);
}

TEST(an_empty_cgroup_waits_for_its_job_on_a_host_with_a_cpu_offline)
{
	struct child *recorder;

	must(fx, "mkdir -p /sys/fs/cgroup/jobs/one; echo 0 >/sys/devices/system/cpu/cpu1/online");
	recorder = start_recording(
		fx, "--cgroup /jobs --heap off --ops off --tensors off --custom off " LEAN);
	must(fx, "echo $$ >/sys/fs/cgroup/jobs/one/cgroup.procs; exec spin 1000");
	must(fx, "rmdir /sys/fs/cgroup/jobs/one /sys/fs/cgroup/jobs");
	assert_int_equal(child_wait(recorder), 0);
	must(fx, "echo 1 >/sys/devices/system/cpu/cpu1/online");
	assert_process_spun(fx, at(parse(fx, read_file(fx, "r.json")), "processes.0"),
			    "_start;*;main;work;heavy*", 750);
}

/* Where uprobe_multi is missing, this takes the other way of attaching. */
TEST(probes_count_exactly_from_inside_a_privileged_container)
{
	const cJSON *report;
	struct child *boxed;

	must(fx, "mkdir -p c/lower; cp \"$(command -v opscope)\" \"$WORKLOADS/allocate\" c/lower");
	boxed = start_container(fx, "c", "/tools",
				"\"/"
				"opscope\",\"record\",\"-qF99\",\"--heap=exact\",\"--ops=exact\","
				"\"--probe=hold_*\",\"--without=io,gc,gpu,cuda,pages,sched\","
				"\"--report=r.json\",\"/allocate\",\"peak\"",
				"," BIND("/usr"));
	child_proceed(boxed);
	child_proceed(boxed);
	assert_int_equal(child_wait(boxed), 0);
	report = parse(fx, read_file(fx, "c/rootfs/r.json"));
	assert_between(number(report, "processes.0.pid"), 2, 5);
	assert_int_equal(number(op(report, "hold_two"), "timed_calls"), 1);
	assert_int_equal(site_total(report, "hold_three", "peak_bytes"), 3 * MIB);
	assert_int_equal(site_total(report, "hold_four_later", "allocated_bytes"), 4 * MIB);
	assert_int_equal(site_total(report, "_start", "allocations"),
			 number(report, "memory.heap.allocations"));
}

TEST(an_agent_saves_who_held_the_memory_of_a_pod_that_was_killed)
{
	struct child *agent;
	const cJSON *report;

	must(fx, "echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir -p " POD "/" ID
		 "; echo 40M >/sys/fs/cgroup/kubepods/memory.max; "
		 "mount -t tmpfs none /var/log; mkdir -p /var/log/pods/prod_model-0_" POD_UID);
	agent = start(fx, "opscope agent -o a --listen 9000 --period 5s --ops off --tensors off "
			  "--custom off --gpu off --without io,gc,sched --cgroup /kubepods 2>log");
	eventually(fx, "grep 'metrics are at' log");
	assert_int_equal(run(fx, "echo $$ >" POD "/" ID "/cgroup.procs; exec memory hoard"), 137);
	eventually(fx, "grep 'saved the latest' log");
	assert_contains(must(fx, "busybox ip link set lo up; busybox wget -qO- -Y off "
				 "http://127.0.0.1:9000/metrics"),
			"opscope_oom_kills_total{container=\"" ID
			"\",namespace=\"prod\",pod=\"model-0\"} 1\n");
	assert_int_equal(child_stop(agent, SIGTERM), 0);
	assert_contains(must(fx, "cat a/saved-*-oom/report.txt"), "was killed for want of memory");
	report = parse(fx, must(fx, "opscope report a/saved-*-oom -f json"));
	assert_true(cJSON_IsTrue(at(row(report, "processes", "name", "memory"), "oom_killed")));
	assert_between(stack_total(report, "memory.resident.sites", "hoard", "peak_bytes"),
		       25 * MIB, 50 * MIB);
}

TEST(python_frames_and_a_seccomp_filter)
{
	const cJSON *report = record(fx, "--heap exact --ops off " LEAN "-- sandboxed");

	assert_string_equal(fx->out, "survived\n");
	assert_int_equal(site_total(report, "confined", "allocations"), 100);
	record(fx, "--heap off --ops off " LEAN "-- /usr/bin/python3 -SE "
		   "\"$OPSCOPE_TESTS/workloads/frames.py\" top");
	/* It spins for 0.4 s, in microseconds here. An emulated timer misses some samples. */
	assert_between(stack_weight(fx, "", "_start;*;top (frames.py:*);middle (*);leaf (*"), 1e5,
		       6e5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(the_whole_host_with_old_and_new_processes_and_a_container),
		IN_FIXTURE(a_container_a_cgroup_and_the_host_are_dumped),
		IN_FIXTURE(a_container_with_what_is_run_in_it_later),
		IN_FIXTURE(a_process_keeps_its_container_if_both_are_gone_before_its_exec_is_read),
		IN_FIXTURE(an_empty_cgroup_waits_for_its_job_on_a_host_with_a_cpu_offline),
		IN_FIXTURE(probes_count_exactly_from_inside_a_privileged_container),
		IN_FIXTURE(an_agent_saves_who_held_the_memory_of_a_pod_that_was_killed),
		IN_FIXTURE(python_frames_and_a_seccomp_filter),
	};

	return is_in_guest() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
