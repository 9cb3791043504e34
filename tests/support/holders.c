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

const char *other_python(struct fixture *fx, const char *version)
{
	const char *path = fixture_keep(
		fx, concat(getenv("OPSCOPE_CACHE"), "/python-", version, "/bin/python", NULL));

	if (access(path, X_OK) != 0)
		skip_because("Python %s is not installed; tools/setup takes it from conda-forge, "
			     "with micromamba",
			     version);
	return path;
}

void check_leaking_holder(const cJSON *report, const char *holder, double true_bytes_per_s)
{
	const cJSON *finding = row(report, "findings", "type", "leak");

	assert_int_equal(count_rows(report, "findings", "type", "leak"), 1);
	assert_text(finding, "holder", holder);
	/* No line makes much with malloc, and the one that first touches the pages keeps nothing.
	 */
	assert_int_equal(count_rows(report, "memory.resident.leaks", "kind", "growing"), 0);
	print_message("%s: %.3f of the true rate\n", holder,
		      number(finding, "evidence.bytes_per_s") / true_bytes_per_s);
	assert_between(number(finding, "evidence.bytes_per_s") / true_bytes_per_s, 0.85, 1.15);
}
