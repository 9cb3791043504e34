/* What a target can choose: its ELF files, and the names of its cgroups. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/cgroup.h"
#include "probe/function.h"
#include "stacks/cfi.h"
#include "stacks/cpython.h"
#include "stacks/debug_file.h"
#include "stacks/golang.h"
#include "support/fixture.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER_ID "01ff456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void place(void *image, const struct symbol *symbol)
{
	scoped(placed_function) struct placed_function placed =
		function_place(image, symbol, PLACE_SPAN, 0);

	vec_for_each(site, &placed.sites)
		assert_true(site->offset < symbol->size_bytes);
}

/* Returns how many addresses had a name. */
static size_t read_everything(const byte_vec *bytes)
{
	int fd = memfd_create("image", 0);
	scoped(cpython) struct cpython python = {};
	struct unwind_rule rule;
	struct image *image;
	size_t named = 0;

	assert_int_equal(write(fd, bytes->items, bytes->count), bytes->count);
	image = image_open(fd, "image");
	if (!image)
		return 0;
	assert_null(debug_file_find_shared(image, -1));
	cpython_examine(&python, image);
	symbols_each(image, &image->all, place, image);
	for (uint64_t address = 0x1000; address < 0x1800; address += 16) {
		scoped(memory) char *name =
			golang_find(image, address, &rule) ?: symbols_name_at(image, address);

		cfi_find_rule(image, address, &rule, &(struct range){});
		cfi_function_range(image, address);
		named += name != NULL;
	}
	image_free(image);
	return named;
}

TEST(damaged_elf_files_cost_only_their_names)
{
	scoped(vec) byte_vec whole = {};
	scoped(fd) int fd = -1;
	uint64_t state = 1;
	size_t unnamed = 0;

	must(fx, "strip -g -o small \"$WORKLOADS/stacks\"");
	fd = open("small", O_RDONLY);
	whole.count = read(fd, vec_reserve(&whole, MIB), MIB);
	assert_true(read_everything(&whole) > 50);
	for (int round = 0; round < 3000; round++) {
		scoped(vec) byte_vec damaged = {};

		vec_append(&damaged, whole.items, whole.count);
		for (int i = 0; i < 40; i++) {
			state = state * 6364136223846793005ULL + 1442695040888963407ULL;
			damaged.items[(state >> 33) % damaged.count] =
				state >> 20 & 1 ? 0xff : state >> 24;
		}
		damaged.count -= round % 10 ? 0 : (state >> 40) % damaged.count;
		unnamed += !read_everything(&damaged);
	}
	assert_in_range(unnamed, 1, 1500);
}

TEST(a_rule_holds_throughout_the_range_given_for_it)
{
	struct image *image =
		image_open(open("/usr/lib/x86_64-linux-gnu/libc.so.6", O_RDONLY), "libc");
	uint64_t first = image->sections[SECTION_CODE].address + 0x10000;
	size_t widened = 0;

	for (uint64_t address = first; address < first + 20000; address += 5) {
		struct unwind_rule rule, other;
		struct range holds;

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
	assert_contains(err.text, "not the name");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(damaged_elf_files_cost_only_their_names),
		IN_FIXTURE(a_rule_holds_throughout_the_range_given_for_it),
		IN_FIXTURE(container_ids_are_found_under_every_driver),
		IN_FIXTURE(a_prefix_must_name_one_container),
	};

	return RUN_TESTS(tests);
}
