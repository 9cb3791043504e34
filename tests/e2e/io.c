/* I/O by file and socket, and what is read from the host's counters. */
#include "support/reports.h"

#define ZONE "/sys/class/powercap/intel-rapl:0"

PRINTF(3) static const cJSON *file(struct fixture *fx, const cJSON *report, const char *format, ...)
{
	const char *name;
	va_list arguments;

	va_start(arguments, format);
	name = fixture_keep(fx, string_vprintf(format, arguments));
	va_end(arguments);
	return row(report, "io.files", "name", name);
}

TEST(every_call_and_byte_is_put_to_its_file_or_socket)
{
	const cJSON *report = record(fx, "-- files");
	const cJSON *data = file(fx, report, "%s/data.bin", fx->directory),
		    *copy = file(fx, report, "%s/copy.bin", fx->directory);
	double port = printed(fx, "udp_port");

	assert_string_equal(text(report, "io.status"), "exact");
	assert_int_equal(number(data, "write.calls"), 250);
	assert_int_equal(number(data, "write.bytes"), 250 * 4096);
	assert_int_equal(number(data, "read.calls"), 11);
	assert_int_equal(number(data, "read.bytes"), 6000);
	assert_int_equal(number(data, "sync.calls"), 1);
	assert_between(number(data, "write.max_ns"), number(data, "write.total_ns") / 250,
		       number(data, "write.total_ns"));
	assert_int_equal(number(copy, "write.bytes"), 5000);
	assert_int_equal(number(copy, "read.errors"), 1);
	assert_int_equal(
		number(file(fx, report, "udp 127.0.0.1:%.0f -> 127.0.0.1:%.0f", port, port),
		       "write.bytes"),
		42);
	assert_contains(must(fx,
			     "opscope report --top 50 | grep ' 777 B .* tcp 127.0.0.1:%.0f -> '",
			     printed(fx, "tcp_port")),
			"0 B");
}

TEST(major_faults_have_their_file_and_their_stack)
{
	const cJSON *report = record(fx, "-- files"),
		    *data = file(fx, report, "%s/data.bin", fx->directory);

	if (!printed(fx, "faults"))
		skip_because("the temporary directory is not on a disk");
	assert_int_equal(number(data, "major_faults"), printed(fx, "faults"));
	/* A virtual disk can answer before the thread has gone to sleep. */
	assert_between(number(data, "major_fault_ns"), printed(fx, "waits"),
		       number(row(report, "waits.reasons", "reason", "disk"), "total_ns"));
	assert_int_equal(stack_total(report, "waits.sites", "page_in", "total_ns"),
			 number(data, "major_fault_ns"));
}

TEST(more_files_than_there_is_room_for_lose_no_byte)
{
	const cJSON *report = record(fx, "--hooks exact -- files many");

	assert_between(number(file(fx, report, "memfd:brief"), "write.bytes"), 30000, 40000);
	assert_int_equal(list_total(report, "io.files", "write.bytes"), 40000);
}

TEST(large_blocks_have_the_bytes_that_were_read_into_them_and_sent_from_them)
{
	const cJSON *report = record(fx, "-- buffers");

	assert_int_equal(stack_total(report, "memory.heap.usage", "fill", "bytes_written"),
			 103 * 4096 + 1000);
	assert_int_equal(stack_total(report, "memory.heap.usage", "fill", "bytes_read"), 0);
	assert_int_equal(stack_total(report, "memory.heap.usage", "send_out", "bytes_read"),
			 5 * 4096);
	assert_text(report, "memory.heap.usage.0.evidence.bytes.0", "io");
}

TEST(energy_is_counted_across_a_counters_wrap)
{
	const cJSON *report = parse(
		fx, must(fx, "unshare -m sh -ec 'mount -t tmpfs none /sys/class; mkdir -p " ZONE
			     "; cd " ZONE "; echo package-0 >name; echo 9000000 >energy_uj; echo "
			     "10000000 >max_energy_range_uj; "
			     "opscope record -q -o $OLDPWD/opscope.ops -- sh -c \"echo 2000000 "
			     ">energy_uj\"'; opscope report -f json"));

	assert_string_equal(text(report, "energy.cpu.0.name"), "package-0 (intel-rapl:0)");
	assert_between(number(report, "energy.cpu.0.joules"), 2.999, 3.001);
}

TEST(stalls_are_read_and_a_source_can_be_left_out)
{
	const cJSON *report = record(
		fx, "--without 'IO, counters,' -- taskset -c 0 sh -c 'spin 300 & spin 300; wait'");

	assert_between(number(report, "pressure.cpu.some_ns"), 150 * MS,
		       number(report, "session.duration_ns") * 1.1);
	assert_true(cJSON_IsNull(at(report, "io")) &&
		    cJSON_IsNull(at(report, "hardware_counters")));
	assert_string_equal(text(source(report, "io"), "status"), "off");
	assert_int_equal(run(fx, "opscope record --without disk -- true"), 2);
	assert_contains(fx->err, "sched, io");
}

TEST(the_cpus_counters_or_the_reason_for_none)
{
	const cJSON *report = record(fx, "-- spin 300");

	if (cJSON_IsNull(at(report, "hardware_counters"))) {
		assert_contains(text(source(report, "counters"), "reason"), "no PMU");
		skip_because("there is no PMU");
	}
	assert_between(number(report, "hardware_counters.cycles") /
			       number(report, "waits.totals.on_cpu_ns"),
		       0.3, 7);
	assert_between(number(report, "hardware_counters.instructions_per_cycle"), 0.1, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(every_call_and_byte_is_put_to_its_file_or_socket),
		IN_FIXTURE(major_faults_have_their_file_and_their_stack),
		IN_FIXTURE(more_files_than_there_is_room_for_lose_no_byte),
		IN_FIXTURE(large_blocks_have_the_bytes_that_were_read_into_them_and_sent_from_them),
		IN_FIXTURE(energy_is_counted_across_a_counters_wrap),
		TIMING_TEST(stalls_are_read_and_a_source_can_be_left_out),
		TIMING_TEST(the_cpus_counters_or_the_reason_for_none),
	};

	return RUN_TESTS(tests);
}
