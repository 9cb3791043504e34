/* The agent's unit, as it is shipped, under a systemd that is pid 1. */
#include <fcntl.h>

#include "support/reports.h"

#define UNIT "opscope-agent"
#define CAPTURES "/var/lib/opscope/agent"
#define LIBRARY "\"$WORKLOADS/libtorch_cpu.so\" "
#define BREAKPOINT 0xcc
/* Prints "prog 12" or "link 3" for each. systemd has programs of its own on cgroups. */
#define LIST_BPF                                                                            \
	"for kind in prog link; do bpftool $kind | awk -v kind=$kind '/^[0-9]+:/ && $2 !~ " \
	"/^cgroup/ "                                                                        \
	"{ print kind, $1 + 0 }'; done"

/* Compares the code of each file that a process has mapped with that file. */
static int count_breakpoints(struct fixture *fx, pid_t pid)
{
	const char *process = fixture_keep(fx, string_printf("/proc/%d/", pid));
	char *maps = (char *)read_file(fx, fixture_keep(fx, concat(process, "maps", NULL)));
	scoped(fd) int memory =
		open(fixture_keep(fx, concat(process, "mem", NULL)), O_RDONLY | O_CLOEXEC);
	int count = 0;

	for (char *line; (line = strsep(&maps, "\n"));) {
		if (!strstr(line, " r-xp ") || !strchr(line, '/'))
			continue;
		scoped(fd) int file = open(strchr(line, '/'), O_RDONLY | O_CLOEXEC);
		off_t start = strtol(line, &line, 16);
		size_t size_bytes = strtol(line + 1, &line, 16) - start;
		scoped(memory) uint8_t *mapped = xmalloc(size_bytes);
		scoped(memory) uint8_t *stored = xcalloc(1, size_bytes);

		assert_int_equal(pread(memory, mapped, size_bytes, start), size_bytes);
		assert_true(pread(file, stored, size_bytes,
				  strtol(line + strlen(" r-xp "), NULL, 16)) > 0);
		for (size_t i = 0; i < size_bytes; i++) {
			if (mapped[i] != stored[i]) {
				assert_int_equal(mapped[i], BREAKPOINT);
				count++;
			}
		}
	}
	return count;
}

/* Loading a source takes seconds under emulation, so most are left out. */
static void install_unit(struct fixture *fx)
{
	must(fx,
	     "mkdir bin; ln -s \"$(command -v opscope)\" bin; sed \"s|@PREFIX@|$PWD|\" "
	     "\"$OPSCOPE_TESTS\"/../packaging/" UNIT ".service >/etc/systemd/system/" UNIT
	     ".service && mount -t tmpfs none /etc/default && echo 'OPSCOPE_OPTIONS=--ops exact "
	     "--listen 9000 --without io,gc,gpu,cuda,pages,sched' >/etc/default/" UNIT
	     " && systemctl daemon-reload");
}

/* Leaves what the kernel then has of the agent's in the file "loaded". */
static void await_probes(struct fixture *fx, const struct child *target)
{
	eventually(fx, "sleep 1; busybox wget -qO- -Y off http://127.0.0.1:9000/metrics | grep -x "
		       "'opscope_recording 1'");
	for (int tries = 0; tries < 300 && !count_breakpoints(fx, target->pid); tries++)
		usleep(100000);
	assert_true(count_breakpoints(fx, target->pid) > 0);
	must(fx, LIST_BPF " >loaded; grep prog loaded && grep link loaded");
}

/* The kernel frees a program a moment after its last descriptor is closed. */
static void assert_earlier_probes_are_gone(struct fixture *fx)
{
	eventually(fx, LIST_BPF " >now && ! grep -xFf loaded now >&2");
}

static void assert_nothing_is_left(struct fixture *fx, const struct child *target)
{
	assert_int_equal(count_breakpoints(fx, target->pid), 0);
	assert_string_equal(must(fx,
				 "cat /sys/kernel/tracing/uprobe_events; ! pgrep -l "
				 "'opscope|probe-keeper' && ! ls -d /sys/fs/cgroup/*/" UNIT "*"),
			    "");
	eventually(fx, LIST_BPF " >now && ! grep . now >&2");
	assert_string_equal(must(fx, "systemctl show -P ActiveState,Result " UNIT " | sort"),
			    "inactive\nsuccess\n");
}

static void call_operator(struct fixture *fx, struct child *target)
{
	child_proceed(target);
	child_await(fx, target, "loaded");
}

TEST(the_unit_leaves_no_probe_when_it_is_restarted_killed_or_stopped)
{
	struct child *target =
		start(fx, "env PAUSE=1 KEEP=1 load-plugin 10 " LIBRARY LIBRARY LIBRARY LIBRARY);
	const cJSON *report;

	child_await(fx, target, "loaded");
	install_unit(fx);
	assert_nothing_is_left(fx, target);

	must(fx, "systemctl start " UNIT);
	await_probes(fx, target);
	call_operator(fx, target);

	must(fx, "systemctl restart " UNIT);
	assert_earlier_probes_are_gone(fx);
	await_probes(fx, target);
	call_operator(fx, target);

	must(fx, "systemctl kill --kill-who=main --signal=KILL " UNIT);
	assert_earlier_probes_are_gone(fx);
	await_probes(fx, target);
	assert_string_equal(must(fx, "systemctl show -P NRestarts " UNIT), "1\n");
	call_operator(fx, target);

	must(fx, "systemctl stop " UNIT);
	assert_nothing_is_left(fx, target);
	report = parse(fx, must(fx, "opscope report -f json " CAPTURES));
	assert_int_equal(number(op(report, "aten::mm"), "calls"), 3);

	/* This stop comes while the recorder is still loading its programs. */
	must(fx, "systemctl start " UNIT "; until pgrep probe-keeper; do sleep 0.1; done; "
		 "systemctl stop " UNIT);
	assert_nothing_is_left(fx, target);
	child_proceed(target);
	assert_int_equal(child_wait(target), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_unit_leaves_no_probe_when_it_is_restarted_killed_or_stopped),
	};

	return is_in_guest() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
