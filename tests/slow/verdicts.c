/* The path and its findings on real frameworks, against jobs that time themselves. */
#include "support/paths.h"

#define TORCH PYTHON ML "torch_causes.py "
#define SCIENCE "\"$OPSCOPE_CACHE/science/bin/python\" " ML "science_causes.py "

static void check_phases(const struct fixture *fx, const cJSON *report)
{
	const char *const phases[] = { "data", "forward", "backward", "optimizer" };

	assert_path_adds_up(report);
	for (size_t i = 0; i < ARRAY_SIZE(phases); i++) {
		double error = number(row(report, "steps.phases", "name", phases[i]), "share") -
			       printed(fx, phases[i]) / printed(fx, "elapsed");

		print_message("%s is off by %.1f points\n", phases[i], 100 * error);
		assert_between(error, -0.05, 0.05);
	}
}

TEST(a_slow_loader_is_found_at_its_workers_line_however_they_are_started)
{
	const char *const methods[] = { "fork", "spawn", "forkserver" };

	for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
		const cJSON *report = record(fx, "-- " TORCH "decoding_loader %s", methods[i]);
		const cJSON *finding = assert_first_finding(report, "io_bound");

		check_phases(fx, report);
		assert_contains(text(finding, "frame.function"), "decode");
		/* The last has a gradient to work out for its input too. */
		assert_text(report, "layers.1.name", "2");
		assert_true(number(finding, "pid") != number(report, "path.lead.pid"));
	}
}

TEST(a_loader_that_keeps_up_is_no_finding)
{
	const cJSON *report = record(fx, "-- " TORCH "quick_loader");

	check_phases(fx, report);
	assert_no_finding(report, "io_bound");
	report = record(fx, "-- " TORCH "slow_consumer");
	check_phases(fx, report);
	assert_planted(fx, report, path_time_at(report, "save_checkpoint"));
	assert_no_finding(report, "io_bound");
	assert_text(row(report, "findings", "type", "hot_line"), "frame.function",
		    "save_checkpoint");
}

TEST(data_in_the_cache_is_not_held_by_memory)
{
	const cJSON *report;

	need_peaks(fx);
	report = record(fx, "-- " TORCH "cached");
	assert_no_finding(report, "memory_bound");
	assert_text(assert_first_finding(report, "hot_operator"), "operator", "aten::sqrt");
}

TEST(imports_are_not_the_programs_garbage)
{
	const cJSON *report = record(fx, "-- " TORCH "imports_only");

	assert_true(number(report, "memory.gc.pause_ns") > 50 * MS);
	assert_no_finding(report, "gc_pressure");
	assert_no_finding(report, "churn");
}

TEST(one_shape_that_is_slower_at_one_line_is_pointed_at)
{
	const cJSON *report = record(fx, "-- " TORCH "uneven"), *finding;

	if (printed(fx, "slow") < 6 * printed(fx, "quick"))
		skip_because("this CPU's sine has no slow path for large angles");
	finding = assert_first_finding(report, "hot_operator");
	assert_text(finding, "frame.function", "huge_angles");
	assert_contains(text(finding, "summary"), "as long here as at small_angles");
}

TEST(a_first_compilation_is_startup)
{
	const cJSON *report =
		record(fx, "-- env TORCHINDUCTOR_CACHE_DIR=$PWD/torchinductor " TORCH "compiled");

	assert_true(path_time_in(report, "startup") + path_time_in(report, "profiler") >
		    printed(fx, "compiling"));
	assert_between(number(report, "path.work_ns") / printed(fx, "elapsed"), 0.85, 1.15);
	assert_no_finding(report, "io_bound");
	assert_no_finding(report, "leak");
	assert_no_finding(report, "recompilation");
}

TEST(compiling_for_each_shape_is_found)
{
	const cJSON *finding =
		assert_first_finding(record(fx, "-- " TORCH "recompiled"), "recompilation");

	assert_text(finding, "frame.function", "call_compiled");
	/* A build that is shorter than the time between samples can be missed. */
	assert_between(number(finding, "evidence.compilations"), 10, 40);
	finding = assert_first_finding(record(fx, "-- " SCIENCE "jax_shapes"), "recompilation");
	assert_contains(text(finding, "frame.function"), "step");
	assert_int_equal(number(finding, "evidence.compilations"), 20);
}

TEST(a_healthy_jax_loop_computes_in_its_pool)
{
	const cJSON *report = record(fx, "-- " SCIENCE "jax_steady");

	assert_between(path_time_at(report, "descend.<locals>.step") / printed(fx, "elapsed"), 0.95,
		       1.5);
	assert_true(path_time_in(report, "cpu") > 10 * path_time_in(report, "lock"));
	must(fx, "opscope report --fail-on medium");
}

TEST(a_row_by_row_apply_is_a_hot_line)
{
	const cJSON *report = record(fx, "-- " SCIENCE "rows");

	assert_planted(fx, report, path_time_at(report, "add_ratio"));
	assert_contains(text(assert_first_finding(report, "hot_line"), "frame.function"),
			"add_ratio");
}

TEST(a_web_servers_blocking_call_is_found_and_its_idling_is_not)
{
	struct child *server = start(fx, SCIENCE "serve"), *recorder;
	const char *port = child_await(fx, server, "port ");
	const char *const routes[] = { "blocking", "threaded" };

	eventually(fx, "curl -sf http://127.0.0.1:%ld/blocking", strtol(port, NULL, 10));
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		const cJSON *report;

		recorder = start_recording(fx, "-p %d", server->pid);
		must(fx, "sleep 1; curl -sf 'http://127.0.0.1:%ld/%s?[1-50]'; sleep 1",
		     strtol(port, NULL, 10), routes[i]);
		report = stop_recording(fx, recorder);
		assert_between(path_time_at(report, "look_up_user"), 1000 * MS, 1100 * MS);
		assert_between(path_time_in(report, "idle"), 1900 * MS, 1e12);
		assert_text(assert_first_finding(report, i ? "hot_line" : "blocked_event_loop"),
			    "frame.function", "look_up_user");
		assert_no_finding(report, "io_bound");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(a_slow_loader_is_found_at_its_workers_line_however_they_are_started),
		TIMING_TEST(a_loader_that_keeps_up_is_no_finding),
		TIMING_TEST(data_in_the_cache_is_not_held_by_memory),
		TIMING_TEST(imports_are_not_the_programs_garbage),
		TIMING_TEST(one_shape_that_is_slower_at_one_line_is_pointed_at),
		TIMING_TEST(a_first_compilation_is_startup),
		TIMING_TEST(compiling_for_each_shape_is_found),
		TIMING_TEST(a_healthy_jax_loop_computes_in_its_pool),
		TIMING_TEST(a_row_by_row_apply_is_a_hot_line),
		TIMING_TEST(a_web_servers_blocking_call_is_found_and_its_idling_is_not),
	};

	return RUN_TESTS(tests);
}
