/* Stacks of Go threads that have left their goroutine's stack for their own. */
#include "support/reports.h"

#define MAIN "runtime.goexit;runtime.main;main.main;"
#define CURRENT_GO "\"$OPSCOPE_CACHE\"/go/bin/go"

static void build_switches(struct fixture *fx, const char *go, const char *flags)
{
	must(fx,
	     "export GOCACHE=$PWD/cache HOME=$PWD CGO_ENABLED=1 CC=gcc; "
	     "cp \"$OPSCOPE_TESTS/workloads/switches.go\" . && %s build %s switches.go",
	     go, flags);
}

/* Nearly all the stacks that match `inner` must be `whole`, and the rest marked as incomplete. */
static void assert_leads_to(struct fixture *fx, const char *inner, const char *whole)
{
	double all = stack_weight(fx, "", inner), right = stack_weight(fx, "", whole);
	double cut = stack_weight(fx, "", fixture_keep(fx, concat("?incomplete?", inner, NULL)));

	print_message("%s: %.0f of %.0f us, and %.0f cut\n", whole, right, all, cut);
	assert_true(all > 0);
	assert_between(right / all, 0.9, 1);
	assert_true(right + cut == all);
}

static void assert_whole(struct fixture *fx)
{
	const cJSON *report = record(fx, "--heap off -- env GOMAXPROCS=2 ./switches");

	assert_between(whole_stack_share(report), 0.98, 1);
	assert_leads_to(fx, "*runtime.Stack.func1*",
			MAIN "main.repeat;main.trace;runtime.Stack;runtime.systemstack;"
			     "runtime.Stack.func1*");
	assert_leads_to(fx, "*main.recurse;runtime.morestack;*runtime.copystack*",
			"runtime.goexit;*main.recurse;runtime.morestack;*runtime.copystack*");
	assert_true(stack_weight(fx, "", "*;main.grow;main.recurse;*runtime.copystack*") > 0);
	assert_leads_to(fx, "*runtime.asmcgocall;*spin_in_c*",
			MAIN
			"main.repeat;main.callC;*runtime.cgocall;runtime.asmcgocall;*spin_in_c*");
	assert_leads_to(fx, "*time.now*", MAIN "main.repeat;*time.now*");
	assert_leads_to(fx, "*runtime.gosched_m*", "runtime.mcall;runtime.gosched_m*");
	/* The scheduler works for no goroutine, whichever it last ran or is about to. */
	assert_true(stack_weight(fx, "", "*;runtime.morestack;*runtime.schedule*") == 0);
}

TEST(a_system_stack_leads_to_its_goroutine)
{
	build_switches(fx, "go", "");
	assert_whole(fx);
	build_switches(fx, "go", "-buildmode=pie -ldflags=-extldflags=-fuse-ld=lld");
	assert_whole(fx);
}

TEST(so_it_does_in_current_go)
{
	if (run(fx, "test -x " CURRENT_GO) != 0)
		skip_because("conda-forge's Go is not installed");
	build_switches(fx, CURRENT_GO, "");
	assert_whole(fx);
}

TEST(a_dump_shows_who_called_c)
{
	struct child *child;

	build_switches(fx, "go", "");
	child = start(fx, "./switches sleep");
	child_await(fx, child, "ready");
	eventually(fx, "opscope dump %d | grep -A8 pause | grep -q main.main", child->pid);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_system_stack_leads_to_its_goroutine),
		IN_FIXTURE(so_it_does_in_current_go),
		IN_FIXTURE(a_dump_shows_who_called_c),
	};

	return RUN_TESTS(tests);
}
