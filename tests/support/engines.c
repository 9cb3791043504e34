#include "support/engines.h"

#include <signal.h>

#define SWEEP "opscope sweep --idle 0 --warmup 0 --repeat 1 --cpus 1 --engine docker "
#define FILL_MEMORY                                                    \
	"--image tiny --memory 128M --engine-arg=--env=MIB={size} -- " \
	"/bin/sh -c 'busybox nproc; busybox dd if=/dev/zero of=/dev/shm/x bs=1M count=$MIB'"
#define SPIN "/bin/sh -c 'while :; do :; done'"
/* Loading a source takes seconds under emulation. */
#define LEAN                                                               \
	"-F 99 --heap off --ops off --tensors off --custom off --gpu off " \
	"--without io,gc,pages,sched "

void docker_configure(struct fixture *fx, const char *driver)
{
	must(fx,
	     "mount -t tmpfs none /etc/docker && echo '{ \"bridge\": \"none\", \"iptables\": "
	     "false, "
	     "\"storage-driver\": \"vfs\", \"exec-opts\": [\"native.cgroupdriver=%s\"] }' "
	     ">/etc/docker/daemon.json",
	     driver);
}

void docker_prepare(struct fixture *fx, const char *driver)
{
	/* Debian's client, whatever other is on PATH. */
	must(fx,
	     "mkdir -p client root/bin; ln -s /usr/bin/docker client; cp /bin/busybox root/bin; "
	     "ln -s busybox root/bin/sh");
	setenv("PATH", fixture_keep(fx, concat(fx->directory, "/client:", getenv("PATH"), NULL)),
	       true);
	assert_string_equal(must(fx, "docker info --format '{{.CgroupDriver}}' | tr -d '\\n'"),
			    driver);
	must(fx, "tar -C root -c . | docker import - tiny");
}

static const cJSON *cells_of(struct fixture *fx, const char *directory)
{
	return at(parse(fx, must(fx, "cat %s/manifest.json", directory)), "cells");
}

static const char *describe_cgroups(struct fixture *fx)
{
	return must(fx,
		    "cd /sys/fs/cgroup; cat cgroup.subtree_control; ls -d */; find -name "
		    "'*opscope*'; [[ ! -d /run/systemd/system ]] || systemctl list-units --plain "
		    "--no-legend --type slice,scope | cut -d' ' -f1");
}

void check_docker_sweeps(struct fixture *fx)
{
	const char *before = describe_cgroups(fx);
	const cJSON *cells;

	must(fx, SWEEP "--size 80 -o a " FILL_MEMORY);
	cells = cells_of(fx, "a");
	assert_text(cells, "0.status", "ok");
	assert_between(number(cells, "0.peak_memory_bytes"), 80 * MIB, 128 * MIB);
	assert_true(number(cells, "0.cpu_ms_per_request") > 0);
	assert_non_null(find_row(parse(fx, must(fx, "opscope report -f json a/cells/1.ops")),
				 "processes", "command", "busybox nproc"));

	/* Each cell has its own figures, in whichever order they run. */
	must(fx, SWEEP "--no-profile --size 8,200 -o b " FILL_MEMORY);
	cells = cells_of(fx, "b");
	assert_text(cells, "0.status", "ok");
	assert_between(number(cells, "0.peak_memory_bytes"), 8 * MIB, 64 * MIB);
	assert_text(cells, "1.status", "oom");
	assert_string_equal(must(fx, "grep -hx '[0-9]' b/cells/[12].log"), "1\n1\n");
	assert_string_equal(must(fx, "docker ps -aq"), "");
	assert_string_equal(describe_cgroups(fx), before);
}

void check_unmeasured_container(struct fixture *fx, const char *parent)
{
	const cJSON *cell;

	run(fx, SWEEP "--image tiny --engine-arg=--cgroup-parent=%s -o c -- /bin/sh -c :", parent);
	cell = at(cells_of(fx, "c"), "0");
	assert_text(cell, "status", "failed");
	assert_contains(text(cell, "detail"), "was not measured");
	assert_false(cJSON_IsNumber(cJSON_GetObjectItem(cell, "peak_memory_bytes")));
	assert_false(cJSON_IsNumber(cJSON_GetObjectItem(cell, "cpu_ms_per_request")));
	assert_string_equal(must(fx, "docker ps -aq; ! ls -d /sys/fs/cgroup/opscope_*"), "");
}

/*
 * There is no network, so the base image is a stand-in. Its pip notes what it was asked for, and
 * its python3 prints that note and serves on the port that the runner is given.
 */
void check_runner_image(struct fixture *fx)
{
	must(fx, "cp -a root base; cd base; mkdir www; echo {} | tee www/index.html >www/infer; "
		 "printf '#!/bin/sh\\necho pip \"$@\" >/installed\\n' >bin/pip; "
		 "printf '#!/bin/sh\\nbusybox cat /installed; [ $4 = 0 ] || exec busybox httpd -f "
		 "-h /www -p "
		 "127.0.0.1:$4\\n' >bin/python3; chmod +x bin/pip bin/python3; "
		 "tar -c . | docker import - $(sed -n 's/^FROM //p' "
		 "\"$OPSCOPE_TESTS\"/../user/sweep/runner/Containerfile)");
	must(fx, SWEEP "--no-profile --model some/model -o d");
	assert_text(cells_of(fx, "d"), "0.status", "ok");
	assert_true(number(cells_of(fx, "d"), "0.peak_memory_bytes") > 0);
	must(fx, "grep '^pip install .* transformers' d/cells/1.log");
	must(fx, "grep $(docker image inspect --format '{{.Id}}' opscope-runner) d/manifest.json");
	assert_string_equal(must(fx, "docker ps -aq; ! ls -d /sys/fs/cgroup/opscope_*"), "");
}

static void assert_only_a_spinning_shell(const cJSON *report)
{
	assert_length(report, "processes", 1);
	assert_text(report, "processes.0.name", "sh");
	assert_true(number(report, "cpu.samples") > 0);
}

static void check_agents_labels(struct fixture *fx, const char *id)
{
	struct child *agent = start(fx, "opscope agent -a -o agent --listen 9000 --period 2s " LEAN
					"2>agent.log");

	eventually(fx, "sleep 1; busybox wget -qO- -Y off http://127.0.0.1:9000/metrics | "
		       "grep '^opscope_processes{container='");
	assert_string_equal(fx->out, fixture_keep(fx, concat("opscope_processes{container=\"", id,
							     "\"} 1\n", NULL)));
	assert_int_equal(child_stop(agent, SIGTERM), 0);
}

void check_docker_recording(struct fixture *fx)
{
	const char *id =
		must(fx, "docker run -d --name spinner --network none tiny " SPIN " | tr -d '\\n'");
	const char *const names[] = { fixture_keep(fx, xstrndup(id, 12)), "spinner" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const cJSON *report = record(fx, LEAN "--container %s -d 1s", names[i]);

		assert_text(report, "containers.0.id", id);
		assert_only_a_spinning_shell(report);
	}
	assert_text(parse(fx, must(fx, "opscope dump -f json --container spinner")),
		    "threads.0.name", "sh");
	check_agents_labels(fx, id);
	must(fx, "docker kill spinner");
	assert_int_not_equal(run(fx, "opscope dump --container spinner"), 0);
	assert_contains(fx->err, "is not running");
}

/* With ctr, the user chooses the id, and it need not be hexadecimal. */
void check_containerd_recording(struct fixture *fx, const char *options)
{
	const cJSON *report;

	must(fx, "ctr run -d --null-io %s --rootfs \"$PWD/root\" web " SPIN, options);
	report = record(fx, LEAN "--container web -d 1s");
	assert_only_a_spinning_shell(report);
	assert_int_equal(
		number(report, "processes.0.pid"),
		strtol(must(fx, "ctr task ls | awk '$1 == \"web\" { print $2 }'"), NULL, 10));
	must(fx, "ctr task kill -s KILL web");
	eventually(fx, "ctr task ls | grep STOPPED");
	assert_int_not_equal(run(fx, "opscope dump --container web"), 0);
	assert_contains(fx->err, "no running container is 'web'");
}
