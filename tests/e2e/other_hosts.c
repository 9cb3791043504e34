/*
 * Hosts that are not like the one that runs the tests. Each is imitated by masking a feature, or in
 * a mount namespace. tests/slow has what takes a guest: oldest_kernel.c and many_cpus.c.
 */
#include <fcntl.h>
#include <libelf.h>
#include <linux/bpf.h>
#include <xxhash.h>

#include "base/proc.h"
#include "host/benchmark.h"
#include "support/reports.h"

#define SUDO "env SUDO_UID=65534 SUDO_GID=65534 "
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups "
#define LAST_HELPER_OF_5_15 BPF_FUNC_task_pt_regs

/* Nothing can be written but the test's own directory and the places that a test mounts. */
#define READ_ONLY_HOST                                                                   \
	"mount --bind $PWD $PWD; cd $PWD; mount -t tmpfs -o ro,mode=755 none /var/lib; " \
	"for place in / /tmp /run /dev/shm /dev; do if mountpoint -q $place; then "      \
	"mount -o remount,bind,ro $place; fi; done; "                                    \
	"for place in /sys/kernel/tracing /sys/kernel/debug; do if [ -d $place ]; then " \
	"mount -t tmpfs -o ro none $place; fi; done; "
#define WRITABLE_RUN "mount -t tmpfs -o mode=755 none /run; "
#define NOEXEC_RUN "mount -t tmpfs -o mode=755,noexec none /run; "
#define WRITABLE_SHM "mount -t tmpfs -o mode=1777 none /dev/shm; "
#define OWN_DEV                                                                                 \
	"mkdir -p dev; mount -t tmpfs -o mode=755 none dev; cp -a /dev/null /dev/urandom dev; " \
	"mount -n --move dev /dev; "

/* The command goes on after opscope has ended, and then says where its libraries are. */
#define LIBRARIES_AFTERWARDS                                                                 \
	SUDO "opscope record -q --heap sampled --nvtx -- sh -c \"(until [ -e ended ]; do "   \
	     "sleep 0.05; done; grep -om1 /.*sampler- /proc/self/maps; "                     \
	     "cat \\$NVTX_INJECTION64_PATH | wc -c; echo done) &\" >out 2>&1; touch ended; " \
	     "until grep -q ^done out; do sleep 0.05; done; rm ended; cat out"

/* Runs the script in a mount namespace that imitates a host with a read-only root. */
static int on_read_only_host(struct fixture *fx, const char *mounts, const char *script)
{
	return run(fx, "chown 65534 .; unshare -m bash -ec '" READ_ONLY_HOST "%s umask 077; %s'",
		   mounts, script);
}

static void assert_libraries_are_in(struct fixture *fx, const char *mounts, const char *directory)
{
	if (on_read_only_host(fx, mounts, LIBRARIES_AFTERWARDS) != 0)
		fail_msg("%s", fx->err);
	assert_contains(fx->out, fixture_keep(fx, concat(directory, "/sampler-\n", NULL)));
	assert_null(strstr(fx->out, "\n0\n"));
}

TEST(the_libraries_outlive_opscope_without_var_lib)
{
	assert_libraries_are_in(fx, WRITABLE_RUN, "/run/opscope");
	assert_libraries_are_in(fx,
				"mount -t tmpfs -o mode=755 none /var; " NOEXEC_RUN WRITABLE_SHM,
				"/dev/shm/opscope");
	assert_libraries_are_in(fx, "mount -t tmpfs -o mode=755,noexec none /var/lib; " OWN_DEV,
				"/dev/opscope");
}

TEST(a_directory_that_another_user_could_fill_is_passed_over)
{
	static const char *const plants[] = {
		AS_NOBODY "mkdir /dev/shm/opscope; ",
		"mkdir roots; " AS_NOBODY "ln -s $PWD/roots /dev/shm/opscope; ",
		"mkdir -m 777 /dev/shm/opscope; ",
		"chmod -t /dev/shm; ",
	};

	for (size_t i = 0; i < ARRAY_SIZE(plants); i++) {
		assert_int_not_equal(
			on_read_only_host(fx,
					  fixture_keep(fx, concat(WRITABLE_SHM, plants[i], NULL)),
					  "opscope record -q --heap sampled -- echo ran"),
			0);
		assert_string_equal(fx->out, "");
		assert_contains(fx->err, "/run/opscope");
		assert_contains(fx->err, "do without --heap sampled");
	}
}

TEST(peaks_are_read_from_where_they_could_be_kept_and_not_from_a_users_directory)
{
	const char *model = fixture_keep(fx, proc_cpu_model() ?: xstrdup(""));
	const char *plant = fixture_keep(
		fx, string_printf("mkdir -m 755 $place; echo 11 33 2 4 0 0 0 0 0 0 0 0 3 "
				  ">$place/roofs-%08x-%d; ",
				  XXH32(model, strlen(model), 0), benchmark_cpu_count()));

	on_read_only_host(fx,
			  fixture_keep(fx, concat(NOEXEC_RUN "place=/run/opscope; ", plant, NULL)),
			  "opscope doctor");
	assert_contains(fx->out, "11 GFLOP/s");
	on_read_only_host(fx,
			  fixture_keep(fx, concat(WRITABLE_SHM "place=/dev/shm/opscope; ", plant,
						  "chown 65534 $place; ", NULL)),
			  "opscope doctor");
	assert_contains(fx->out, "not measured yet");
}

TEST(a_recording_needs_no_place_but_its_output_and_no_tracefs)
{
	const cJSON *report;

	assert_int_equal(
		on_read_only_host(
			fx, "", "opscope record -q --report r.json --probe spin:heavy -- spin 100"),
		0);
	report = parse(fx, read_file(fx, "r.json"));
	assert_int_equal(number(op(report, "heavy"), "calls"), 5);
	assert_true(number(report, "cpu.samples") > 0);
	assert_true(number(report, "waits.totals.on_cpu_ns") > 0);
	assert_string_equal(text(report, "io.status"), "exact");

	assert_int_equal(
		on_read_only_host(fx, "", "opscope record -q --report r.json -- annotated"), 0);
	report = parse(fx, read_file(fx, "r.json"));
	assert_true(!cJSON_IsNull(at(report, "roofline")) || *text(report, "roofline_reason"));

	assert_int_equal(on_read_only_host(fx, WRITABLE_SHM,
					   "mkfifo fifo; cat fifo >piped.ops & opscope record -q "
					   "-o fifo -- true; wait"),
			 0);
	assert_true(cJSON_IsTrue(
		at(parse(fx, must(fx, "opscope report piped.ops -f json")), "session.complete")));
}

/* The list of online CPUs is repeated, so that each of its entries gets events and descriptors. */
TEST(the_descriptors_that_it_asks_for_are_enough_for_256_cpus)
{
	const char *const on_256_cpus =
		"yes \"$(lscpu -p=cpu | grep -v '#')\" | head -256 | paste -sd, >online; "
		"unshare -m sh -ec 'mount --bind online /sys/devices/system/cpu/online; "
		"prlimit -n%d opscope record -q -F 1 --report r.json -- true'";
	int needed;

	assert_int_not_equal(run(fx, on_256_cpus, 1024), 0);
	assert_contains(fx->err, "recording needs ");
	needed = (int)strtol(strstr(fx->err, "needs ") + strlen("needs "), NULL, 10);
	must(fx, on_256_cpus, needed);
	assert_null(strstr(read_file(fx, "r.json"), strerror(EMFILE)));
	assert_string_equal(text(parse(fx, read_file(fx, "r.json")), "io.status"), "exact");
}

/* Linux 5.15 refuses a hash map that grows, or logs a warning. */
TEST(without_the_maps_allocator_no_hash_map_grows_and_nothing_is_lost)
{
	struct child *target = start(fx, "sleep 100"), *recorder;
	const cJSON *report;

	setenv("OPSCOPE_NO_MAP_ALLOCATOR", "1", true);
	recorder = start_recording(fx, "-p %d", target->pid);
	report = record(fx, "-- files");
	must(fx, "opscope doctor | grep '^limited *map_memory'");
	unsetenv("OPSCOPE_NO_MAP_ALLOCATOR");
	assert_int_equal(number(row(report, "io.files", "name",
				    fixture_keep(fx, concat(fx->directory, "/data.bin", NULL))),
				"write.calls"),
			 250);
	assert_string_equal(must(fx,
				 "awk '/^map_type/ { type = $2 } /^map_flags/ && type == %d { "
				 "print $2 }' /proc/%d/fdinfo/* | sort -u",
				 BPF_MAP_TYPE_HASH, recorder->pid),
			    "0x0\n");
	stop_recording(fx, recorder);
}

TEST(a_path_that_is_too_long_keeps_its_last_parts)
{
	const char *part = must(fx, "printf %%0199d 7");

	must(fx, "mkdir -p a%s/b%s/c%s/d%s", part, part, part, part);
	row(record(fx, "-- sh -c 'echo >a%s/b%s/c%s/d%s/leaf'", part, part, part, part), "io.files",
	    "name", fixture_keep(fx, string_printf(".../c%s/d%s/leaf", part, part)));
}

/* Helpers are numbered in the order in which they came. Returns how many calls there are. */
static int check_helpers(const char *path, const Elf_Data *code)
{
	const struct bpf_insn *instructions = code->d_buf;
	int calls = 0;

	for (size_t i = 0; i < code->d_size / sizeof(*instructions); i++) {
		int helper = instructions[i].imm;

		if (instructions[i].code != (BPF_JMP | BPF_CALL) || instructions[i].src_reg)
			continue;
		calls++;
		/* The I/O source has a second program, for kernels without this one. */
		if (helper == BPF_FUNC_find_vma && strstr(path, "/io.bpf.o"))
			continue;
		if (helper > LAST_HELPER_OF_5_15)
			fail_msg("%s calls helper %d, which Linux 5.15 lacks", path, helper);
	}
	return calls;
}

TEST(no_program_calls_a_helper_that_linux_5_15_lacks)
{
	int calls = 0;
	char *paths;

	require_plain_build();
	paths = (char *)must(fx, "ls \"$WORKLOADS\"/../../bpf/*.bpf.o");
	elf_version(EV_CURRENT);
	for (const char *path; *(path = strsep(&paths, "\n"));) {
		scoped(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
		Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

		for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
			if (elf64_getshdr(section)->sh_flags & SHF_EXECINSTR)
				calls += check_helpers(path, elf_getdata(section, NULL));
		}
		elf_end(elf);
	}
	assert_true(calls > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_libraries_outlive_opscope_without_var_lib),
		IN_FIXTURE(a_directory_that_another_user_could_fill_is_passed_over),
		IN_FIXTURE(
			peaks_are_read_from_where_they_could_be_kept_and_not_from_a_users_directory),
		IN_FIXTURE(a_recording_needs_no_place_but_its_output_and_no_tracefs),
		IN_FIXTURE(the_descriptors_that_it_asks_for_are_enough_for_256_cpus),
		IN_FIXTURE(without_the_maps_allocator_no_hash_map_grows_and_nothing_is_lost),
		IN_FIXTURE(a_path_that_is_too_long_keeps_its_last_parts),
		IN_FIXTURE(no_program_calls_a_helper_that_linux_5_15_lacks),
	};

	return RUN_TESTS(tests);
}
