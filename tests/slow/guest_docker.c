/* Debian's Docker and containerd, with the cgroupfs driver. */
#include <signal.h>

#include "support/reports.h"

#define QUICK "opscope sweep --idle 0 --warmup 0 --repeat 1 --cpus 1 --image tiny "

/* The daemon is in a cgroup of its own, as under any init. */
static struct child *start_docker(struct fixture *fx)
{
	struct child *daemon;

	must(fx, "mount -t tmpfs none /var/lib; mount -t tmpfs none /etc/docker; mkdir -p root/bin "
		 "/sys/fs/cgroup/daemon; cp /bin/busybox root/bin; ln -s busybox root/bin/sh");
	/* Under emulation, dockerd would give up waiting for a containerd of its own. */
	start(fx, "containerd 2>containerd.log");
	must(fx, "until ctr version; do sleep 1; done");
	daemon = start(fx, "sh -c 'echo $$ >/sys/fs/cgroup/daemon/cgroup.procs; exec dockerd "
			   "--bridge none --iptables=false --storage-driver vfs --containerd "
			   "/run/containerd/containerd.sock' 2>dockerd.log");
	must(fx, "until grep 'API listen' dockerd.log; do sleep 1; done");
	must(fx, "tar -C root -c . | docker import - tiny");
	return daemon;
}

static const cJSON *first_cell(struct fixture *fx, const char *directory)
{
	return at(parse(fx, must(fx, "cat %s/manifest.json", directory)), "cells.0");
}

static void check_sweeps(struct fixture *fx)
{
	must(fx, QUICK "--engine docker --memory 128M --size 80 --engine-arg=--env=MIB={size} -o a "
		       "-- /bin/sh -c 'busybox dd if=/dev/zero of=/dev/shm/x bs=1M count=$MIB'");
	assert_text(first_cell(fx, "a"), "status", "ok");
	assert_between(number(first_cell(fx, "a"), "peak_memory_bytes"), 80 * MIB, 128 * MIB);
	assert_true(number(first_cell(fx, "a"), "cpu_ms_per_request") > 0);
	assert_non_null(find_row(parse(fx, must(fx, "opscope report -f json a/cells/1.ops")),
				 "processes", "name", "busybox"));

	run(fx,
	    QUICK "--engine docker --engine-arg=--cgroup-parent=/elsewhere -o b -- /bin/sh -c :");
	assert_text(first_cell(fx, "b"), "status", "failed");
	assert_contains(text(first_cell(fx, "b"), "detail"), "was not measured");
	assert_string_equal(must(fx, "docker ps -aq; ! ls -d /sys/fs/cgroup/opscope_*"), "");
}

static void check_recording(struct fixture *fx)
{
	const char *id = must(
		fx, "docker run -d --name spinner --network none tiny /bin/sh -c 'while :; do :; "
		    "done' | tr -d '\\n'");
	const cJSON *report = record(fx, "--container %.12s -d 2s", id);

	assert_text(report, "containers.0.id", id);
	assert_length(report, "processes", 1);
	assert_true(number(report, "cpu.samples") > 0);
	assert_text(parse(fx, must(fx, "opscope dump -f json --container spinner")),
		    "threads.0.name", "sh");
	must(fx, "docker kill spinner");
	assert_int_not_equal(run(fx, "opscope dump --container spinner"), 0);
	assert_contains(fx->err, "is not running");
}

/* The daemon is slow to start under emulation, so one test has it all. */
TEST(dockers_containers_are_swept_and_recorded)
{
	struct child *daemon = start_docker(fx);

	check_sweeps(fx);
	check_recording(fx);
	child_stop(daemon, SIGTERM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(dockers_containers_are_swept_and_recorded),
	};

	return is_in_guest() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
