/* What a target can choose: its ELF files, its perf map, and the names of its cgroups. */
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include "base/cgroup.h"
#include "stacks/elf/cfi.h"
#include "stacks/unwind/library.h"
#include "stacks/unwind/perf_map.h"
#include "support/fixture.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define POD "0f8fad5b-d9cb-469f-a165-70867728950e"
#define OTHER_ID "01ff456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(a_rule_holds_throughout_the_range_given_for_it)
{
	struct image *image =
		image_open(open("/usr/lib/x86_64-linux-gnu/libc.so.6", O_RDONLY), "libc");
	uint64_t first = image->sections[SECTION_CODE].address + 0x10000;
	size_t widened = 0;

	for (uint64_t address = first; address < first + 20000; address += 5) {
		struct unwind_rule rule, other;
		struct address_range holds;

		if (!cfi_find_rule(image, address, &rule, &holds))
			continue;
		widened += holds.start < address;
		for (uint64_t at = MAX(holds.start, address - 40); at < MIN(holds.end, address + 8);
		     at++) {
			assert_true(cfi_find_rule(image, at, &other, NULL));
			assert_int_equal(other.cfa_offset, rule.cfa_offset);
		}
	}
	image_free(image);
	assert_true(widened > 2000);
}

TEST(an_unwind_table_is_freed_when_idle_and_gives_the_same_rules_afterwards)
{
	struct code_library library = {};
	struct image *image = image_of_path(&library.images, "/usr/lib/x86_64-linux-gnu/libc.so.6");
	uint64_t address = image->sections[SECTION_CODE].address + 0x10000;
	struct unwind_rule before, after;
	int rounds[2] = {};

	while (!cfi_find_rule(image, address, &before, NULL) || machine_is_frameless(&before))
		address++;
	for (size_t i = 0; i < ARRAY_SIZE(rounds); i++) {
		size_t held_bytes = mallinfo2().uordblks + mallinfo2().hblkhd;

		for (; image->cfi.data && rounds[i] < 100; rounds[i]++)
			code_library_shed(&library);
		/* A sanitizer's allocator has no such figures. */
		assert_true(!held_bytes ||
			    held_bytes > mallinfo2().uordblks + mallinfo2().hblkhd +
						 image->sections[SECTION_FRAMES].size_bytes / 2);
		assert_true(cfi_find_rule(image, address, &after, NULL));
		assert_int_equal(after.cfa_offset, before.cfa_offset);
	}
	image_set_cleanup(&library.images);
	assert_int_equal(rounds[0], 4);
	assert_int_equal(rounds[1], 13);
}

TEST(a_constant_is_found_wherever_it_lies_among_the_windows_of_a_scan)
{
	struct image image = { .fd = memfd_create("constants", 0) };

	image.sections[SECTION_CONSTANTS] = (struct section){ 0x1000, 64, 1 << 20 };
	for (off_t at = (256 << 10) - 200; at < (256 << 10) + 8; at++) {
		assert_int_equal(ftruncate(image.fd, 0), 0);
		assert_int_equal(pwrite(image.fd, "needle", 6, 64 + at), 6);
		assert_int_equal(image_find_constant(&image, "needle", 6), 0x1000 + at);
	}
	assert_int_equal(image_find_constant(&image, "needles", 7), 0);
	close(image.fd);
}

TEST(container_ids_are_found_under_every_driver)
{
	static const char *const inside[] = {
		"0::/docker/" ID "\n",
		"0::/system.slice/docker-" ID ".scope\n",
		"0::/machine.slice/libpod-" ID ".scope/container\n",
		"0::/libpod_parent/libpod-" ID,
		"0::/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-" ID ".scope",
		"0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID,
		"5:memory:/kubepods/burstable/pod12-34/" ID "\n0::/\n",
		"0::/docker/" OTHER_ID "/docker/" ID,
	};

	for (size_t i = 0; i < ARRAY_SIZE(inside); i++)
		assert_string_equal(cgroup_container_in(inside[i]).text, ID);
	assert_string_equal(
		cgroup_container_in("0::/machine.slice/libpod-conmon-" ID ".scope\n").text, "");
	assert_string_equal(cgroup_container_in("0::/user.slice/" ID "0\n").text, "");
}

TEST(pods_are_found_under_both_drivers)
{
	assert_string_equal(cgroup_container_in("0::/kubepods.slice/kubepods-burstable.slice/"
						"kubepods-burstable-pod0f8fad5b_d9cb_469f_a165_"
						"70867728950e.slice/cri-containerd-" ID ".scope")
				    .pod,
			    POD);
	assert_string_equal(cgroup_container_in("5:memory:/kubepods/pod" POD "/" ID "\n").pod, POD);
	assert_string_equal(cgroup_container_in("0::/libpod_parent/libpod-" ID).pod, "");
}

TEST(a_prefix_must_name_one_container)
{
	scoped(memory) char *directory = NULL;
	struct error err;

	must(fx, "mkdir -p tree/a/docker-" ID ".scope/inner tree/a/libpod-conmon-" ID
		 ".scope tree/docker/" OTHER_ID);
	assert_int_equal(
		cgroup_find_container("tree", "containerd://0123456789AB", &directory, &err), 0);
	assert_string_equal(directory, "tree/a/docker-" ID ".scope");
	assert_int_equal(cgroup_find_container("tree", "01", &directory, &err), -EINVAL);
	assert_contains(err.text, "give more of it");
	assert_int_equal(cgroup_find_container("tree", "my_server", &directory, &err), -ENOENT);
	assert_contains(err.text, "or its name");
}

static bool update_at_once(struct perf_map *map)
{
	map->checked_ns = 0;
	return perf_map_update(map, getpid());
}

/* The file is changed in place, so that a reread would find the line whole. */
TEST(a_perf_maps_unfinished_line_is_reread_only_once_it_has_grown)
{
	static const char lines[] = "1000 10 first\n2000 10 second";
	const char *path = fixture_keep(fx, string_printf("/tmp/perf-%d.map", getpid()));
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	off_t size_bytes = sizeof(lines) - 1;
	struct perf_map map = {};

	assert_int_equal(write(fd, lines, size_bytes), size_bytes);
	assert_true(update_at_once(&map));
	unlink(path);
	assert_non_null(perf_map_find(&map, 0x1000));
	assert_int_equal(pwrite(fd, "\n", 1, size_bytes - 1), 1);
	assert_false(update_at_once(&map));
	assert_null(perf_map_find(&map, 0x2000));
	assert_int_equal(pwrite(fd, "d\n", 2, size_bytes - 1), 2);
	assert_true(update_at_once(&map));
	assert_string_equal(map.text.items + perf_map_find(&map, 0x2000)->name, "second");
	perf_map_cleanup(&map);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_rule_holds_throughout_the_range_given_for_it),
		IN_FIXTURE(an_unwind_table_is_freed_when_idle_and_gives_the_same_rules_afterwards),
		IN_FIXTURE(a_constant_is_found_wherever_it_lies_among_the_windows_of_a_scan),
		IN_FIXTURE(container_ids_are_found_under_every_driver),
		IN_FIXTURE(pods_are_found_under_both_drivers),
		IN_FIXTURE(a_prefix_must_name_one_container),
		IN_FIXTURE(a_perf_maps_unfinished_line_is_reread_only_once_it_has_grown),
	};

	return RUN_TESTS(tests);
}
