/*
 * Debian has no Linux 5.15, which is the oldest that we support, so these tests boot its 5.10. Our
 * programs are compiled with stand-ins for what 5.10 lacks. In the guest, this program loads them.
 */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/proc.h"
#include "events.h"
#include "host/perf.h"
#include "io_maps.h"
#include "support/reports.h"

#define ROOT "\"$OPSCOPE_TESTS\"/.."
#define IN_GUEST ROOT "/tools/guest-run 5.10 "
#define MAPPED_FILES 200
#define STAND_IN_PID 0 /* what the programs read for any task */

/* The recorder leaves these out on 5.15, which lacks their helper or their tracepoint. */
static const char *const newer_programs[] = { "on_major_fault", "on_scheduled", "on_submit",
					      "on_submit_sqe", "on_complete" };

/* With is_constant, the settings are all 0, and the verifier removes the code that they rule out.
 */
static struct bpf_object *load(const char *path, bool is_constant)
{
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_program *program;
	struct bpf_map *map;

	assert_non_null(object);
	bpf_object__for_each_map(map, object) {
		uint32_t unwanted = BPF_F_NO_PREALLOC;

		if (!is_constant && bpf_map__map_flags(map) & BPF_F_RDONLY_PROG)
			unwanted |= BPF_F_RDONLY_PROG | BPF_F_MMAPABLE;
		if (bpf_map__type(map) == BPF_MAP_TYPE_TASK_STORAGE) {
			bpf_map__set_type(map, BPF_MAP_TYPE_HASH);
			bpf_map__set_max_entries(map, 16);
		}
		if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF)
			bpf_map__set_max_entries(map, getpagesize());
		else if (bpf_map__type(map) != BPF_MAP_TYPE_ARRAY)
			bpf_map__set_max_entries(map, MIN(bpf_map__max_entries(map), 1024));
		bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~unwanted);
	}
	for (size_t i = 0; i < ARRAY_SIZE(newer_programs); i++) {
		program = bpf_object__find_program_by_name(object, newer_programs[i]);
		if (program)
			bpf_program__set_autoload(program, false);
	}
	if (bpf_object__load(object) == 0)
		return object;
	bpf_object__close(object);
	return NULL;
}

static void the_verifier_takes_every_program(void **state)
{
	int refused = 0;
	glob_t objects;

	assert_int_equal(glob("*.bpf.o", 0, NULL, &objects), 0);
	for (size_t i = 0; i < 2 * objects.gl_pathc; i++) {
		struct bpf_object *object = load(objects.gl_pathv[i / 2], i % 2);

		print_message("%s: %s\n", objects.gl_pathv[i / 2], object ? "loaded" : "REFUSED");
		refused += !object;
		bpf_object__close(object);
	}
	globfree(&objects);
	assert_int_equal(refused, 0);
}

static void set_active(struct bpf_object *object)
{
	const struct bpf_map *map = bpf_object__find_map_by_name(object, ".bss");
	const struct btf *btf = bpf_object__btf(object);
	const struct btf_type *section = btf__type_by_id(btf, btf__find_by_name(btf, ".bss"));
	scoped(memory) char *variables = xcalloc(1, bpf_map__value_size(map));

	for (int i = 0; i < btf_vlen(section); i++) {
		const struct btf_var_secinfo *variable = &btf_var_secinfos(section)[i];

		if ((int)variable->type == btf__find_by_name(btf, "active"))
			variables[variable->offset] = true;
	}
	assert_int_equal(bpf_map_update_elem(bpf_map__fd(map), &(int){ 0 }, variables, BPF_ANY), 0);
}

static uint64_t major_faults_of(struct bpf_object *object, ino_t inode)
{
	int files = bpf_object__find_map_fd_by_name(object, "files");
	struct file_stats stats;
	struct file_key key;

	for (void *last = NULL; bpf_map_get_next_key(files, last, &key) == 0; last = &key) {
		if (key.inode == inode && bpf_map_lookup_elem(files, &key, &stats) == 0)
			return stats.totals[IO_MAJOR_FAULT].calls;
	}
	return 0;
}

/* Each file is new to the guest, so the first touch of its one page is a major fault. */
static void a_major_fault_finds_its_file_in_the_tree_of_mappings(void **state)
{
	struct bpf_object *object = load("io.bpf.o", true);
	struct perf_event_attr faults = { PERF_TYPE_SOFTWARE, .sample_period = 1,
					  .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ };
	const volatile char *pages[MAPPED_FILES];
	struct stat files[MAPPED_FILES];

	assert_non_null(object);
	set_active(object);
	bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "shared_targets"),
			    &(pid_t){ STAND_IN_PID }, &(struct target){ 1, 1 }, BPF_ANY);
	assert_non_null(bpf_program__attach_perf_event(
		bpf_object__find_program_by_name(object, "on_major_fault_by_tree"),
		perf_open(&faults, 0, -1)));
	for (int i = 0; i < MAPPED_FILES; i++) {
		scoped(memory) char *path = string_printf("file-%d", i);
		scoped(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);

		assert_int_equal(fstat(fd, &files[i]), 0);
		pages[i] = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	}
	for (int i = 0; i < MAPPED_FILES; i += 2)
		assert_int_equal(*pages[i], 'x');
	for (int i = 0; i < MAPPED_FILES; i++)
		assert_int_equal(major_faults_of(object, files[i].st_ino), i % 2 == 0);
}

static void the_kernel_has_logged_no_warning(void **state)
{
	char taint[32];

	proc_read(taint, sizeof(taint), "/proc/sys/kernel/tainted");
	assert_string_equal(taint, "0\n");
}

static void compile_for_the_guest(struct fixture *fx)
{
	must(fx,
	     "cp " ROOT "/bpf/* . && sed -i -E -f " ROOT "/tests/doubles/linux-5.15.sed *.[ch]");
	must(fx, "for source in *.bpf.c; do clang -target bpf -mcpu=v3 -O2 -g -I" ROOT "/include "
		 "-I" ROOT "/include/arch/x86_64 -isystem \"$OPSCOPE_CACHE\"/libbpf/include "
		 "-idirafter /usr/include/x86_64-linux-gnu -include " ROOT
		 "/tests/doubles/linux-5.15.h -c $source || exit; done");
}

TEST(an_older_verifier_takes_the_programs)
{
	compile_for_the_guest(fx);
	must(fx, "for i in $(seq 0 %d); do echo x >file-$i; done", MAPPED_FILES);
	assert_contains(must(fx, IN_GUEST "%s in-guest 2>&1",
			     fixture_keep(fx, realpath("/proc/self/exe", NULL))),
			"3 test(s)");
}

TEST(a_kernel_that_is_too_old_is_refused_with_the_remedy)
{
	must(fx, IN_GUEST "sh -c 'opscope record -o /tmp/c -- echo ran; echo record=$?; "
			  "opscope doctor; echo doctor=$?'");
	assert_contains(fx->err, "use Linux 5.15 or later");
	assert_contains(fx->out, "use Linux 5.15 or later");
	assert_null(strstr(fx->out, "ran\n"));
	assert_int_not_equal(printed(fx, "record"), 0);
	assert_int_equal(printed(fx, "doctor"), 1);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest in_guest[] = {
		cmocka_unit_test(the_verifier_takes_every_program),
		cmocka_unit_test(a_major_fault_finds_its_file_in_the_tree_of_mappings),
		cmocka_unit_test(the_kernel_has_logged_no_warning),
	};
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(an_older_verifier_takes_the_programs),
		IN_FIXTURE(a_kernel_that_is_too_old_is_refused_with_the_remedy),
	};

	return argc > 1 && is_in_guest() ? RUN_TESTS(in_guest) : RUN_TESTS(tests);
}
