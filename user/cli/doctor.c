/* opscope doctor */
#include "cli/cli.h"
#include "record/host_checks.h"
#include "report/json_stream.h"
#include "version.h"

static const char *const verdict_names[] = {
	[VERDICT_OK] = "ok",
	[VERDICT_LIMITED] = "limited",
	[VERDICT_FAILED] = "failed",
	[VERDICT_UNKNOWN] = "unknown",
};

enum {
	KEY_CALIBRATE = 256
};

struct doctor_options {
	bool as_json;
	bool calibrates;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct doctor_options *chosen = state->input;

	if (key == 'f')
		chosen->as_json = cli_choice("-f", text, (const char *[]){ "text", "json", NULL });
	else if (key == KEY_CALIBRATE)
		chosen->calibrates = true;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp_option options[] = {
	{ "format", 'f', "FORMAT", 0, "text (the default) or json" },
	{ "calibrate", KEY_CALIBRATE, NULL, 0,
	  "Measure the machine's peaks for the roofline anew. Fails if it is busy" },
	{}
};

static const struct argp parser = {
	options,
	parse_option,
	NULL,
	"Says what this host can and cannot measure, and how to mend it. As root it tries each "
	"source; "
	"otherwise it says what it can tell without. Exits with 1 if even root could not record."
	"\vExample:\n  sudo opscope doctor",
};

static void print_json(const struct host_checks *host)
{
	struct json_stream stream = { stdout };

	json_open_object(&stream, NULL);
	json_put(&stream, "schema", json_count(1));
	json_put(&stream, "version", json_text(OPSCOPE_VERSION));
	json_put(&stream, "can_record", cJSON_CreateBool(host->can_record));
	json_open_array(&stream, "checks");
	vec_for_each(check, &host->checks)
		json_put(&stream, NULL,
			 JSON_OBJECT({ "name", json_text(check->name) },
				     { "status", json_text(verdict_names[check->verdict]) },
				     { "detail", json_text(check->detail) }));
	json_close(&stream);
	json_close(&stream);
}

int doctor_main(int argc, char **argv)
{
	scoped(host_checks) struct host_checks host = {};
	struct doctor_options chosen = {};

	argp_parse(&parser, argc, argv, 0, NULL, &chosen);
	host_checks_run(&host, chosen.calibrates);
	if (chosen.as_json) {
		print_json(&host);
	} else {
		vec_for_each(check, &host.checks)
			printf("%-8s %-14s %s\n", verdict_names[check->verdict], check->name,
			       check->detail);
	}
	return host.is_hopeless || host.has_failed_to_calibrate ? EXIT_FAILURE : EXIT_SUCCESS;
}
