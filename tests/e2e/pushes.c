/* Large profiles, pushed to a server on loopback that has Pyroscope's default limits. */
#include "agent/pusher.h"
#include "agent/pyroscope.h"
#include "support/synthetic.h"

#define STACKS 8000
#define DEPTH 60

/* Each stack is sampled once, and is waited in once. Its last frames are its own. */
static void save_large_capture(struct fixture *fx)
{
	struct synth *s = synth_begin(fx);

	for (int i = 0; i < STACKS; i++) {
		scoped(memory) char *stack = xstrdup("main");

		for (int depth = 0; depth < DEPTH; depth++) {
			scoped(memory) char *frame =
				string_printf(";a_function_with_the_long_name_of_a_template_%d_%d",
					      depth, depth < DEPTH - 7 ? 0 : i);

			stack = reconcat(stack, stack, frame, NULL);
		}
		synth_run(s, 20 * i, 20 * i + 10, stack);
		synth_block(s, 20 * i + 10, 20 * i + 20, WAIT_DISK, stack);
	}
	synth_save(s, 20 * STACKS, "large.ops");
}

static void queue(void *context, const struct profile *profile,
		  const struct container_labels *container)
{
	struct pusher *pusher = context;
	scoped(vec) request_vec requests = pyroscope_requests(profile, container, pusher->settings);

	vec_for_each(request, &requests)
		pusher_add(pusher, *request);
}

TEST(a_profile_over_the_servers_burst_arrives_once_with_its_whole_total)
{
	struct child *server =
		start(fx, "/usr/bin/python3 \"$OPSCOPE_TESTS/doubles/pyroscope.py\"");
	scoped(memory) char *url = string_printf(
		"http://127.0.0.1:%ld", strtol(child_await(fx, server, "port "), NULL, 10));
	struct push_settings settings = { url };
	struct metrics metrics = {};
	struct pusher pusher;
	struct error err;

	save_large_capture(fx);
	assert_true(strtod(must(fx, "opscope report -f pprof large.ops | zcat | wc -c"), NULL) >
		    4e6);
	assert_int_equal(pusher_open(&pusher, &settings, &metrics, &err), 0);
	assert_int_equal(by_container_read("large.ops", queue, &pusher, &err), 0);
	while (pusher.bodies.count) {
		pusher_work(&pusher, &err);
		usleep(1000);
	}
	assert_int_equal(pusher.drops, 0);
	assert_string_equal(must(fx, "grep -o '__name__=[a-z_]*' pushed | xargs"),
			    "__name__=process_cpu __name__=block\n");
	assert_contains(must(fx, "go tool pprof -top -nodecount 1 -unit ms 0.pb.gz"),
			"of 80000ms total");
	pusher_cleanup(&pusher);
	metrics_cleanup(&metrics);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_profile_over_the_servers_burst_arrives_once_with_its_whole_total),
	};

	return RUN_TESTS(tests);
}
