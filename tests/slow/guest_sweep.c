/* Sweeps that need cgroups and containers. */
#include "support/reports.h"

#define QUICK "opscope sweep --idle 0 --no-profile --warmup 0 --repeat 1 "
#define CONTROLLERS "/sys/fs/cgroup/cgroup.subtree_control"
#define NO_CGROUP_IS_LEFT "! ls -d /sys/fs/cgroup/opscope_*"

static const cJSON *cells(struct fixture *fx)
{
	return at(parse(fx, read_file(fx, "opscope-sweep/manifest.json")), "cells");
}

TEST(limits_bind_and_an_oom_kill_is_a_result)
{
	const char *controllers = must(fx, "cat " CONTROLLERS);

	must(fx, QUICK "--cpus 1,2 --memory '16 MiB, 0.125gb' -- sh -c 'nproc; exec dd "
		       "if=/dev/zero of=/dev/null bs=40M count=1 status=none'");
	assert_string_equal(must(fx, "cut -d, -f1,2,5 opscope-sweep/summary.csv | xargs; cat "
				     "opscope-sweep/cells/[24].log; " NO_CGROUP_IS_LEFT),
			    "cpus,memory,status 1,16M,oom 1,128M,ok 2,16M,oom 2,128M,ok\n1\n2\n");
	assert_between(number(cells(fx), "0.peak_memory_bytes"), 15 * MIB, 17 * MIB);
	assert_between(number(cells(fx), "1.peak_memory_bytes"), 40 * MIB, 48 * MIB);
	assert_string_equal(must(fx, "cat " CONTROLLERS), controllers);
	must(fx, QUICK "-o unlimited -- cat " CONTROLLERS);
	assert_string_equal(read_file(fx, "unlimited/cells/1.log"), controllers);
}

/* Of two busy processes on one CPU, one is always waiting. One alone waits only for opscope. */
TEST(a_cell_with_more_work_than_cpus_is_under_pressure)
{
	must(fx, QUICK
	     "--cpus 1 --size 1,2 -- sh -c 'for i in $(seq {size}); do spin 3000 & done; wait'");
	assert_between(number(cells(fx), "0.cpu_pressure_share"), 0, 0.3);
	assert_between(number(cells(fx), "1.cpu_pressure_share"), 0.8, 1.01);
}

TEST(podman_runs_a_cell_within_its_limits_with_read_only_weights)
{
	const char *controllers = must(fx, "cat " CONTROLLERS);

	must(fx, "mount -t tmpfs none /var/lib; mount -t tmpfs none /var/cache; mkdir -p root/bin "
		 "w; echo kept >w/model; cp "
		 "/bin/busybox root/bin; ln -s busybox root/bin/sh; "
		 "printf "
		 "'[engine]\\nevents_logger=\"none\"\\nno_pivot_root=true\\n[containers]\\ndefault_"
		 "ulimits=[]\\n' >containers.conf");
	setenv("CONTAINERS_CONF", fixture_keep(fx, concat(fx->directory, "/containers.conf", NULL)),
	       true);
	setenv("STORAGE_DRIVER", "vfs", true);
	must(fx, "tar -C root -c . | podman import -q - tiny");
	must(fx, QUICK
	     "--image localhost/tiny --weights w --cpus 1 --memory 32M --size 1,64 -- /bin/sh -c "
	     "'nproc; echo lost >{weights}/model; cat {weights}/model; exec busybox dd "
	     "if=/dev/zero of=/dev/null bs={size}M count=1'");
	assert_string_equal(text(cells(fx), "0.status"), "ok");
	assert_string_equal(text(cells(fx), "1.status"), "oom");
	assert_contains(read_file(fx, "opscope-sweep/cells/1.log"), "Read-only file system");
	assert_string_equal(must(fx, "grep -x -e '[0-9]' -e kept opscope-sweep/cells/1.log; podman "
				     "ps -aq; " NO_CGROUP_IS_LEFT),
			    "1\nkept\n");
	assert_string_equal(must(fx, "cat " CONTROLLERS), controllers);
	must(fx,
	     "grep $(podman image inspect --format '{{.Id}}' tiny) opscope-sweep/manifest.json");
}

TEST(the_runners_image_is_built_once_until_it_is_asked_for_again)
{
	const char *command = QUICK "--model some/model --engine ./docker --cpus 1";

	must(fx, "printf '#!/bin/sh\\ncase $1 in build) grep -c ^FROM >>builds;; image) wc -l "
		 "<builds;; run) echo \"$@\" >ran; exit 1;; esac' >docker; chmod +x docker");
	must(fx, "%s -o a && %s -o b", command, command);
	assert_string_equal(read_file(fx, "builds"), "1\n");
	assert_contains(read_file(fx, "ran"), "--cpuset-cpus=0 ");
	assert_contains(read_file(fx, "ran"), "opscope-runner python3 -c");
	assert_int_equal(run(fx, "%s -o a --rebuild-image", command), 1);
	assert_contains(fx->err, "differs in its inputs (image)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(limits_bind_and_an_oom_kill_is_a_result),
		TIMING_TEST(a_cell_with_more_work_than_cpus_is_under_pressure),
		IN_FIXTURE(podman_runs_a_cell_within_its_limits_with_read_only_weights),
		IN_FIXTURE(the_runners_image_is_built_once_until_it_is_asked_for_again),
	};

	return is_in_guest() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
