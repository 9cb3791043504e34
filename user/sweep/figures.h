/* What is measured of a cell. The keys are in manifests and CSV files: only add, at the end. */
#pragma once

#include <cjson/cJSON.h>

#include "report/report.h"

enum result_file {
	IN_SUMMARY = 1 << 0,
	IN_PERFORMANCE = 1 << 1,
	IN_RESOURCES = 1 << 2,
	IN_ENERGY = 1 << 3,
	IN_NETWORK = 1 << 4,
	IN_GENERATION = 1 << 5,
	IN_PATH = 1 << 6, /* which has a row for each part of a cell's `path` */
	RESULT_FILES = 7,
};

/* A cell's result is a JSON object, with null or nothing for what was not measured. */
extern const struct figure_column {
	const char *key;
	const char *title;
	enum unit unit;
	unsigned int files;
	bool is_detail; /* left out where room is short */
} figure_columns[];	/* up to one with no key */

void result_set(cJSON *result, const char *key, double value);
void result_set_text(cJSON *result, const char *key, const char *text);
/* NAN, and empty, for what it lacks. */
double result_number(const cJSON *result, const char *key);
const char *result_text(const cJSON *result, const char *key);
