/* The HTML pages in Chromium, `view`, and `top` in tmux. */
#include <signal.h>

#include "support/synthetic.h"

#define BROWSE "node \"$OPSCOPE_TESTS/support/browse.js\" "
#define WIDTH_OF(name) \
	" '$$(\".frame\").find(frame => frame.textContent === \"" name "\").style.width' "
#define FIRST_CELLS \
	" '$$(\"#table-ops tbody td:first-child\").map(cell => cell.textContent).join()' "

TEST(the_report_zooms_searches_and_sorts_by_mouse_and_keyboard)
{
	record(fx, "--probe work --probe heavy --probe light --report r.html -- spin 500");
	assert_string_equal(
		must(fx, BROWSE
		     "file://$PWD/r.html '$$(\"section\").map(part => part.id).join()' "
		     "'$$(\"a\").every(link => document.querySelector(link.hash))' "
		     "'$$(\".frame\").find(frame => frame.textContent === "
		     "\"light\").click()'" WIDTH_OF(
			     "light") "'$(\".flame\").focus()' key=Escape "
				      "'$$(\".frame.above\").length' key=ArrowDown key=ArrowDown "
				      "key=Enter '$$(\".frame.above\").length' key=Escape "
				      "'$(\"#flame input\").focus()' type=HEAV "
				      "'$$(\".frame.match\").map(frame => "
				      "frame.textContent).join()' "
				      "'Math.round(parseFloat($(\"#matched\").textContent) / "
				      "25)'" FIRST_CELLS "'$(\"#table-ops th button\").focus()' "
				      "key=Enter key=Enter" FIRST_CELLS
				      "'$(\"#table-ops input\").focus()' type=ig" FIRST_CELLS
				      "'const whole = $(\"#span\").textContent; "
				      "$(\"canvas\").focus()' key=+ 'whole !== "
				      "$(\"#span\").textContent' "
				      "'const light = getComputedStyle(document.body).color; "
				      "$(\"#theme\").click(); light !== "
				      "getComputedStyle(document.body).color'"),
		"path,findings,processes,flames,operators,functions,memory,waits,io,timeline,"
		"quality,"
		"figures\ntrue\n100%"
		"\n0\n2\nheavy\n3\nheavy,light,work\nwork,light,heavy\nlight\ntrue\ntrue\n");
}

/* The browser is 1,400 pixels wide. */
TEST(no_column_is_cut_off)
{
	for (const char *const *name = (const char *[]){ "torch", "cuda", NULL }; *name; name++) {
		must(fx, "opscope report \"$OPSCOPE_TESTS/fixtures/0.1.0/%s.capture\" -o r.html",
		     *name);
		assert_string_equal(
			must(fx,
			     BROWSE "file://$PWD/r.html '$$(\"table\").length > 8' "
				    "'$$(\".card button\").filter(each => /^Show "
				    "all/.test(each.textContent)).forEach(each => each.click())' "
				    "'$$(\".scroll, td\").filter(part => part.scrollWidth > "
				    "part.clientWidth).length'"),
			"true\n0\n");
	}
}

TEST(names_stay_text_in_the_page)
{
	record(fx, "-- names '</script><img src=x onerror=alert(1)><!--'");
	must(fx, "opscope report -o r.html");
	assert_string_equal(
		must(fx, BROWSE "file://$PWD/r.html '$$(\"img, main b:not(.facts b, .stake "
				"b)\").length' '$(\"h1\").textContent' '$(\"#table-functions "
				"td\").textContent.slice(0, 14)'"),
		"0\nnames '</script><img src=x onerror=alert(1)><!--'\nsemi;colon <b>\n");
}

TEST(a_diff_has_a_differential_flame_graph)
{
	record(fx, "-o before.ops -- spin 200");
	record(fx, "-- spin 500");
	must(fx, "opscope diff before.ops opscope.ops -o d.html");
	assert_string_equal(
		must(fx,
		     BROWSE "file://$PWD/d.html '$(\"#table-functions td\").textContent' "
			    "'$(\"#table-functions td.worse\").textContent[0]' "
			    "'const [red, , blue] = $$(\".frame\").find(frame => frame.textContent "
			    "=== \"heavy\").style.background.match(/\\d+/g); red - blue > 80'"),
		"heavy\n+\ntrue\n");
}

/* A decoder generates a token every pass_ms. */
static void save_decoder(struct fixture *fx, int pass_ms, const char *path)
{
	struct synth *s = synth_begin(fx);
	struct synth_node prompt =
		SYNTH_NODE(s, "aten::embedding", .tokens = 16, .flags = NODE_IS_LOOKUP);
	struct synth_node next = SYNTH_NODE(s, "aten::embedding", .tokens = 1,
					    .flags = NODE_IS_LOOKUP | NODE_HAS_ONE_POSITION);

	prompt.weights = next.weights = 1;
	synth_run(s, 0, 1000, "_sample@/lib/site-packages/transformers/generation/utils.py:9");
	synth_call(s, 100, 101, &prompt, 0);
	for (int i = 0; i < 20; i++)
		synth_call(s, 140 + pass_ms * i, 141 + pass_ms * i, &next, 0);
	synth_save(s, 1000, path);
}

TEST(a_fall_in_tokens_a_second_is_coloured_worse)
{
	save_decoder(fx, 10, "fast.ops");
	save_decoder(fx, 20, "slow.ops");
	must(fx, "opscope diff fast.ops slow.ops -o d.html");
	assert_string_equal(must(fx, BROWSE
				 "file://$PWD/d.html '$$(\"#table-tokens td.worse\").length' "
				 "'$$(\"#table-tokens td.better\").length'"),
			    "2\n0\n");
}

TEST(view_serves_only_its_token_on_loopback_and_follows_a_growing_capture)
{
	struct child *target = start(fx, "spin 60000"),
		     *recorder = start_recording(fx, "--heap off -p %d", target->pid), *viewer;
	const char *rest, *address;
	int port;

	must(fx, "printf '#!/bin/sh\\necho $1 >opened' >browser; chmod +x browser");
	viewer = start(fx, "env BROWSER=./browser opscope view 2>log");
	rest = child_await(fx, viewer, "http://127.0.0.1:");
	port = (int)strtol(rest, NULL, 10);
	address = fixture_keep(
		fx, string_printf("http://127.0.0.1:%.*s", (int)strcspn(rest, "\n"), rest));
	eventually(fx, "test -s opened");
	assert_string_equal(must(fx, "curl -s --noproxy '*' -w '%%{redirect_url}' $(cat opened)"),
			    address);
	must(fx, "grep ' 0100007F:%04X 00000000:0000 0A' /proc/net/tcp", port);
	assert_string_equal(
		must(fx,
		     "for path in '' state 00000000000000000000000000000000/; do curl -s --noproxy "
		     "'*' -o /dev/null -w '%%{http_code} ' http://127.0.0.1:%d/$path; done",
		     port),
		"403 403 403 ");
	/* The page reloads itself, which ends the step that waits. */
	assert_string_equal(must(fx,
				 BROWSE
				 "%s 'sessionStorage.first = data.duration_ns; 0' 'new Promise(() "
				 "=> {})' 'new Promise(done => setTimeout(done, 1000))' "
				 "'data.duration_ns > sessionStorage.first' "
				 "'new Promise(done => { open = address => ({ postMessage(message) "
				 "{ if (message === \"PING\") dispatchEvent(new "
				 "MessageEvent(\"message\", { origin: address, data: \"PONG\" })); "
				 "else done(address + (message.perfetto.buffer.byteLength > "
				 "1000)); } }); $(\"#perfetto\").click(); })'",
				 address),
			    "0\ntrue\nhttps://ui.perfetto.devtrue\n");
	stop_recording(fx, recorder);
	must(fx, "curl -sf --noproxy '*' -o t.pftrace %strace.pftrace", address);
	assert_contains(query_trace(fx, "t.pftrace", "select distinct name from slice"), "heavy\n");
	assert_int_equal(child_stop(viewer, SIGTERM), 0);
	assert_int_equal(run(fx, "opscope view absent.ops"), 1);
}

TEST(top_drills_down_survives_a_resize_and_restores_the_terminal)
{
	struct child *target = start(fx, "sh -c 'while :; do spin 100000; done'");

	start_tmux(fx);
	must(fx,
	     TMUX "new -d -x 120 -y 30 'stty -g >before; opscope top --probe heavy -p %d; echo "
		  "status $?; stty -g >after; cat'",
	     target->pid);
	press(fx, "1", "[0-9]% .* spin 100000");
	press(fx, "Enter", "process [0-9]+, the last");
	press(fx, "3", "% .* heavy +spin");
	press(fx, "Enter", "^  main \\(spin.c");
	press(fx, "Escape", "Function +Module");
	for (const char *const *size = (const char *[]){ "-x 8 -y 2", "-x 70 -y 12", NULL }; *size;
	     size++)
		must(fx, TMUX "resize-window %s; sleep 0.3", *size);
	eventually(fx, TMUX "capture-pane -p | sed -n 12p | grep 'q quit'");
	press(fx, "Escape", "all targets, the last 5");
	press(fx, "5", "Blocked +Waits");
	press(fx, "q", "^status 0");
	eventually(fx, "cmp before after");
	assert_string_equal(
		must(fx, TMUX "display -p '#{alternate_on} #{cursor_flag}'; " TMUX "kill-server"),
		"0 1\n");
	assert_int_equal(kill(target->pid, 0), 0);
	assert_int_equal(run(fx, "opscope top -p %d", target->pid), 2);
	assert_contains(fx->err, "needs a terminal");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_report_zooms_searches_and_sorts_by_mouse_and_keyboard),
		IN_FIXTURE(no_column_is_cut_off),
		IN_FIXTURE(names_stay_text_in_the_page),
		IN_FIXTURE(a_diff_has_a_differential_flame_graph),
		IN_FIXTURE(a_fall_in_tokens_a_second_is_coloured_worse),
		IN_FIXTURE(view_serves_only_its_token_on_loopback_and_follows_a_growing_capture),
		IN_FIXTURE(top_drills_down_survives_a_resize_and_restores_the_terminal),
	};

	return RUN_TESTS(tests);
}
