/* Debian's Docker and containerd, with the cgroupfs driver. */
#include <signal.h>

#include "support/engines.h"

/* The daemon is in a cgroup of its own, as under any init. */
static struct child *start_docker(struct fixture *fx)
{
	struct child *daemon;

	must(fx, "mount -t tmpfs none /var/lib; mkdir /sys/fs/cgroup/daemon");
	docker_configure(fx, "cgroupfs");
	/* Under emulation, dockerd would give up waiting for a containerd of its own. */
	start(fx, "containerd 2>containerd.log");
	must(fx, "until ctr version; do sleep 1; done");
	daemon = start(fx, "sh -c 'echo $$ >/sys/fs/cgroup/daemon/cgroup.procs; exec dockerd "
			   "--containerd /run/containerd/containerd.sock' 2>dockerd.log");
	must(fx, "until grep 'API listen' dockerd.log; do sleep 1; done");
	docker_prepare(fx, "cgroupfs");
	return daemon;
}

/* The daemon is slow to start under emulation, so one test has it all. */
TEST(dockers_containers_are_swept_and_recorded)
{
	struct child *daemon = start_docker(fx);

	check_docker_sweeps(fx);
	check_unmeasured_container(fx, "/elsewhere");
	check_docker_recording(fx);
	check_containerd_recording(fx, "");
	child_stop(daemon, SIGTERM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(dockers_containers_are_swept_and_recorded),
	};

	setenv("TIMEOUT_S", "900", false);
	return is_in_guest() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
