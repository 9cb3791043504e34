/* Every allocator that opscope knows, traced exactly and sampled, and ones that it does not know.
 */
#include "support/reports.h"

#define LIBRARIES "/usr/lib/x86_64-linux-gnu/"

static const char *const preloads[] = { "", LIBRARIES "libjemalloc.so.2",
					LIBRARIES "libtcmalloc_minimal.so.4",
					LIBRARIES "libmimalloc.so.2" };

static void check_new(const cJSON *report)
{
	assert_int_equal(site_total(report, "leak_array", "live_allocations"), 10);
	assert_int_equal(stack_total(report, "memory.heap.leaks", "leak_array", "bytes"), 10 * MIB);

	assert_string_equal(text(report, "memory.heap.leaks.0.kind"), "unfreed");
	assert_int_equal(site_total(report, "use_forms", "allocations"), 500);
	assert_int_equal(site_total(report, "use_forms", "allocated_bytes"), 562800);
	assert_int_equal(site_total(report, "use_forms", "live_bytes"), 0);
}

static void check_exactly(struct fixture *fx, const char *command)
{
	const cJSON *report = record(fx, "--heap exact -- %s", command);

	print_message("%s\n", command);
	check_new(report);
	assert_string_equal(text(report, "memory.heap.leaks_by_line.0.stack.0.function"),
			    "leak_array");
	assert_int_equal(number(report, "memory.heap.unmatched_deallocations"), 0);
	assert_string_equal(text(report, "memory.heap.status"), "exact");
}

static const char *under(struct fixture *fx, const char *preload, const char *command)
{
	return fixture_keep(fx, string_printf("env LD_PRELOAD=%s %s", preload, command));
}

TEST(new_is_counted_once_under_each_shared_allocator)
{
	for (size_t i = 0; i < ARRAY_SIZE(preloads); i++)
		check_exactly(fx, under(fx, preloads[i], "new"));
}

TEST(new_is_counted_once_under_static_allocators)
{
	build(fx, "g++", "new.cc", "-static -o static");
	check_exactly(fx, "./static");
	build(fx, "g++", "new.cc", LIBRARIES "libjemalloc_pic.a -o linked");
	check_exactly(fx, "./linked");
}

/* As a build with --with-jemalloc-prefix has it. Its own new then calls the prefixed functions. */
TEST(jemalloc_is_found_under_a_prefix)
{
	must(fx, "for name in malloc free calloc realloc posix_memalign aligned_alloc memalign "
		 "valloc mallctlnametomib; "
		 "do echo $name my_$name; done >names && objcopy --redefine-syms names " LIBRARIES
		 "libjemalloc_pic.a prefixed.a");
	build(fx, "g++", "new.cc", "prefixed.a -o prefixed");
	check_exactly(fx, "./prefixed");
	build(fx, "gcc", "allocate.c",
	      "-Dmalloc=my_malloc -Dfree=my_free prefixed.a -lm -o prefixed");
	assert_int_equal(site_total(record(fx, "-- ./prefixed peak"), "hold_three", "peak_bytes"),
			 3 * MIB);
	must(fx, "strip prefixed");
	assert_contains(text(source(record(fx, "-- ./prefixed peak"), "heap"), "reason"),
			"has no symbols for");
}

/* Debian's mimalloc is built as C, and aborts where new fails. */
TEST(a_new_that_throws_is_still_caught)
{
	for (size_t i = 0; i < 3; i++) {
		check_new(record(fx, "--heap exact -- %s", under(fx, preloads[i], "new fail")));
		assert_string_equal(fx->out, "caught 3\n");
		must(fx, "LD_PRELOAD=%s opscope record -q --heap sampled -- new fail", preloads[i]);
		assert_string_equal(fx->out, "caught 3\n");
	}
}

static void check_c(struct fixture *fx, const char *program)
{
	const cJSON *report = record(fx, "--heap exact -- %s race", program);

	print_message("%s\n", program);
	assert_int_equal(site_total(report, "race", "allocations") +
				 site_total(report, "[unknown]", "allocations"),
			 80000);
	assert_int_equal(site_total(report, "race", "live_bytes") +
				 site_total(report, "[unknown]", "live_bytes"),
			 0);
	report = record(fx, "--heap exact -- %s failures", program);
	assert_int_equal(site_total(report, "fail_and_resize", "allocated_bytes"), 2010);
	assert_int_equal(site_total(report, "fail_and_resize", "live_bytes"), 0);
}

TEST(racing_threads_and_failures_stay_exact_under_each_allocator)
{
	for (size_t i = 0; i < ARRAY_SIZE(preloads); i++)
		check_c(fx, under(fx, preloads[i], "allocate"));
	check_c(fx, "allocate-static");
	build(fx, "musl-gcc", "allocate.c", "-o musl");
	check_c(fx, "./musl");
	build(fx, "musl-gcc", "allocate.c", "-static -o musl-static");
	check_c(fx, "./musl-static");
}

TEST(mappings_are_not_heap_under_any_allocator)
{
	for (size_t i = 0; i < ARRAY_SIZE(preloads); i++) {
		const cJSON *report =
			record(fx, "--heap exact -- %s", under(fx, preloads[i], "memory mappings"));
		const cJSON *parts = at(report, "memory.resident.breakdown.0");

		assert_between(number(report, "memory.heap.peak_bytes"), 64 * MIB, 64.1 * MIB);
		assert_between(number(parts, "heap_live_bytes"), 64 * MIB, 64.1 * MIB);
		assert_between(number(parts, "reserved_bytes"), 1024.0 * MIB, 1280.0 * MIB);
		assert_between(number(parts, "mapped_file_bytes"), 256 * MIB, 270 * MIB);
		assert_between(number(parts, "file_backed_bytes") + number(parts, "shared_bytes"),
			       32 * MIB, 48 * MIB);
		assert_between(number(parts, "stack_bytes"), 4096, MIB);
		assert_int_equal(
			number(parts, "heap_live_bytes") + number(parts, "heap_free_bytes") +
				number(parts, "other_anonymous_bytes") +
				number(parts, "file_backed_bytes") + number(parts, "shared_bytes") +
				number(parts, "stack_bytes"),
			number(parts, "resident_bytes"));
		assert_between(number(parts, "resident_bytes") /
				       number(report, "memory.resident.peak_bytes"),
			       0.98, 1.02);
	}
}

TEST(an_unknown_allocator_is_never_a_clean_result)
{
	for (const char *const *mode = (const char *[]){ "auto", "sampled", NULL }; *mode; mode++) {
		const cJSON *report = record(fx, "--heap %s -- own-malloc", *mode);

		assert_string_equal(text(report, "memory.heap.status"), "partial");
		assert_contains(must(fx, "opscope report"), "own-malloc has an allocator");
	}
}

static void check_sampled(const cJSON *report, double rounds)
{
	static const struct {
		const char *site;
		double bytes, blocks;
	} truth[] = { { "use_small", 2000, 50 },
		      { "use_middling", 6000, 10 },
		      { "use_large", 12000, 1 } };

	for (size_t i = 0; i < ARRAY_SIZE(truth); i++) {
		assert_between(site_total(report, truth[i].site, "allocated_bytes") / rounds /
				       truth[i].bytes,
			       0.95, 1.05);
		assert_between(site_total(report, truth[i].site, "allocations") / rounds /
				       truth[i].blocks,
			       0.95, 1.05);
		assert_int_equal(site_total(report, truth[i].site, "live_bytes"), 0);
	}
	assert_string_equal(text(report, "memory.heap.status"), "estimated");
	assert_between(number(report, "memory.heap.allocated_bytes_error") /
			       number(report, "memory.heap.allocated_bytes"),
		       0.001, 0.05);
}

TEST(sampling_chains_to_each_allocator)
{
	for (size_t i = 0; i < ARRAY_SIZE(preloads); i++) {
		const char *command =
			"LD_PRELOAD=%s opscope record -q --report r.json --heap sampled -- %s";
		const cJSON *report;

		must(fx, command, preloads[i], "allocate sites 10000");
		check_sampled(parse(fx, read_file(fx, "r.json")), 10000);
		must(fx, command, preloads[i], "new");
		report = parse(fx, read_file(fx, "r.json"));
		assert_int_equal(site_total(report, "leak_array", "live_bytes"), 10 * MIB);
		assert_between(site_total(report, "use_forms", "allocated_bytes"), 450000, 680000);
	}
}

TEST(sampling_follows_fork_and_exec_and_suits_musl)
{
	build(fx, "musl-gcc", "allocate.c", "-o musl");
	check_sampled(
		record(fx,
		       "--heap sampled -- sh -c 'allocate sites 4000 & ./musl sites 4000; wait'"),
		8000);
	assert_contains(text(source(record(fx, "--heap sampled -- allocate-static peak"), "heap"),
			     "reason"),
			"did not load the sampler");
	assert_int_equal(run(fx, "opscope record --heap sampled -p $$"), 2);
	assert_contains(fx->err, "needs `-- COMMAND`");
}

TEST(a_sampled_command_runs_on_without_opscope)
{
	struct child *recorder =
		start_recording(fx, "--heap sampled -- sh -c 'echo ready; read x; allocate sites "
				    "1000 2>&1; echo \"status $?\"'");

	child_await(fx, recorder, "ready");
	kill(recorder->pid, SIGKILL);
	child_proceed(recorder);
	assert_int_equal(fgetc(recorder->output), 's');
	assert_string_equal(child_await(fx, recorder, "tatus"), " 0\n");
}

/* Started while the recorder is stopped, the program gets no rules, so its stacks are copied. */
TEST(a_lost_sample_is_one_event_whatever_it_stands_for)
{
	struct child *recorder = start_recording(fx, "--heap sampled -- sh -c 'echo pid $$; read "
						     "x; allocate flood 50000000 2000; echo done'");
	long pid = strtol(child_await(fx, recorder, "pid"), NULL, 10);
	const cJSON *report;

	eventually(fx, "grep -qx 'TracerPid:.0' /proc/%ld/status", pid);
	kill(recorder->pid, SIGSTOP);
	child_proceed(recorder);
	child_await(fx, recorder, "done");
	kill(recorder->pid, SIGCONT);
	assert_int_equal(child_wait(recorder), 0);
	report = parse(fx, read_file(fx, "r.json"));
	assert_between(number(source(report, "heap"), "lost_events"), 1,
		       site_total(report, "[unknown]", "allocations") / 4);
	assert_between(number(report, "memory.heap.allocated_bytes") / 50000000 / 48, 0.95, 1.05);
}

/* Python loads the C++ library for one module alone, where dlsym(RTLD_NEXT) does not look. */
TEST(sampling_suits_cxx_in_a_plugin_and_a_sanitizer)
{
	build(fx, "g++", "new.cc", "-shared -fPIC -o new.so");
	check_new(record(fx, "--heap exact -- /usr/bin/python3 -c \"import ctypes; "
			     "ctypes.CDLL('./new.so').main(1, 0)\""));
	assert_int_equal(site_total(record(fx, "--heap sampled -- /usr/bin/python3 -c \"import "
					       "ctypes; ctypes.CDLL('./new.so').main(2, 0)\""),
				    "leak_array", "live_bytes"),
			 10 * MIB);
	build(fx, "gcc", "allocate.c", "-fsanitize=address -o checked");
	must(fx, "opscope record -q --heap sampled -- ./checked sites 100");
}

/* drop() ends in a jump to delete, so its return address is not in the plugin. */
TEST(sampling_suits_a_plugin_with_its_own_cxx_library_and_lets_one_unload)
{
	must(fx, "echo 'extern \"C\" void drop(void *p) { operator delete(p); }' >drop.cc && "
		 "g++ -O2 -shared -fPIC drop.cc -o static.so -static-libstdc++");
	must(fx, "opscope record -q --heap sampled -- /usr/bin/python3 -c \"import ctypes; "
		 "ctypes.CDLL('./static.so').drop(None)\"");
	must(fx,
	     "sed -i 's/(p); }/(p); asm volatile(\"\"); }/' drop.cc && "
	     "g++ -O2 -shared -fPIC drop.cc -o shared.so && "
	     "opscope record -q --heap sampled -- /usr/bin/python3 -c \"import ctypes, _ctypes; "
	     "plugin = ctypes.CDLL('./shared.so'); plugin.drop(None); "
	     "_ctypes.dlclose(plugin._handle); "
	     "assert 'shared.so' not in open('/proc/self/maps').read()\"");
}

static double heaptrack_peak_bytes(struct fixture *fx, const char *command)
{
	must(fx,
	     "rm -f peer.*; heaptrack -o peer %s && heaptrack_print peer.* -F stacks "
	     "--flamegraph-cost-type peak",
	     command);
	return strtod(must(fx, "awk '{ sum += $NF } END { print sum - 72704 }' stacks"), NULL);
}

/* Returns how many sites have a tenth of the bytes. */
static int compare_sites(const cJSON *exact, const cJSON *sampled)
{
	const cJSON *sites = at(exact, "memory.heap.sites"),
		    *others = at(sampled, "memory.heap.sites"), *site, *other;
	int compared = 0;

	cJSON_ArrayForEach(site, sites) {
		double bytes = 0;

		if (number(site, "allocated_bytes") <
		    number(exact, "memory.heap.allocated_bytes") / 10)
			continue;
		cJSON_ArrayForEach(other, others) {
			bytes += cJSON_Compare(at(site, "stack"), at(other, "stack"), true)
					 ? number(other, "allocated_bytes")
					 : 0;
		}
		print_message("sampled over exact: %.3f\n",
			      bytes / number(site, "allocated_bytes"));
		assert_between(bytes / number(site, "allocated_bytes"), 0.95, 1.05);
		compared++;
	}
	return compared;
}

TEST(peaks_agree_with_heaptrack_on_real_programs)
{
	static const char *const commands[] = {
		"sqlite3 :memory: 'create table t as with recursive n(i) as (select 1 union all "
		"select i + 1 from n limit 30000) "
		"select i, printf(\"%0200d\", i) s from n; create index x on t(s)'",
		"/usr/bin/python3 -c 'import json; json.loads(json.dumps([[str(i) * 200] * 5 for i "
		"in range(5000)]))'",
	};

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		double peer_bytes = heaptrack_peak_bytes(fx, commands[i]);
		const cJSON *exact = record(fx, "--heap exact -- %s", commands[i]);
		const cJSON *sampled = record(fx, "--heap sampled -- %s", commands[i]);

		print_message("peak over heaptrack's: %.4f\n",
			      number(exact, "memory.heap.peak_bytes") / peer_bytes);
		assert_between(number(exact, "memory.heap.peak_bytes") / peer_bytes, 0.98, 1.02);
		assert_between(number(sampled, "memory.heap.peak_bytes") / peer_bytes, 0.95, 1.05);
		assert_true(compare_sites(exact, sampled) > 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(new_is_counted_once_under_each_shared_allocator),
		IN_FIXTURE(new_is_counted_once_under_static_allocators),
		IN_FIXTURE(jemalloc_is_found_under_a_prefix),
		IN_FIXTURE(a_new_that_throws_is_still_caught),
		IN_FIXTURE(racing_threads_and_failures_stay_exact_under_each_allocator),
		/* On a busy machine, probes can miss the start of the program that env runs. */
		TIMING_TEST(mappings_are_not_heap_under_any_allocator),
		IN_FIXTURE(an_unknown_allocator_is_never_a_clean_result),
		IN_FIXTURE(sampling_chains_to_each_allocator),
		IN_FIXTURE(sampling_follows_fork_and_exec_and_suits_musl),
		IN_FIXTURE(a_sampled_command_runs_on_without_opscope),
		IN_FIXTURE(a_lost_sample_is_one_event_whatever_it_stands_for),
		IN_FIXTURE(sampling_suits_cxx_in_a_plugin_and_a_sanitizer),
		IN_FIXTURE(sampling_suits_a_plugin_with_its_own_cxx_library_and_lets_one_unload),
		IN_FIXTURE(peaks_agree_with_heaptrack_on_real_programs),
	};

	return RUN_TESTS(tests);
}
