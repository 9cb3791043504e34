/* Debian's Docker and containerd as systemd's services, with the systemd cgroup driver. */
#include "support/engines.h"

/* The daemon is slow to start under emulation, so one test has it all. */
TEST(dockers_containers_are_swept_and_recorded_under_systemd)
{
	docker_configure(fx, "systemd");
	/* Docker would see AppArmor there, whose tools are not installed. */
	must(fx, "umount /sys/kernel/security");
	must(fx, "systemctl start docker || { journalctl -u docker >&2; false; }");
	docker_prepare(fx, "systemd");
	check_docker_sweeps(fx);
	check_unmeasured_container(fx, "elsewhere.slice");
	check_runner_image(fx);
	check_docker_recording(fx);
	check_containerd_recording(fx,
				   "--runc-systemd-cgroup --cgroup system.slice:containerd:web");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(dockers_containers_are_swept_and_recorded_under_systemd),
	};

	setenv("TIMEOUT_S", "900", false);
	return is_in_guest() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
