/* The agent: its captures, its metrics under a real Prometheus, and its pushes. */
#include <signal.h>

#include "support/reports.h"

#define AGENT "opscope agent --listen 0 --period 1s -o a "
#define PYROSCOPE "/usr/bin/python3 \"$OPSCOPE_TESTS/doubles/pyroscope.py\" "
#define GET "curl -sf --noproxy '*' "
#define SCRAPE GET "$(grep -o 'http://.*/metrics' log) "

PRINTF(2) static struct child *start_agent(struct fixture *fx, const char *format, ...)
{
	struct child *agent;
	va_list arguments;

	unlink("log");
	va_start(arguments, format);
	agent = start(fx, AGENT "%s 2>log", fixture_keep(fx, string_vprintf(format, arguments)));
	va_end(arguments);
	eventually(fx, "grep 'metrics are at' log");
	return agent;
}

static void await_metric(struct fixture *fx, const char *name, double least)
{
	eventually(fx,
		   SCRAPE
		   "| awk '$1 == \"opscope_%s\" && $2 >= %g { found = 1 } END { exit !found }'",
		   name, least);
}

static int port_of(struct fixture *fx, struct child *server)
{
	return (int)strtol(child_await(fx, server, "port "), NULL, 10);
}

TEST(its_captures_together_have_each_call_and_block_once)
{
	const cJSON *whole, *last;

	must(fx, "(sleep 2; echo; sleep 3; echo) | " AGENT
		 "--heap exact --probe spin:heavy -- env PAUSE=1 spin 2000");
	whole = parse(fx, must(fx, "opscope report a -f json"));
	assert_true(cJSON_IsTrue(at(whole, "session.complete")));
	assert_int_equal(cJSON_GetArraySize(at(whole, "session.recordings")), 1);
	assert_int_equal(number(op(whole, "heavy"), "calls"), 5);
	assert_between(number(whole, "waits.totals.on_cpu_ns"), 2000 * MS, 2100 * MS);
	last = parse(fx, must(fx, "opscope report $(ls a/*.ops | tail -n 1) -f json"));
	assert_string_equal(text(last, "processes.0.name"), "spin");
	assert_between(number(last, "session.duration_ns"), 0, 1500 * MS);
}

TEST(a_later_capture_knows_what_is_held_and_does_not_count_it_again)
{
	struct child *target = start(fx, "env PAUSE=1 allocate flood 100"), *agent;
	const cJSON *whole, *last;

	child_await(fx, target, "ready");
	agent = start_agent(fx, "--heap exact -p %d", target->pid);
	child_proceed(target);
	child_await(fx, target, "done");
	must(fx, "sleep 2.5");
	assert_int_equal(child_stop(agent, SIGTERM), 0);
	whole = at(parse(fx, must(fx, "opscope report a -f json")), "memory.heap");
	last = parse(fx, must(fx, "opscope report $(ls a/*.ops | tail -n 1) -f json"));
	assert_true(number(whole, "live_bytes") > 0 && number(whole, "allocations") >= 100);
	assert_int_equal(number(whole, "live_bytes"),
			 number(whole, "allocated_bytes") - number(whole, "freed_bytes"));
	assert_int_equal(number(last, "memory.heap.live_bytes"), number(whole, "live_bytes"));
	assert_int_equal(number(last, "memory.heap.allocations") +
				 number(last, "memory.heap.deallocations"),
			 0);
	assert_int_equal(site_total(last, "flood", "live_bytes"), number(whole, "live_bytes"));
	assert_between(number(last, "waits.totals.blocked_ns") /
			       number(last, "session.duration_ns"),
		       0.98, 1.02);
	assert_true(number(last, "memory.resident.peak_bytes") > MIB / 2.0);
}

TEST(it_keeps_the_latest_saves_them_on_a_signal_and_touches_nothing_else)
{
	struct child *target = start(fx, "spin 600000"), *agent;

	must(fx, "mkdir a; touch -d 2001-01-01 a/mine.ops");
	agent = start_agent(fx, "--keep 2s -p %d", target->pid);
	assert_int_equal(run(fx, AGENT "-p %d", target->pid), 1);
	assert_contains(fx->err, "another agent");
	await_metric(fx, "recorded_seconds_total", 6);
	kill(agent->pid, SIGUSR1);
	await_metric(fx, "saves_total", 1);
	assert_contains(must(fx, "cat a/saved-*-signal/report.txt"), "spin");
	assert_between(strtod(must(fx, "rm a/mine.ops; ls a/*.ops | wc -l"), NULL), 2, 5);
	assert_contains(must(fx, "opscope report a/saved-*"), "heavy");

	/* A recorder that is killed is replaced, and one whose agent is killed stops. */
	must(fx, "kill -9 $(pgrep -P %d)", agent->pid);
	await_metric(fx, "recorder_restarts_total", 1);
	await_metric(fx, "recording", 1);
	must(fx, "pgrep -P %d >recorder", agent->pid);
	child_stop(agent, SIGKILL);
	eventually(fx, "! grep -s '^State:.[^Z]' /proc/$(cat recorder)/status");
	assert_int_equal(kill(target->pid, 0), 0);
}

TEST(a_recorder_that_has_grown_is_replaced_and_the_command_keeps_its_status)
{
	assert_int_equal(run(fx, AGENT "--max-memory 1M -- sh -c 'sleep 5.5; exit 7'"), 7);
	assert_true(cJSON_GetArraySize(at(parse(fx, must(fx, "opscope report a -f json")),
					  "session.recordings")) >= 2);
	assert_contains(must(fx, "opscope report a/$(ls a | grep '[.]ops$' | tail -1)"),
			"opscope: sh -c");
}

TEST(a_command_is_recorded_from_its_exec_and_gives_the_heading)
{
	const cJSON *report;

	must(fx, AGENT "-- sleep 0.3");
	report = parse(fx, must(fx, "opscope report a -f json"));
	assert_text(report, "session.command", "sleep 0.3");
	assert_null(strstr(fx->out, "run_child"));
	assert_null(strstr(fx->out, "\"network\""));
	assert_int_equal(run(fx, AGENT "-- ./absent"), 127);
	assert_null(strstr(fx->err, "cannot read"));
}

TEST(prometheus_scrapes_what_proc_says)
{
	struct child *target = start(fx, "env PAUSE=1 spin 700");
	const char *query;

	child_await(fx, target, "ready");
	start_agent(fx, "--probe heavy -p %d", target->pid);
	must(fx, "echo \"scrape_configs: [{ job_name: a, scrape_interval: 200ms, static_configs: "
		 "[{ targets: ['$(grep -o '127.0.0.1:[0-9]*' log)'] }] }]\" >p.yml");
	start(fx, "prometheus --config.file p.yml --storage.tsdb.path db --web.listen-address "
		  "127.0.0.1:0 2>p.log");
	child_proceed(target);
	child_await(fx, target, "done");
	eventually(fx, "grep 'Listening on' p.log");
	query = GET "$(grep -o 'Listening on.*' p.log | grep -o '127.0.0.1:[0-9]*')/api/v1/query "
		    "--data-urlencode";
	eventually(fx,
		   "%s 'query=opscope_operator_calls_total{operator=\"heavy\"} == 5 and on() "
		   "opscope_cpu_seconds_total > 0.69' | grep heavy",
		   query);
	assert_between(strtod(text(parse(fx, must(fx, "%s query=opscope_cpu_seconds_total", query)),
				   "data.result.0.value.1"),
			      NULL),
		       0.69, 0.74);
	assert_string_equal(must(fx, SCRAPE "| promtool check metrics 2>&1"), "");
	must(fx, "grep \" 0100007F:$(printf %%04X $(grep -o '[0-9]*/metrics' log | cut -d/ -f1)) "
		 "00000000:0000 0A\" /proc/net/tcp");
}

TEST(pushes_outlast_an_outage_and_what_is_refused_is_counted)
{
	struct child *target = start(fx, "env PAUSE=1 spin 1500");
	int port = port_of(fx, start(fx, PYROSCOPE));

	must(fx, "touch status; printf 'secret\\r\\n' >token");
	child_await(fx, target, "ready");
	start_agent(fx,
		    "--push http://127.0.0.1:%d/ --service s --label zone=b --tenant t "
		    "--token-file token -p %d",
		    port, target->pid);
	child_proceed(target);
	child_await(fx, target, "done");
	await_metric(fx, "push_retries_total", 2);
	must(fx, "rm status");
	await_metric(fx, "pushes_total", 5);
	assert_contains(
		read_file(fx, "pushed"),
		fixture_keep(fx, string_printf(" __delta__=false __name__=process_cpu host=%s "
					       "service_name=s zone=b t Bearer secret\n",
					       must(fx, "printf $HOSTNAME"))));
	assert_between(strtod(must(fx, "go tool pprof -top -unit ms $(grep process_cpu pushed | "
				       "cut -d' ' -f1) | sed -n 's/.* of \\(.*\\)ms total/\\1/p'"),
			      NULL),
		       1350, 1650);
	assert_contains(must(fx, "go tool pprof -raw $(grep -m1 __=block pushed | cut -d' ' -f1)"),
			"contentions/count delay/nanoseconds");
	assert_contains(must(fx, SCRAPE), "opscope_push_drops_total 0\n");

	must(fx, "echo 401 >status");
	await_metric(fx, "push_drops_total", 2);
	assert_string_equal(must(fx, "grep -c -e 'answered 503' -e 'succeed again' -e 'answered "
				     "401' log; ! grep secret log"),
			    "3\n");
}

TEST(tls_is_verified)
{
	int port;

	must(fx, "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a "
		 "-addext subjectAltName=IP:127.0.0.1 -keyout key -out cert; echo secret >token");
	port = port_of(fx, start(fx, PYROSCOPE "cert key"));
	must(fx, AGENT "--push https://127.0.0.1:%d -- spin 300; ! test -e pushed", port);
	assert_contains(fx->err, "certificate");
	assert_contains(fx->err, "pushes were dropped");
	must(fx,
	     AGENT
	     "--push https://127.0.0.1:%d --ca-file cert --user me --token-file token -- spin 300",
	     port);
	must(fx, "grep \"Basic $(printf me:secret | base64)\" pushed && grep -q "
		 "'memory.*pool=resident' pushed");
}

TEST(bad_settings_are_refused_before_the_command_starts)
{
	static const char *const cases[][2] = {
		{ "--push 127.0.0.1:1", "takes a URL" },
		{ "--push http://me:secret@127.0.0.1:1", "--token-file" },
		{ "--push http://127.0.0.1:1 --token-file absent", "cannot read the token" },
		{ "--push http://127.0.0.1:1 --token-file /dev/null", "holds nothing" },
		{ "--push http://127.0.0.1:1 --label a-b=c", "NAME=VALUE" },
		{ "--tenant t", "add --push" },
		{ "--listen 99999", "--listen" },
		{ "--period 10ms", "at least 1s" },
		{ "-o absent/a", "cannot make the directory" },
		{ "--probe spin:absent", "absent" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_not_equal(run(fx, AGENT "%s -- touch ran", cases[i][0]), 0);
		assert_contains(fx->err, cases[i][1]);
	}
	assert_int_not_equal(access("ran", F_OK), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(its_captures_together_have_each_call_and_block_once),
		TIMING_TEST(a_later_capture_knows_what_is_held_and_does_not_count_it_again),
		IN_FIXTURE(it_keeps_the_latest_saves_them_on_a_signal_and_touches_nothing_else),
		IN_FIXTURE(a_recorder_that_has_grown_is_replaced_and_the_command_keeps_its_status),
		IN_FIXTURE(a_command_is_recorded_from_its_exec_and_gives_the_heading),
		TIMING_TEST(prometheus_scrapes_what_proc_says),
		TIMING_TEST(pushes_outlast_an_outage_and_what_is_refused_is_counted),
		IN_FIXTURE(tls_is_verified),
		IN_FIXTURE(bad_settings_are_refused_before_the_command_starts),
	};

	return RUN_TESTS(tests);
}
