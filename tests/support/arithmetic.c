#include "support/arithmetic.h"

/* The case's row among its operator's shapes, or the operator's own. NULL if there is none. */
static const cJSON *row_of_case(const cJSON *report, const cJSON *wanted)
{
	const cJSON *whole = op(report, text(wanted, "operator")), *shapes = at(whole, "shapes"),
		    *shape;

	if (cJSON_IsNull(at(wanted, "sizes")))
		return whole;
	cJSON_ArrayForEach(shape, shapes) {
		if (strstr(text(shape, "shape"), text(wanted, "sizes")))
			return shape;
	}
	return NULL;
}

static int count_mistakes(const cJSON *report, const cJSON *wanted)
{
	const cJSON *ours = row_of_case(report, wanted), *figures = at(wanted, "figures"), *figure;
	int mistakes = 0;

	cJSON_ArrayForEach(figure, figures) {
		const cJSON *found = cJSON_GetObjectItem(ours, figure->string);

		if (cJSON_Compare(found, figure, true))
			continue;
		print_error("%s: %s is %.0f, and should be %.0f\n", text(wanted, "name"),
			    figure->string, cJSON_GetNumberValue(found),
			    cJSON_GetNumberValue(figure));
		mistakes++;
	}
	return mistakes;
}

const cJSON *check_arithmetic(struct fixture *fx, const char *python)
{
	const cJSON *report = record_loop(
		fx, "--ops exact --heap off",
		fixture_keep(fx, concat(python, ML "arithmetic.py 1 --warmup 1", NULL)));
	const cJSON *cases = parse(fx, read_file(fx, "wanted.json")), *wanted;
	int mistakes = 0;

	cJSON_ArrayForEach(wanted, cases) {
		mistakes += count_mistakes(report, wanted);
	}
	assert_int_equal(mistakes, 0);
	assert_true(cJSON_GetArraySize(cases) >= 40);
	assert_contains(text(op(report, "aten::gelu"), "work_reason"), "nested");
	assert_true(cJSON_IsNull(at(report, "ops_total.bytes")));
	assert_int_equal(number(op(report, "every case"), "timed_calls"), 1);
	/* A tensor that was taken to be on a device would have no rate. */
	assert_true(number(op(report, "aten::convolution"), "gflops_per_s") > 0);
	return report;
}
