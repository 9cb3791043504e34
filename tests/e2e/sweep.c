/* Sweeps of commands and servers whose times are known. Limits by cgroup are in test-all. */
#include <signal.h>

#include "support/reports.h"
#include "sweep/manifest.h"

#define SWEEP "opscope sweep --idle 0 "
#define QUICK SWEEP "--no-profile --warmup 0 "
#define SERVED "--url 'http://127.0.0.1:{port}/' --body '{\"n\": {size}}' "

static const cJSON *manifest(struct fixture *fx)
{
	return parse(fx, read_file(fx, "opscope-sweep/manifest.json"));
}

static void assert_within(double value, double truth, double share)
{
	assert_between(value, truth * (1 - share), truth * (1 + share));
}

/* By nearest rank, of what an awk expression gives for each timed request in the server's log. */
static double served_percentile(struct fixture *fx, const char *expression, int count, int percent)
{
	return strtod(must(fx,
			   "tail -n %d served.txt | awk 'NR == 1 { first = $1 } { print %s }' | "
			   "sort -g | sed -n %dp",
			   count, expression, howmany(count * percent, 100)),
		      NULL);
}

TEST(each_cell_has_its_limits_its_size_and_its_finding)
{
	const cJSON *cells;

	must(fx, SWEEP
	     "--cpus '1, 2' --size 20,200 --gpu OFF --repeat 3 --slo p50:150ms -- sh -c 'echo "
	     "{cpus}=$(nproc) \"[${CUDA_VISIBLE_DEVICES-unset}]\" >>seen; exec spin {size}'");
	assert_contains(fx->out, "is cpus=1 gpu=off size=20, at");
	assert_contains(fx->out, "No setting of size 200 has p50 within 150 ms");
	assert_string_equal(must(fx, "sort seen | uniq -c | xargs"), "10 1=1 [] 10 2=2 []\n");
	assert_string_equal(must(fx, "cut -d, -f1-5 opscope-sweep/summary.csv | xargs"),
			    "cpus,memory,gpu,size,status 1,,off,20,ok 2,,off,20,ok 1,,off,200,ok "
			    "2,,off,200,ok\n");
	cells = at(manifest(fx), "cells");
	assert_between(number(cells, "2.cpu_ms_per_request"), 200, 230);
	assert_between(number(cells, "2.latency_p50_ms"), 200, 600);
	assert_null(cJSON_GetObjectItem(at(cells, "2"), "peak_memory_bytes"));
	/* On a busy machine that finding is true, and this earns the test its second try. */
	assert_between(strcmp(text(cells, "2.finding"), "cpu_starved") == 0, 0, 0);
	assert_string_equal(text(cells, "2.finding"), "hot_operator");
	assert_contains(must(fx, "opscope report opscope-sweep/cells/3.ops"), "heavy");
	assert_string_equal(must(fx, "tail -n 1 opscope-sweep/network.csv"),
			    "2,,off,200,ok,,,,,,\n");
	must(fx, "cd opscope-sweep; grep \"$(sha256sum <summary.csv | cut -c-64)\" manifest.json");
	assert_string_equal(must(fx, "node \"$OPSCOPE_TESTS/support/browse.js\" "
				     "file://$PWD/opscope-sweep/report.html '$$(\"#by-cpus circle, "
				     "#by-size circle, #frontier circle\").length'"),
			    "12\n");
}

TEST(a_failure_is_its_cells_result_and_leaves_nothing_running)
{
	const cJSON *cells;

	must(fx,
	     QUICK "--size 0,3,crash,hang --repeat 2 --timeout 1s --events -- sh -c 'setsid sleep "
		   "600 & echo $! >>strays; echo =why; case {size} in crash) kill -SEGV $$;; hang) "
		   "wait;; esac; exit {size}' | cut -d'\"' -f4 | uniq -c | sort | uniq -c | xargs");
	assert_string_equal(fx->out,
			    "4 1 cell_finished 4 1 cell_started 1 1 finished 1 1 started\n");
	cells = at(manifest(fx), "cells");
	assert_string_equal(text(cells, "1.detail"), "exit status 3: =why");
	assert_string_equal(must(fx, "cut -d, -f4-6 opscope-sweep/summary.csv | tail -n 3 | xargs"),
			    "3,failed, crash,crashed, hang,timeout,\n");
	assert_string_equal(text(cells, "0.status"), "ok");
	assert_string_equal(
		must(fx, "for pid in $(cat strays); do test -e /proc/$pid; echo $?; done | xargs"),
		"1 1 1 1 1\n");
}

TEST(a_servers_percentiles_are_its_own_and_so_is_its_socket)
{
	const cJSON *cell;

	must(fx, QUICK SERVED "--size 40 --repeat 40 -- server {port} {size}");
	cell = at(manifest(fx), "cells.0");
	assert_within(number(cell, "latency_p50_ms"), served_percentile(fx, "$2 - $1", 40, 50),
		      0.03);
	assert_within(number(cell, "latency_p95_ms"), served_percentile(fx, "$2 - $1", 40, 95),
		      0.03);
	assert_between(number(cell, "latency_p95_ms"), 80, 160);
	assert_between(number(cell, "socket_p50_ms"), served_percentile(fx, "$2 - $1", 40, 50),
		       number(cell, "latency_p50_ms"));
	assert_within(number(cell, "throughput_per_s"), 1000 / number(cell, "latency_mean_ms"),
		      0.03);
	assert_int_equal(number(cell, "bytes_in_per_request"), served_percentile(fx, "$3", 40, 50));
	assert_int_equal(number(cell, "bytes_out_per_request"),
			 strlen("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"));
	assert_between(number(cell, "packets_in_per_request"), 1, 2.1);
	assert_string_equal(must(fx, "cut -d' ' -f4- served.txt | uniq -c | xargs -0"),
			    "     41 {\"n\": 40}\n\n");
}

/* A closed loop would see one slow request of 60, and here the stall delays half of them. */
TEST(at_a_fixed_rate_a_stall_counts_for_each_request_that_it_delays)
{
	const cJSON *cell;

	must(fx, QUICK SERVED "--size 1 --rate 20 --repeat 60 -- server {port} 10 12 1800");
	cell = at(manifest(fx), "cells.0");
	assert_between(number(cell, "latency_p50_ms"), 400, 1000);
	for (const int *percent = (int[]){ 50, 90, 99, 0 }; *percent; percent++)
		assert_within(
			number(cell, fixture_keep(fx, string_printf("latency_p%d_ms", *percent))),
			served_percentile(fx, "$2 - first - 50 * (NR - 1)", 60, *percent), 0.03);
}

TEST(a_server_that_refuses_dies_or_is_never_ready_says_so)
{
	must(fx, SWEEP "--url 'http://127.0.0.1:{port}/{size}' --size health,absent,dies,idle "
		       "--timeout 1s --repeat 3 -- sh -c 'case {size} in dies) exit 9;; idle) "
		       "sleep 60;; esac; exec server {port} 0'");
	assert_string_equal(must(fx, "awk -F, 'NR > 1 { print $5, $NF }' opscope-sweep/summary.csv "
				     "| sed '1s/ .*//'"),
			    "ok\nfailed HTTP status 404\nfailed exit status 9\ntimeout it was not "
			    "ready within --timeout\n");
	must(fx, "opscope report opscope-sweep/cells/1.ops | grep server");
}

TEST(a_killed_sweep_keeps_its_cells_and_resumes_with_the_rest)
{
	const char *command = QUICK "--size 1,2,3,4 --repeat 1 --events -- sh job.sh {size}";
	struct child *sweep;

	must(fx, "echo 'echo $1 >>ran; [ $(wc -l <ran) != 3 ] || { echo $$ >stuck; exec sleep 600; "
		 "}' >job.sh");
	sweep = start(fx, "%s", command);
	eventually(fx, "test -s stuck");
	assert_int_equal(run(fx, "%s", command), 1);
	assert_contains(fx->err, "another sweep is writing");
	child_stop(sweep, SIGKILL);
	eventually(fx, "! grep -s '^State:.[^Z]' /proc/$(cat stuck)/status");
	assert_string_equal(must(fx, "grep -c ,ok, opscope-sweep/summary.csv"), "2\n");
	assert_int_equal(run(fx, "opscope sweep --audit opscope-sweep"), 1);
	assert_contains(fx->err, "2 of 4 cells");
	must(fx, "%s && %s && opscope sweep --audit opscope-sweep", command, command);
	assert_string_equal(must(fx, "sed 3d ran | sort | xargs"), "1 2 3 4\n");
	assert_string_not_equal(must(fx, "sed 3d ran | xargs"), "1 2 3 4\n");

	for (const char *const *name =
		     (const char *[]){ "summary.csv", "cells/3.csv", "manifest.json", NULL };
	     *name; name++) {
		assert_int_equal(
			run(fx,
			    "rm -rf copy; cp -r opscope-sweep copy; sed -i "
			    "'s/\\.\\([0-9]\\)/.0\\1/' copy/%s; opscope sweep --audit copy",
			    *name),
			1);
		assert_contains(fx->err, *name);
	}
	assert_int_equal(run(fx, "echo >>job.sh; %s", command), 1);
	assert_contains(fx->err, "differs in its inputs (job.sh)");
}

TEST(ctrl_c_leaves_nothing_running_or_mounted_and_weights_are_read_only)
{
	struct child *sweep;

	must(fx, "mkdir w; echo kept >w/model");
	sweep = start(fx, QUICK "--weights w -- sh -c 'echo lost >{weights}/model; setsid sleep "
				"600 & echo $! $$ >pids; wait' 2>log");
	eventually(fx, "test -s pids");
	assert_int_equal(child_stop(sweep, SIGINT), 128 + SIGINT);
	assert_string_equal(must(fx, "cat w/model; for pid in $(cat pids); do ! test -e /proc/$pid "
				     "|| echo $pid; done; ! grep $PWD /proc/mounts"),
			    "kept\n");
	assert_contains(read_file(fx, "log"), "the same command resumes");
}

TEST(what_cannot_be_done_is_refused_before_anything_runs)
{
	static const struct {
		const char *options;
		int status;
		const char *cause;
	} cases[] = {
		{ "--cpus 1,1000", 1, "--cpus 1000 cannot be given" },
		{ "--cpus 1,two", 2, "--cpus" },
		{ "--memory 2", 2, "--memory" },
		{ "--size $(seq -s, 2001)", 2, "split the sweep" },
		{ "--rate 5", 2, "add --url" },
		{ "--url ftp://127.0.0.1/", 2, "takes a URL" },
		{ "--slo p42:1s", 2, "p50" },
		{ "--input absent", 1, "cannot read absent" },
		{ "--plan <(echo '{\"cpu\": 1}')", 2, "the key 'cpu'" },
		{ "--plan <(printf '{\\n\"cpus\": [1,]}')", 2, "at line 2" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(run(fx, SWEEP "%s -- touch ran", cases[i].options),
				 cases[i].status);
		assert_contains(fx->err, cases[i].cause);
	}
	assert_int_equal(run(fx, "unshare -m sh -c 'mount -t tmpfs none /sys/fs/cgroup; " SWEEP
				 "--memory 1G -- touch ran'"),
			 1);
	assert_contains(fx->err, "--memory cannot be enforced");
	assert_string_equal(must(fx, "ls"), "");
}

TEST(a_plan_file_is_the_same_sweep_as_its_options)
{
	must(fx, QUICK "--cpus 1 --size 1,2 --repeat 2 -- sh -c 'echo {size} >>ran'");
	must(fx, "printf '\\xef\\xbb\\xbf{\"CPUs\": 1, \"size\": [1, \"2\"],\\r\\n\"repeat\": 9, "
		 "\"warmup\": 0, \"no_profile\": true, \"url\": null,\\r\\n\"command\": [\"sh\", "
		 "\"-c\", \"echo {size} >>ran\"]}\\r\\n' >plan.json; opscope sweep --plan "
		 "plan.json --repeat 2");
	assert_string_equal(must(fx, "sort ran | xargs"), "1 1 2 2\n");
}

TEST(shuffled_cells_are_listed_in_the_plans_order)
{
	must(fx, QUICK "--size $(seq -s, 30) --repeat 1 -- true {size}");
	must(fx, "cut -d, -f4 opscope-sweep/summary.csv | cmp - <(echo size; seq 30)");
}

TEST(another_profiler_gets_the_untimed_run)
{
	must(fx, SWEEP "--size 7 --warmup 0 --repeat 2 --under 'env UNDER={size}' -- sh -c 'echo "
		       "x$UNDER {size} >>ran; dd if=/dev/zero of=/dev/null bs=40M count=1'");
	assert_between(number(manifest(fx), "cells.0.peak_memory_bytes"), 40 * MIB, 44 * MIB);
	assert_string_equal(read_file(fx, "ran"), "x 7\nx 7\nx7 7\n");
}

/* The GPU's double always draws 150 W. The zone rises only by what each run adds to it. */
TEST(energy_is_net_of_the_idle_control)
{
	const cJSON *cell;

	must(fx, "mkdir zones zones/intel-rapl:0; cd zones/*; echo package-0 >name; echo 5000000 "
		 ">max_energy_range_uj; echo 0 >energy_uj");
	must(fx, "unshare -m sh -c 'mount -t tmpfs none /sys/class; ln -s $PWD/zones "
		 "/sys/class/powercap; LD_LIBRARY_PATH=$WORKLOADS/doubles opscope sweep "
		 "--no-profile --idle 0.5 --repeat 3 -- sh -c \"sleep 0.2; cd zones/*; echo "
		 "\\$(((\\$(cat energy_uj) + 2000000) %% 5000000)) >next; mv next energy_uj\"'");
	cell = at(manifest(fx), "cells.0");
	assert_within(number(cell, "cpu_joules_per_request"), 2, 1e-6);
	assert_within(number(cell, "idle_gpu_watts"), 150, 0.03);
	assert_between(number(cell, "gpu_joules_per_request"), -3, 3);
	assert_within(number(cell, "gpu_utilization"), 0.4, 1e-6);
}

TEST(diff_tells_a_slower_cell_from_noise_and_opens_the_first_version)
{
	const char *stored = "\"$OPSCOPE_TESTS/fixtures/sweep-1\"";

	must(fx, QUICK "--cpus 1 --size 0.05,0.1 --repeat 5 -- sh -c 'sleep {size}; [ {size} = "
		       "0.05 ] || sleep 0.2'");
	must(fx, "opscope sweep --audit %s", stored);
	assert_int_equal(
		run(fx, "opscope diff %s opscope-sweep -f json --max-regression 80", stored), 3);
	assert_string_equal(text(parse(fx, fx->out), "cells.1.status"), "slower");
	assert_between(number(parse(fx, fx->out), "cells.1.before_ms"), 100, 104);
	assert_contains(must(fx, "opscope diff %s %s --max-regression 1", stored, stored),
			"within noise");
}

TEST(the_terminal_interface_sets_up_follows_and_browses)
{
	start_tmux(fx);
	must(fx, TMUX "new -d -x 120 -y 40 '" QUICK
		      "--tui --repeat 2 -- sleep {size}; echo status $?; cat'");
	eventually(fx, TMUX "capture-pane -p | grep 'command .* sleep'");
	press(fx, "many Enter", "--cpus takes");
	press(fx, "C-u 1 Down Down Down 0.01,0.02 Enter", "2 of 2 cells, finished and audited");
	press(fx, "Down Enter", "^latency_p99_ms");
	press(fx, "q", "^status 0");
	must(fx, TMUX "kill-server");
	assert_string_equal(text(manifest(fx), "cells.1.name"), "cpus=1 size=0.02");
}

TEST(a_child_that_the_sweep_inherits_is_left_running)
{
	struct child *sweep;

	must(fx, "echo 'sleep 60 >/dev/null 2>&1 & echo $! >inherited; exec \"$@\"' >entry.sh");
	must(fx, "sh entry.sh " QUICK "--repeat 2 -- sh -c 'setsid sleep 60 & echo $! >stray'");
	must(fx, "kill $(cat inherited) && ! test -e /proc/$(cat stray)");

	sweep = start(fx, "sh entry.sh " QUICK "-o second -- sh -c 'echo $$ >pid; exec sleep 60'");
	eventually(fx, "test -s pid");
	assert_int_equal(child_stop(sweep, SIGTERM), 128 + SIGTERM);
	must(fx, "kill $(cat inherited) && ! test -e /proc/$(cat pid)");
}

/* A sweep of cell_count cells, of which these, in JSON, have run. */
static void write_sweep(struct fixture *fx, const char *directory, int cell_count,
			const char *cells)
{
	scoped(memory) char *json =
		string_printf("{\"cell_count\": %d, \"cells\": [%s]}", cell_count, cells);
	scoped(json) cJSON *made = cJSON_Parse(json);
	struct error err;

	must(fx, "mkdir -p %s", directory);
	assert_int_equal(manifest_write(directory, made, &err), 0);
}

#define CELL(name, ms)                                                                       \
	"{\"name\": \"" name "\", \"latency_p50_ms\": " #ms ", \"latency_p50_low_ms\": " #ms \
	", \"latency_p50_high_ms\": " #ms "}"
#define GATE "opscope diff before after --max-regression 10"

TEST(the_gate_does_not_pass_for_want_of_a_cell)
{
	write_sweep(fx, "before", 2, CELL("a", 100) "," CELL("b", 100));
	write_sweep(fx, "after", 3, CELL("a", 100) "," CELL("b", 100));
	assert_int_equal(run(fx, GATE), 1);
	assert_contains(fx->err, "unfinished");
	write_sweep(fx, "after", 1, CELL("a", 100));
	assert_int_equal(run(fx, GATE), 1);
	assert_contains(fx->err, "lacks a cell");
	must(fx, "opscope diff before after && opscope diff after before --max-regression 10");
	write_sweep(fx, "after", 2, CELL("a", 200));
	assert_int_equal(run(fx, GATE), 3);
}

TEST(single_runs_give_no_verdict)
{
	write_sweep(fx, "before", 1, "{\"name\": \"a\", \"latency_p50_ms\": 100}");
	write_sweep(fx, "after", 1, CELL("a", 100));
	assert_contains(must(fx, GATE), "noise unknown");
	write_sweep(fx, "after", 1, CELL("a", 200));
	assert_int_equal(run(fx, GATE), 1);
	assert_contains(fx->err, "raise --repeat");
	assert_null(
		strstr(must(fx, QUICK "--cpus 1,2 --repeat 1 -- sleep 0.{cpus}"), "Scaling stops"));
}

TEST(a_body_can_come_from_a_pipe)
{
	must(fx,
	     "printf piped | " QUICK
	     "--url 'http://127.0.0.1:{port}/' --body @/dev/stdin --repeat 1 -- server {port} 0");
	assert_contains(read_file(fx, "served.txt"), "piped");
}

TEST(a_diff_of_sweeps_names_the_options_that_it_ignores)
{
	write_sweep(fx, "before", 1, CELL("a", 100));
	must(fx, "opscope diff before before");
	assert_string_equal(fx->err, "");
	must(fx, "opscope diff before before --top 1 --pid 1");
	assert_contains(fx->err, "--top is for captures");
	assert_contains(fx->err, "--pid is for captures");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(each_cell_has_its_limits_its_size_and_its_finding),
		IN_FIXTURE(a_failure_is_its_cells_result_and_leaves_nothing_running),
		TIMING_TEST(a_servers_percentiles_are_its_own_and_so_is_its_socket),
		TIMING_TEST(at_a_fixed_rate_a_stall_counts_for_each_request_that_it_delays),
		IN_FIXTURE(a_server_that_refuses_dies_or_is_never_ready_says_so),
		IN_FIXTURE(a_killed_sweep_keeps_its_cells_and_resumes_with_the_rest),
		IN_FIXTURE(ctrl_c_leaves_nothing_running_or_mounted_and_weights_are_read_only),
		IN_FIXTURE(what_cannot_be_done_is_refused_before_anything_runs),
		IN_FIXTURE(a_plan_file_is_the_same_sweep_as_its_options),
		IN_FIXTURE(shuffled_cells_are_listed_in_the_plans_order),
		IN_FIXTURE(another_profiler_gets_the_untimed_run),
		TIMING_TEST(energy_is_net_of_the_idle_control),
		TIMING_TEST(diff_tells_a_slower_cell_from_noise_and_opens_the_first_version),
		IN_FIXTURE(the_terminal_interface_sets_up_follows_and_browses),
		IN_FIXTURE(a_child_that_the_sweep_inherits_is_left_running),
		IN_FIXTURE(the_gate_does_not_pass_for_want_of_a_cell),
		IN_FIXTURE(single_runs_give_no_verdict),
		IN_FIXTURE(a_body_can_come_from_a_pipe),
		IN_FIXTURE(a_diff_of_sweeps_names_the_options_that_it_ignores),
	};

	return RUN_TESTS(tests);
}
