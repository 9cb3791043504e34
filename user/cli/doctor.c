/* opscope doctor */
#include "analysis/tables/put.h"
#include "cli/cli.h"
#include "record/host_checks.h"
#include "report/report.h"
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
	scoped(document) struct document document = {};
	struct field *checks;

	document_init(&document);
	put_text(document.root, "version", OPSCOPE_VERSION);
	put_flag(document.root, "can_record", host->can_record);
	checks = put_list(document.root, "checks");
	vec_for_each(check, &host->checks) {
		struct field *row = put_row(checks);

		put_text(row, "name", check->name);
		put_text(row, "status", verdict_names[check->verdict]);
		put_text(row, "detail", check->detail);
	}
	json_format.write(stdout, &document, &(struct report_options){}, NULL);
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
