/* Stacks and names from files that are linked, stripped or compiled in unusual ways. */
#include "support/reports.h"

#define SPIN "_start;*main;work;heavy*"

static void assert_spins(struct fixture *fx, const char *command, const char *stack)
{
	const cJSON *report = record(fx, "--heap off -- %s", command);

	print_message("%s\n", command);
	assert_between(whole_stack_share(report), 0.97, 1);
	assert_between(stack_share(fx, "", stack), 0.6, 1);
}

TEST(every_way_of_linking_gives_the_same_names_and_counts)
{
	static const char *const ways[] = {
		"-fuse-ld=bfd",
		"-fuse-ld=lld",
		"-no-pie",
		"-static",
		"-static-pie",
		"-Wl,--no-eh-frame-hdr",
		"-fno-asynchronous-unwind-tables",
		"'-DHEAVY_SECTION=\".far\"' -Wl,--section-start=.far=0x7654000",
	};

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		const cJSON *report;

		print_message("%s\n", ways[i]);
		build(fx, "gcc", "spin.c", fixture_keep(fx, concat("-o spin ", ways[i], NULL)));
		report = record(fx, "--probe heavy -- ./spin 150");
		assert_int_equal(number(op(report, "heavy"), "timed_calls"), 5);
		assert_between(whole_stack_share(report), 0.97, 1);
		assert_between(stack_share(fx, "", SPIN), 0.65, 0.8);
	}
}

TEST(musl_unwinds_without_tables)
{
	build(fx, "musl-gcc", "spin.c", "-o dynamic");
	build(fx, "musl-gcc", "spin.c", "-o static -static");
	build(fx, "musl-gcc", "stacks.c", "-o threaded");
	assert_spins(fx, "./dynamic", "*;main;work;heavy*");
	assert_spins(fx, "./static", "*;main;work;heavy*");
	assert_spins(fx, "./threaded orphan", "*;worker;spinner*");
}

TEST(go_keeps_its_names_when_stripped)
{
	must(fx, "export GOCACHE=$PWD/cache HOME=$PWD; cp \"$OPSCOPE_TESTS/workloads/spin.go\" .; "
		 "go build -o whole spin.go && go build -ldflags='-s -w' -o stripped spin.go");
	assert_spins(fx, "./stripped",
		     "runtime.goexit;runtime.main;main.main;main.outer;main.inner*");
	assert_spins(fx, "./whole", "runtime.goexit;runtime.main;main.main;main.outer;main.inner*");
}

TEST(rust_is_demangled)
{
	must(fx, "rustc -O \"$OPSCOPE_TESTS/workloads/spin.rs\"");
	assert_spins(fx, "./spin", "_start;*;spin::main;spin::outer;spin::inner*");
}

TEST(a_stripped_file_gives_what_names_it_has)
{
	build(fx, "gcc", "spin.c", "-o stripped -s");
	assert_spins(fx, "./stripped",
		     "_start;__libc_start_main;*;stripped+0x*;stripped+0x*;stripped+0x*");
	/* The ELF header has the section headers' offset at 40, and their count and names' index
	 * at 60. */
	build(fx, "gcc", "spin.c", "-o headless -rdynamic");
	must(fx, "dd if=/dev/zero of=headless bs=1 seek=40 count=8 conv=notrunc && "
		 "dd if=/dev/zero of=headless bs=1 seek=60 count=4 conv=notrunc");
	assert_spins(fx, "./headless", SPIN);
}

static void split_debug(struct fixture *fx, const char *flags, const char *debug_path)
{
	must(fx, "rm -rf .debug spin*; mkdir .debug");
	build(fx, "gcc -g -o spin", "spin.c", flags);
	must(fx, "objcopy --only-keep-debug spin %s && objcopy -S --add-gnu-debuglink=%s spin",
	     debug_path, debug_path);
}

TEST(separate_debug_files_are_found_and_checked)
{
	split_debug(fx, "", ".debug/spin");
	assert_spins(fx, "./spin", SPIN);
	split_debug(fx, "-Wl,--build-id=none", "spin.debug");
	assert_spins(fx, "./spin", SPIN);
	must(fx, "echo another build >>spin.debug");
	assert_spins(fx, "./spin", "*;spin+0x*;spin+0x*;spin+0x*");

	split_debug(fx, "", "spin.debug");
	must(fx, "id=$(readelf -n spin | awk '/Build ID/ { print $3 }'); mkdir -p "
		 "store/.build-id/${id::2} /usr/lib/debug; "
		 "mv spin.debug store/.build-id/${id::2}/${id:2}.debug");
	assert_spins(fx, "unshare -m sh -c 'mount --bind store /usr/lib/debug; ./spin'", SPIN);
}

TEST(symbols_packed_inside_a_stripped_file_are_read)
{
	build(fx, "gcc", "spin.c", "-o spin");
	must(fx, "objcopy --only-keep-debug spin packed && xz packed && objcopy -S --add-section "
		 ".gnu_debugdata=packed.xz spin");
	assert_spins(fx, "./spin", SPIN);
}

static void assert_inlined_call_is_shown(struct fixture *fx, const char *program)
{
	double line = strtod(
		must(fx, "grep -n 'the inlined call' \"$OPSCOPE_TESTS/workloads/stacks.c\""), NULL);
	const cJSON *report, *stack;

	assert_spins(fx, fixture_keep(fx, concat(program, " inline", NULL)),
		     "*;main;holds_inlined;inlined;spinner*");
	report = record(fx, "-- %s jit", program);
	stack = at(report, "memory.heap.sites.0.stack");
	assert_contains(text(row(stack, "", "function", "run_generated"), "file"),
			"workloads/stacks.c");
	assert_between(number(row(stack, "", "function", "run_generated"), "line"), line + 30,
		       line + 60);
	assert_int_equal(
		number(row(stack, "", "function", "main"), "line"),
		strtod(must(fx, "grep -n 'modes.i..run()' \"$OPSCOPE_TESTS/workloads/stacks.c\""),
		       NULL));
}

TEST(dwarf_gives_lines_and_inlined_frames)
{
	build(fx, "gcc -g", "stacks.c", "-o by-gcc");
	build(fx, "clang -g -gz", "stacks.c", "-o by-clang");
	assert_inlined_call_is_shown(fx, "./by-gcc");
	assert_inlined_call_is_shown(fx, "./by-clang");
	must(fx, "cp by-gcc twin && dwz -m $PWD/common.debug by-gcc twin");
	assert_inlined_call_is_shown(fx, "./by-gcc");
}

TEST(bad_dwarf_costs_only_the_lines)
{
	build(fx, "gcc -g -gz", "spin.c", "-o spin");
	must(fx, "at=$(readelf -SW spin | sed -n 's/.*\\.debug_info *PROGBITS *[0-9a-f]* "
		 "\\([0-9a-f]*\\).*/\\1/p'); "
		 "yes | head -c 200 | dd of=spin bs=1 seek=$((0x$at + 8)) conv=notrunc; true");
	assert_spins(fx, "./spin", SPIN);
	assert_contains(must(fx, "opscope report"), "the debug information of spin cannot be read");
}

TEST(indirect_and_versioned_functions_count_once)
{
	const cJSON *report;

	must(fx, "echo 'OLD { *; }; NEW { } OLD;' >versions");
	build(fx, "gcc", "indirect.c",
	      "-shared -fPIC -Wl,--version-script=versions -o libindirect.so");
	build(fx, "gcc", "indirect.c", "-DCALLER -L. -lindirect -Wl,-rpath,. -o caller");
	report = record(
		fx, "--ops exact --probe chosen --probe versioned --probe 'aliased*' -- ./caller");
	assert_int_equal(number(op(report, "chosen"), "calls"), 1000);
	assert_int_equal(number(op(report, "versioned"), "calls"), 1000);
	assert_int_equal(number(op(report, "versioned@OLD"), "calls"), 1000);
	assert_int_equal(cJSON_GetArraySize(at(report, "ops")), 4);
	assert_int_equal(
		number(find_row(report, "ops", "name", "aliased") ?: op(report, "aliased_too"),
		       "calls"),
		1000);
}

TEST(three_million_unwind_rows_and_500_libraries)
{
	must(fx, "printf '%%s\\n' .text '.rept 3000' .cfi_startproc '.rept 500' 'push %%rax' "
		 "'.cfi_adjust_cfa_offset 8' "
		 "'pop %%rax' '.cfi_adjust_cfa_offset -8' .endr ret .cfi_endproc .endr >rows.s");
	build(fx, "gcc rows.s -z noexecstack", "plugin.c", "-shared -fPIC -o huge.so");
	assert_spins(fx, "load-plugin 300 ./huge.so", "_start;*;main;plugin_run;spin_in_plugin*");
	must(fx, "for i in $(seq 500); do cp \"$WORKLOADS/plugin-a.so\" small$i.so; done; strip -g "
		 "small*.so");
	assert_spins(fx, "env KEEP=1 load-plugin 2 ./small*.so",
		     "_start;*;main;plugin_run;spin_in_a*");
}

TEST(an_enormous_table_costs_only_that_files_names)
{
	/* A section header has its size at 32. The file is made large enough to hold it. */
	build(fx, "gcc", "spin.c", "-o spin");
	must(fx, "start=$(readelf -h spin | awk '/Start of section/ { print $5 }'); "
		 "index=$(readelf -SW spin | sed -n 's/.*\\[ *\\([0-9]*\\)\\] \\.symtab.*/\\1/p'); "
		 "printf '\\0\\0\\0\\0\\3' | dd of=spin bs=1 seek=$((start + 64 * index + 32)) "
		 "conv=notrunc; truncate -s 13G spin");
	assert_spins(fx, "./spin", "_start;__libc_start_main;*;spin+0x*");
	assert_contains(must(fx, "opscope report"), "spin has tables over 256 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(every_way_of_linking_gives_the_same_names_and_counts),
		IN_FIXTURE(musl_unwinds_without_tables),
		IN_FIXTURE(go_keeps_its_names_when_stripped),
		IN_FIXTURE(rust_is_demangled),
		IN_FIXTURE(a_stripped_file_gives_what_names_it_has),
		IN_FIXTURE(separate_debug_files_are_found_and_checked),
		IN_FIXTURE(symbols_packed_inside_a_stripped_file_are_read),
		IN_FIXTURE(dwarf_gives_lines_and_inlined_frames),
		IN_FIXTURE(bad_dwarf_costs_only_the_lines),
		IN_FIXTURE(indirect_and_versioned_functions_count_once),
		IN_FIXTURE(three_million_unwind_rows_and_500_libraries),
		IN_FIXTURE(an_enormous_table_costs_only_that_files_names),
	};

	return RUN_TESTS(tests);
}
