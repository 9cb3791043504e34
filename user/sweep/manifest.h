/* A sweep's record of itself: what it is, each finished cell, and the SHA-256 of every file. */
#pragma once

#include "report/json_value.h"
#include "sweep/figures.h"

#define MANIFEST_NAME "manifest.json"
#define MANIFEST_VERSION 1

static inline cJSON *member(const cJSON *object, const char *key)
{
	return cJSON_GetObjectItemCaseSensitive(object, key);
}

/* Whether every cell has run. The key `complete` is set only later, once the tables are written. */
static inline bool manifest_has_every_cell(const cJSON *manifest)
{
	return cJSON_GetArraySize(member(manifest, "cells")) >=
	       result_number(manifest, "cell_count");
}

/* Fails with -ENOENT if there is none, and with another code if it is not as it was written. */
int manifest_read(const char *directory, cJSON **manifest, struct error *err);
/* Its two steps, for a caller that gives up root between them. */
int manifest_open(const char *directory, FILE **file, struct error *err);
int manifest_parse(FILE *file, const char *directory, cJSON **manifest, struct error *err);
/* It is on the disk, whole, when this returns, like the files that it lists. */
int manifest_write(const char *directory, cJSON *manifest, struct error *err);

/* name is within the directory. One that is not there is left out. */
void manifest_add_file(cJSON *manifest, const char *directory, const char *name);
int manifest_check_files(const char *directory, const cJSON *manifest, struct error *err);
/* That, and that every cell of the plan is there. */
int manifest_audit(const char *directory, struct error *err);

/* Reads a file of JSON, of up to 64 MiB. what is for messages. */
int json_read_file(const char *path, const char *what, cJSON **value, struct error *err);
