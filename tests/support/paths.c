#include "support/paths.h"

double path_time_in(const cJSON *report, const char *kind)
{
	const cJSON *parts = at(report, "path.parts"), *part;
	double total_ns = 0;

	cJSON_ArrayForEach(part, parts)
		total_ns += strcmp(text(part, "kind"), kind) == 0 ? number(part, "total_ns") : 0;
	return total_ns;
}

double path_time_at(const cJSON *report, const char *function)
{
	const cJSON *parts = at(report, "path.parts"), *part;
	size_t length = strlen(function);
	double total_ns = 0;

	cJSON_ArrayForEach(part, parts) {
		const char *name =
			cJSON_IsNull(at(part, "frame")) ? "" : text(part, "frame.function");

		if (strncmp(name, function, length) == 0 && (!name[length] || name[length] == '.'))
			total_ns += number(part, "total_ns");
	}
	return total_ns;
}

void assert_path_adds_up(const cJSON *report)
{
	assert_figure(report, "session.duration_ns", list_total(report, "path.parts", "total_ns"));
	assert_figure(report, "session.duration_ns", number(report, "path.total_ns"));
}

void assert_planted(const struct fixture *fx, const cJSON *report, double path_ns)
{
	double error = (path_ns - printed(fx, "planted")) / printed(fx, "elapsed");

	print_message("%s: the path is off by %.1f points\n", text(report, "session.command"),
		      100 * error);
	assert_between(error, -0.05, 0.05);
}
