#include "support/holders.h"

const cJSON *census_of(struct fixture *fx, const struct child *target)
{
	struct child *recorder =
		start_recording(fx, "--heap off --tensors off --ops off -p %d", target->pid);

	eventually(fx, "opscope report --table holders 2>&1 | grep -c __main__");
	return stop_recording(fx, recorder);
}

const cJSON *holder_named(struct fixture *fx, const cJSON *report, const char *name)
{
	return row(report, "memory.python.holders", "name",
		   fixture_keep(fx, concat("__main__.", name, NULL)));
}

void check_buffers(struct fixture *fx, const char *python)
{
	const struct {
		const char *name;
		double bytes;
	} truths[] = {
		{ "features", 64 * MIB }, { "tail", 8 * MIB },	   { "texts", 100000 * (144 + 8) },
		{ "weights", 32 * MIB },  { "outputs", 24 * MIB },
	};
	struct child *target = start(fx, "%s " ML "buffers.py", python);
	const cJSON *report;

	child_await(fx, target, "ready");
	report = census_of(fx, target);
	for (size_t i = 0; i < ARRAY_SIZE(truths); i++)
		assert_between(number(holder_named(fx, report, truths[i].name), "bytes") /
				       truths[i].bytes,
			       1, 1.001);
	assert_text(holder_named(fx, report, "outputs"), "contents", "Tensor");
	/* The views, and the tensor that has no memory, are too small to be listed. */
	assert_string_equal(must(fx, "opscope report --table holders | grep -c __main__"), "5\n");
}
